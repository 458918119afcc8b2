#include "ferry/kernels/detail/translator.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "ferry/kernels/detail/builtins.h"
#include "ferry/kernels/detail/rewrite.h"
#include "ferry/kernels/detail/statements.h"
#include "ferry/kernels/detail/types.h"

namespace ferry::detail::portable {
namespace {

/// The contents of a source file, or empty if it cannot be read. Under `bazel run`, relative paths
/// start from the workspace.
std::string text_of_file(const char* name) {
  const char* const workspace = std::getenv("BUILD_WORKSPACE_DIRECTORY");
  const auto path = std::filesystem::path(workspace ? workspace : "") / name;
  std::ostringstream text;
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) text << std::ifstream(path).rdbuf();
  return text.str();
}

/// The parameter types in a function's head, after translation.
Overload overload_of(const Tokens& head) {
  Overload types;
  for (const Piece parameter : head.split(head.find(head.all(), "(")))
    types.push_back(one_word_for(head, {parameter.begin, parameter.end - 1}));
  return types;
}

}  // namespace

std::vector<std::string> names_in(const char* list) {
  const Tokens tokens(list);
  std::vector<std::string> names;
  for (const Piece name : tokens.split(0)) names.push_back(tokens.text(name));
  return names;
}

Translator::Translator(const Program& program, const Dialect& dialect)
    : program_(program), dialect_(dialect) {
  const std::vector<std::string> generics = names_in(program.site.definition.generics);
  for (std::size_t p = 0; p < program.usages.size(); ++p) {
    const std::string& text = program.usages[p].type_text;
    Type type = program.site.parameters[p].type;
    type.rank = Type::kNoView;
    if (!is_packed(type) && !text.ends_with("Half") && !text.ends_with("BFloat16") &&
        std::ranges::count(generics, text) == 0)
      aliases_[text.substr(text.rfind(' ') + 1)] = type;
  }
}

Tokens Translator::body_of(const Definition& definition) const {
  Tokens body(definition.body, definition.line);
  if (dialect_.finds_lines)
    body.locate(text_of_file(definition.file), definition.name, definition.line);
  return body;
}

std::string Translator::translate(const Tokens& tokens, Scope& scope) {
  return rewrite(*this, scope, with_plain_statements(tokens));
}

std::string Translator::type_name(const Type& type, Memory memory) {
  if (type.record) record(*type.record);
  if (!is_view(type)) return computed_name(type);
  std::string name = "ferry_view_" + tag_of(type) + '_' + std::to_string(type.rank) +
                     (type.writes ? "w" : "r") + std::to_string(static_cast<int>(memory));
  if (is_new(name)) {
    const std::string axes = '[' + std::to_string(std::max(type.rank, 1)) + ']';
    support_ += std::string("typedef struct { ") + space_of(memory) +
                (type.writes ? "" : "const ") + stored_name(type) + "* data; long stride" + axes +
                ", extent" + axes + ", origin" + axes + "; } " + name + ";\n";
  }
  return name;
}

std::string Translator::atomic(Fold fold, const Type& type, Memory memory) {
  std::string name = atomic_name(fold, type, memory);
  if (is_new(name + ' ' + stored_name(type))) support_ += define_atomic(fold, type, memory);
  return name;
}

std::string Translator::assignment(const Type& type, Memory memory, const std::string& operation) {
  std::string name = "ferry_assign_" + tag_of(type) + '_' + std::to_string(operation[0]) + '_' +
                     std::to_string(static_cast<int>(memory));
  if (is_new(name)) {
    const std::string computed = computed_name(type);
    // `flag &= 2` is false, and would be true if the 2 became a bool first.
    const std::string operand = computed == "bool" && operation != "=" ? "long" : computed;
    const std::string old = operation == "=" ? "0" : "ferry_widen_" + tag_of(type) + "(*at)";
    support_ += "FERRY_FUNCTION " + computed + ' ' + name + '(' + space_of(memory) +
                stored_name(type) + "* at, " + operand + " value) { " + computed + " x = " + old +
                "; x " + operation + " value; *at = ferry_narrow_" + tag_of(type) +
                "(x); return x; }\n";
  }
  return name;
}

