#include "ferry/kernels/detail/lookup.h"

#include <algorithm>
#include <boost/core/demangle.hpp>

#include "ferry/kernels/detail/builtins.h"

namespace ferry::detail::portable {
namespace {

using Path = std::vector<std::string>;

/// The named namespaces around a definition, from the outermost.
Path scope_of(const Definition& definition) {
  const std::string name = boost::core::demangle(definition.scope->name());
  Path path;
  for (std::size_t begin = 0, end = name.find("::"); end != std::string::npos;
       begin = end + 2, end = name.find("::", begin)) {
    if (name[begin] != '(') path.push_back(name.substr(begin, end - begin));
  }
  return path;
}

/// The qualifiers written on `name`, or else those of a `using a::name;` earlier in the body.
Path qualifiers_of(const Tokens& tokens, const Name& name) {
  for (std::size_t i = 0; name.qualifiers.empty() && i < name.end; ++i) {
    if (tokens[i] != "using") continue;
    const Name declared(tokens, i + 1);
    if (declared.last == name.last) return declared.qualifiers;
  }
  return name.qualifiers;
}

}  // namespace

Entry::Entry(Unit& unit, const Definition& added, std::span<const Type> its_types) noexcept
    : definition(added), types(its_types), next(unit.last) {
  while (!unit.last.compare_exchange_weak(next, this)) {
  }
}

Name::Name(const Tokens& tokens, std::size_t begin) : end(begin + (tokens[begin] == "::")) {
  for (; tokens[end + 1] == "::" && tokens[end + 2].is_word(); end += 2)
    qualifiers.push_back(tokens[end].text);
  last = tokens[end++].text;
}

std::vector<const Definition*> look_up(const Unit& unit, const Definition& user,
                                       const Tokens& tokens, const Name& name) {
  const bool is_call = tokens[name.end].is_any({"(", "<"});
  std::vector<const Definition*> named;
  for (const Entry* entry = unit.last; entry; entry = entry->next) {
    const Definition& known = entry->definition;
    if (name.last == known.name && known.order <= user.order &&
        (is_call || known.kind != Definition::Kind::kFunction) &&
        std::ranges::count(named, &known) == 0)
      named.push_back(&known);
  }
  std::ranges::sort(named, {}, &Definition::order);
  const auto those = [&](auto is_wanted) {
    std::vector<const Definition*> found;
    std::ranges::copy_if(named, std::back_inserter(found),
                         [&](const Definition* known) { return is_wanted(scope_of(*known)); });
    return found;
  };
  if (named.empty()) return {};
  const Path qualifiers = qualifiers_of(tokens, name);
  for (Path around = scope_of(user);; around.pop_back()) {
    Path wanted = around;
    wanted.insert(wanted.end(), qualifiers.begin(), qualifiers.end());
    auto found = those([&](const Path& scope) { return scope == wanted; });
    if (!found.empty()) return found;
    if (around.empty()) break;
  }
  // No enclosing namespace defines the name, so the host's compiler found it through `using` or
  // argument-dependent lookup, neither of which can be seen here. Accept a definition from another
  // namespace only if there is no doubt about which is meant.
  if (is_builtin(name.last) && qualifiers.empty()) return {};
  auto found = those([&](const Path& scope) {
    return std::ranges::search(scope, qualifiers).size() == qualifiers.size();
  });
  for (const Definition* other : found) {
    if (scope_of(*other) != scope_of(*found[0])) return {};
  }
  return found;
}

std::vector<std::span<const Type>> instances_of(const Unit& unit, const Definition& definition) {
  std::vector<std::span<const Type>> instances;
  for (const Entry* entry = unit.last; entry; entry = entry->next) {
    if (&entry->definition == &definition && !entry->types.empty())
      instances.push_back(entry->types);
  }
  return instances;
}

bool is_global(const Definition& definition) {
  return boost::core::demangle(definition.scope->name()).find("::") == std::string::npos;
}

std::string device_name(const Definition& definition) {
  std::string name = "user_";
  for (const std::string& part : scope_of(definition)) name += part + '_';
  return name + definition.name;
}

}  // namespace ferry::detail::portable
