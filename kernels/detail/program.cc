#include "ferry/kernels/detail/program.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <set>

#include "ferry/kernels/detail/lookup.h"
#include "ferry/kernels/detail/split_loop.h"

namespace ferry::detail::portable {
namespace {

/// Looks for doubles, atomics and open loops in a definition, and in every definition that it uses.
struct Survey {
  Survey(const Unit& its_unit, const Definition& first) : unit(its_unit) { add(first); }

  void add(const Definition& definition) {
    if (!seen.insert(&definition).second) return;
    if (definition.kind == Definition::Kind::kConstant)
      has_doubles |= instances_of(unit, definition)[0][0].dtype == DType::kFloat64;
    const Tokens tokens(std::string(definition.result) + ' ' + definition.parameters +
                        definition.body);
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      has_doubles |= tokens[i] == "double";
      has_atomics |= atomic_named(tokens[i].text).has_value();
      has_open_loop |= tokens[i] == "while" ||
                       (tokens[i] == "for" && !is_counted_loop(unit, definition, tokens, i));
      if (!tokens.is_name(i)) continue;
      for (const Definition* used : look_up(unit, definition, tokens, Name(tokens, i))) add(*used);
    }
  }

  const Unit& unit;
  std::set<const Definition*> seen;
  bool has_doubles = false;
  bool has_open_loop = false;
  bool has_atomics = false;
};

/// Whether the operand at `index` comes after an `&` that may not be a bitwise and.
bool is_address_of(const Tokens& body, std::size_t index) {
  while (body[index - 1] == "(") --index;
  return body[index - 1] == "&" && !body[index - 2].is_number() && !body[index - 2].is_word();
}

/// Whether the element is the target of an atomic function, either directly or through a reference,
/// as in `auto& bin = x(i); atomic_add(bin, 1);`.
bool is_inside_atomic(const Tokens& body, const Subscript& subscript) {
  std::size_t index = subscript.whole.begin;
  if (body[index - 1] == "=" && body[index - 3] == "&") {
    for (std::size_t i = index; i < body.size(); ++i) {
      if (atomic_named(body[i].text) && body[i + 2] == body[index - 2].text) return true;
    }
  }
  while (body[index - 1] == "(") --index;
  return atomic_named(body[index - 1].text).has_value();
}

void find_subscripts(const Tokens& body, Usage& usage) {
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (!body.is_name(i) || body[i] != usage.name || body.has(i + 1, {".", "extent"})) continue;
    if (body[i + 1] == "(" && !is_address_of(body, i)) {
      usage.subscripts.push_back({{i, body.close(i + 1) + 1}, body.split(i + 1)});
    } else {
      usage.escapes = true;
    }
  }
}

/// Whether each subscript ends in `names`.
bool follows(const Tokens& body, const Usage& usage, std::span<const std::string> names) {
  const auto is_name = [&](Piece index, const std::string& name) {
    return index.size() == 1 && body[index.begin] == name;
  };
  return !usage.escapes && !usage.subscripts.empty() &&
         std::ranges::all_of(usage.subscripts, [&](const Subscript& subscript) {
           return subscript.indices.size() >= names.size() &&
                  std::ranges::equal(std::span(subscript.indices).last(names.size()), names,
                                     is_name);
         });
}

bool has_one_place(const Program& program, const Usage& usage) {
  const Tokens& body = program.body;
  if (usage.escapes) return false;
  if (usage.subscripts.size() < 2) return true;
  const Piece first = usage.subscripts[0].whole;
  for (std::size_t i = first.begin + 1; i < first.end; ++i) {
    if (body[i].is_word() && std::ranges::count(program.indices, body[i].text) == 0) return false;
  }
  return std::ranges::all_of(usage.subscripts, [&](const Subscript& subscript) {
    return body.text(subscript.whole) == body.text(first);
  });
}

/// Whether each subscript ends in a sum with `name` in it.
bool ends_near(const Tokens& body, const Usage& usage, const std::string& name) {
  const auto is_sum = [&](Piece index) {
    for (std::size_t i = index.begin; i < index.end; ++i) {
      if (!body[i].is_word() && !body[i].is_number() && !body[i].is_any({"+", "-"})) return false;
    }
    return body.mentions(index, name);
  };
  return !usage.escapes && !usage.subscripts.empty() &&
         std::ranges::all_of(usage.subscripts, [&](const Subscript& subscript) {
           return is_sum(subscript.indices.back());
         });
}

/// Whether `name` appears just once in each subscript of the views that have `property`, and
/// nowhere else.
bool appears_only_in(const Program& program, const std::string& name, auto property) {
  std::size_t expected = 0;
  for (const Usage& usage : program.usages)
    expected += std::invoke(property, usage) ? usage.subscripts.size() : 0;
  std::size_t found = 0;
  for (std::size_t i = 0; i < program.body.size(); ++i)
    found += program.body.mentions({i, i + 1}, name);
  return found == expected;
}