std::string Translator::chunk_reader(const Type& type, int chunk) {
  const std::string stored = stored_name(type);
  const std::string vector =
      (stored == "ulong" || stored == "long" ? "ulong" : stored) + std::to_string(chunk);
  std::string name = "ferry_from_" + stored + std::to_string(chunk);
  if (is_new(name)) {
    support_ += "FERRY_FUNCTION " + stored + ' ' + name + "(FERRY_GLOBAL const " + stored +
                "* row, long i) { const " + vector + " all = FERRY_LOAD((FERRY_GLOBAL const " +
                vector + "*)row + (i >> " + std::to_string(chunk / 2) + ")); return " +
                (chunk == 4 ? "i & 2 ? (i & 1 ? all.w : all.z) : " : "") +
                "i & 1 ? all.y : all.x; }\n";
  }
  return name;
}

std::string Translator::builtin(const std::string& name) {
  if (is_new("ferry_" + name))
    support_ += define_builtin(name, "ferry_" + name, dialect_.has_doubles);
  return "ferry_" + name;
}

std::string Translator::limit(const std::string& member) {
  const std::string source = define_limit(member, dialect_.has_doubles);
  if (is_new("ferry_limit_" + member)) support_ += source;
  return source.empty() ? "" : "ferry_limit_" + member;
}

std::string Translator::record(const Definition& definition) {
  std::string name = device_name(definition);
  if (!is_new(name)) return name;
  Scope scope{definition};
  const std::string members = translate(body_of(definition), scope);
  const std::size_t size = instances_of(unit(), definition)[0][0].dtype.size;
  support_ += "typedef struct " + name + members + ' ' + name + ";\ntypedef char " + name +
              "_has_the_same_size_as_on_the_host[sizeof(" + name + ") == " + std::to_string(size) +
              " ? 1 : -1];\n";
  return name;
}

std::string Translator::function(const std::vector<const Definition*>& overloads,
                                 const std::vector<std::string>& given) {
  std::string name = device_name(*overloads[0]);
  for (const std::string& type : given) name += "_of_" + type;
  // All are declared before any is defined, since one may call another.
  std::vector<std::pair<Scope, std::string>> added;
  for (const Definition* definition : overloads) {
    for (Scope& scope : instances_for(*definition, given)) {
      std::string head = declare(scope, name);
      if (!is_new(head)) continue;
      support_ += head + ";\n";
      added.emplace_back(std::move(scope), std::move(head));
    }
  }
  // In the global namespace, a function such as `max` joins the built-in ones and does not hide
  // them.
  if (is_global(*overloads[0]) && is_builtin(overloads[0]->name) && given.empty() && is_new(name)) {
    std::set<Overload> taken;
    for (const auto& [scope, head] : added) taken.insert(overload_of(Tokens(head)));
    support_ += define_builtin(overloads[0]->name, name, dialect_.has_doubles, taken);
  }
  for (auto& [scope, head] : added) {
    const std::string body = translate(body_of(scope.definition), scope);
    support_.append(head).append("{").append(body).append("}\n");
  }
  return name;
}

/// The instances of a function that a call with the explicit template arguments `given` can mean,
/// and that the device can compile.
std::vector<Scope> Translator::instances_for(const Definition& definition,
                                             const std::vector<std::string>& given) {
  const std::vector<std::string> generics = names_in(definition.generics);
  if (given.size() > generics.size()) return {};
  if (generics.empty()) return {Scope{definition}};
  const Tokens parameters(definition.parameters);
  std::vector<Scope> scopes;
  for (const std::span<const Type> types : instances_of(unit(), definition)) {
    Scope scope{definition};
    bool fits = true;
    for (std::size_t i = 0; i < types.size(); ++i) {
      scope.types[generics[i]] = types[i];
      fits = fits && (dialect_.has_doubles || !has_doubles(unit(), types[i])) &&
             (i < given.size() ? given[i] == type_name(types[i])
                               : parameters.mentions(parameters.all(), generics[i]));
    }
    if (fits) scopes.push_back(std::move(scope));
  }
  return scopes;
}

/// The head of a function. Its parameters join the scope.
std::string Translator::declare(Scope& scope, const std::string& name) {
  const Definition& definition = scope.definition;
  const Tokens parameters(definition.parameters, definition.line);
  scope.result_type = translate(Tokens(definition.result, definition.line), scope);
  std::string head =
      "FERRY_FUNCTION " + scope.result_type + ' ' + name + translate(parameters, scope);
  for (const Piece parameter : parameters.split(0)) {
    for (const auto& [generic, type] : scope.types) {
      if (is_view(type) && parameters.mentions(parameter, generic))
        scope.views[parameters[parameter.end - 1].text] = {type};
    }
  }
  return head;
}

}  // namespace ferry::detail::portable