/// The fold of a statement that is just `atomic_add(subscript, value);` or its like.
std::optional<Fold> atomic_statement(const Tokens& body, const Subscript& subscript) {
  const std::size_t call = subscript.whole.begin - 2;
  // A parenthesis before it must be that of an `if` or a loop, and not of a cast.
  bool starts = body[call - 1].is_any({";", "{", "}", "else"});
  for (std::size_t i = 0; i < call && i < body.size(); ++i)
    starts |= body[i].is_any({"if", "for", "while"}) && body.close(i + 1) == call - 1;
  const bool is_statement = starts && body[call + 1] == "(" && body[subscript.whole.end] == "," &&
                            body[body.close(call + 1) + 1] == ";";
  return is_statement ? atomic_named(body[call].text) : std::nullopt;
}

std::optional<Fold> fold_of_all_uses(const Tokens& body, const Usage& usage) {
  if (usage.escapes || usage.subscripts.empty()) return std::nullopt;
  const std::optional<Fold> fold = atomic_statement(body, usage.subscripts[0]);
  const bool are_alike = std::ranges::all_of(usage.subscripts, [&](const Subscript& subscript) {
    return atomic_statement(body, subscript) == fold;
  });
  return are_alike ? fold : std::nullopt;
}

}  // namespace

Program::Program(const Site& its_site)
    : site(its_site), body(site.definition.body, site.definition.line) {
  const Tokens index_list(site.definition.result);
  for (const Piece index : index_list.split(0)) indices.push_back(index_list.text(index));

  std::size_t accumulations = 0;
  const Tokens list(site.definition.parameters);
  for (const Piece declaration : list.split(0)) {
    const auto& [role, type] = site.parameters[usages.size()];
    const std::vector<Piece> parts = list.split(declaration.begin + 1);
    Usage& usage = usages.emplace_back(Usage{list.text(parts.back()), list.text(parts.front())});
    most_numbers += 1 + (role == Role::kValue ? type.dtype.size / 8 : 2 * std::max(type.rank, 0));
    reduces |= is_result(role);
    uses_doubles |= has_doubles(*site.unit, type);
    if (!is_view(role)) continue;
    find_subscripts(body, usage);
    usage.has_one_place = has_one_place(*this, usage);
    usage.follows_range = type.rank == site.axes && follows(body, usage, indices);
    usage.streams = (usage.follows_range || (role == Role::kIn && type.rank == 1 &&
                                             follows(body, usage, std::span(indices).last(1)))) &&
                    std::ranges::none_of(usage.subscripts, [&](const Subscript& subscript) {
                      return is_inside_atomic(body, subscript);
                    });
    usage.is_near = role == Role::kIn && !type.record && type.rank == site.axes && !usage.streams &&
                    ends_near(body, usage, indices.back());
    // Types of under 4 bytes get no private copies, where they would round or wrap at different
    // points of the sum.
    if (role == Role::kInOut && !type.record && type.dtype.size >= 4)
      usage.accumulates = fold_of_all_uses(body, usage);
    if (usage.accumulates) accumulations += usage.subscripts.size();
  }

  const Survey survey(*site.unit, site.definition);
  uses_doubles |= survey.has_doubles;
  has_open_loop = survey.has_open_loop;
  for (std::size_t p = 0; p < usages.size(); ++p) {
    const Type& type = site.parameters[p].type;
    uses_wide_atomics |= survey.has_atomics && type.writes && !type.record &&
                         type.dtype.size == 8 && !usages[p].streams;
  }
  is_pointwise = std::ranges::all_of(indices, [&](const std::string& index) {
    return appears_only_in(*this, index, &Usage::follows_range);
  });
  is_streaming = appears_only_in(*this, indices.back(), &Usage::streams);
  is_stencil = !is_streaming && appears_only_in(*this, indices.back(), [](const Usage& usage) {
    return usage.streams || usage.is_near;
  });
  accumulates = accumulations != 0;
  std::size_t atomics = 0;
  for (std::size_t i = 0; i < body.size(); ++i) atomics += atomic_named(body[i].text).has_value();
  only_accumulates = atomics == accumulations;
  views_along_loop = find_views_along_loop(*this);
}

Program& program_of(const Site& site) {
  Program* known = site.program.load(std::memory_order_acquire);
  if (known) [[likely]]
    return *known;
  // The `Program` is never freed, since work on a stream may outlast the destruction of static
  // objects.
  auto made = std::make_unique<Program>(site);
  return site.program.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

bool has_doubles(const Unit& unit, const Type& type) {
  return type.record ? Survey(unit, *type.record).has_doubles : type.dtype == DType::kFloat64;
}

bool is_counted_loop(const Unit& unit, const Definition& user, const Tokens& tokens,
                     std::size_t index) {
  const std::vector<Piece> parts = tokens.split(index + 1, ";");
  if (parts.size() != 3) return true;  // It goes through an array.
  const std::size_t equals = tokens.find(parts[0], "=");
  for (std::size_t i = equals; i < parts[1].end; ++i) {
    if (!tokens.is_name(i) || tokens[i] == tokens[equals - 1].text) continue;
    const auto found = look_up(unit, user, tokens, Name(tokens, i));
    if (found.empty() || found[0]->kind != Definition::Kind::kConstant) return false;
  }
  return equals != parts[0].end;
}

std::optional<Fold> atomic_named(std::string_view name) {
  if (name == "atomic_add") return Fold::kSum;
  if (name == "atomic_min") return Fold::kMinimum;
  if (name == "atomic_max") return Fold::kMaximum;
  return std::nullopt;
}

}  // namespace ferry::detail::portable
