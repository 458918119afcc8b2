#include "ferry/kernels/detail/split_loop.h"

#include <algorithm>
#include <set>

#include "ferry/kernels/detail/builtins.h"
#include "ferry/kernels/detail/lookup.h"
#include "ferry/kernels/detail/text.h"
#include "ferry/kernels/detail/types.h"

namespace ferry::detail::portable {
namespace {

/// `for (TYPE variable = first; variable < last; ++variable) statements`
struct Loop {
  Piece whole;
  std::string variable;
  Piece first;
  Piece last;
  Piece statements;
  std::set<std::string> sums = {};
};

/// The body's only open loop, if it is a statement of the body itself and has that form.
std::optional<Loop> find_loop(const Program& program) {
  const Tokens& body = program.body;
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (body[i].is_any({"while", "goto"}) ||
        (body[i] == "for" &&
         !is_counted_loop(*program.site.unit, program.site.definition, body, i)))
      open.push_back(i);
  }
  if (open.size() != 1 || body[open[0]] != "for" || !body[open[0] - 1].is_any({";", "}"}))
    return std::nullopt;
  const std::size_t start = open[0];
  for (std::size_t i = 1; i < start; ++i) {
    if (body[i] == "{" && body.close(i) > start) return std::nullopt;
  }
  const std::vector<Piece> parts = body.split(start + 1, ";");
  if (parts.size() != 3) return std::nullopt;
  const std::size_t equals = body.find(parts[0], "=");
  const std::string variable = body[equals - 1].text;
  const std::string step = body.text(parts[2]);
  const Piece last{parts[1].begin + 2, parts[1].end};
  const bool counts_up =
      body[equals - 2].is_any({"auto", "int", "long", "unsigned", "size_t", "ptrdiff_t", "int32_t",
                               "int64_t", "uint32_t", "uint64_t"}) &&
      body.end_of_expression(equals + 1) == parts[0].end &&
      body.has(parts[1].begin, {variable, "<"}) && !body.mentions(last, variable) &&
      (step == "++ " + variable || step == variable + " ++" || step == variable + " += 1");
  if (!counts_up) return std::nullopt;
  const std::size_t after = parts[2].end + 1;
  const bool has_braces = body[after] == "{";
  const std::size_t end =
      1 + (has_braces ? body.close(after) : body.find({after, body.size()}, ";"));
  return Loop{{start, end},
              variable,
              {equals + 1, parts[0].end},
              last,
              {after + has_braces, end - has_braces}};
}

/// Whether it changes nothing, and calls only what is known to change nothing. A helper function
/// could change a variable through a pointer or a reference.
bool is_pure(const Program& program, Piece piece) {
  const Tokens& body = program.body;
  for (std::size_t i = piece.begin; i < piece.end; ++i) {
    if (body[i].is_assignment() || body[i].is_any({"++", "--", "{", "[", "->"})) return false;
    if (body.is_name(i)) {
      const auto found = look_up(*program.site.unit, program.site.definition, body, Name(body, i));
      if (!found.empty() && found[0]->kind == Definition::Kind::kFunction) return false;
    }
    if (!body[i].is_word() || body[i + 1] != "(") continue;
    const bool is_known = std::ranges::any_of(program.usages, [&](const Usage& usage) {
      return body[i].is_any({usage.name, usage.type_text});
    });
    if (!is_known && !is_builtin(body[i].text) && !body[i].is_any({"extent", "float", "double"}))
      return false;
  }
  return true;
}

/// Whether the text before the loop declares `name` as a floating-point variable, and takes no
/// address or reference through which it could be read under another name.
bool is_real_variable(const Program& program, const Loop& loop, const std::string& name) {
  const Tokens& body = program.body;
  const auto is_real = [&](const Token& type) {
    for (std::size_t p = 0; p < program.usages.size(); ++p) {
      if (type == program.usages[p].type_text)
        return computed_dtype(program.site.parameters[p].type.dtype).kind == DType::Kind::kFloat;
    }
    return type.is_any({"float", "double"});
  };
  const Piece before{1, loop.whole.begin};
  if (body.find(before, "&") != before.end) return false;
  for (std::size_t i = before.begin, statement = i; i < before.end; ++i) {
    if (body[i] == name)
      return is_real(body[statement]) && (i == statement + 1 || body[i - 1] == ",");
    if (body[i].is_any({"(", "{"})) i = body.close(i);
    if (body[i].is_any({";", "}"})) statement = i + 1;
  }
  return false;
}

/// Finds the variables that the loop adds to. Returns false unless each statement in the loop
/// either adds to such a variable or declares a new one.
bool find_sums(const Program& program, Loop& loop) {
  const Tokens& body = program.body;
  std::vector<Piece> expressions{loop.first, loop.last};
  for (Piece rest = loop.statements; rest.size() != 0;) {
    const std::size_t end = body.find(rest, ";");
    const std::size_t equals = body.find({rest.begin, end}, "=");
    if (end == rest.end) return false;
    if (body[rest.begin + 1] == "+=") {
      loop.sums.insert(body[rest.begin].text);
      expressions.push_back({rest.begin + 2, end});
    } else {
      if (equals == end || equals < rest.begin + 2) return false;
      for (std::size_t i = rest.begin; i < equals; ++i) {
        if ((!body[i].is_word() && body[i] != "::") || body[i] == "else") return false;
      }
      expressions.push_back({equals - 1, equals});
      expressions.push_back({equals + 1, end});
    }
    rest.begin = end + 1;
  }
  return !loop.sums.empty() && std::ranges::all_of(loop.sums, [&](const std::string& sum) {
    return sum != loop.variable && is_real_variable(program, loop, sum) &&
           std::ranges::all_of(expressions, [&](Piece expression) {
             return is_pure(program, expression) && !body.mentions(expression, sum);
           });
  });
}

std::optional<Loop> find_shareable_loop(const Program& program) {
  std::optional<Loop> loop = find_loop(program);
  if (!loop || !find_sums(program, *loop)) return std::nullopt;
  for (std::size_t p = 0; p < program.usages.size(); ++p) {
    const auto& [role, type] = program.site.parameters[p];
    if ((type.writes || is_result(role)) &&
        program.body.mentions({0, loop->whole.end}, program.usages[p].name))
      return std::nullopt;
  }
  return loop;
}

}  // namespace

std::vector<std::size_t> find_views_along_loop(const Program& program) {
  const std::optional<Loop> loop = find_shareable_loop(program);
  std::vector<std::size_t> views;
  for (std::size_t p = 0; loop && p < program.usages.size(); ++p) {
    for (const Subscript& subscript : program.usages[p].subscripts) {
      for (const Piece& index : subscript.indices) {
        if (program.body.text(index) != loop->variable) continue;
        // The loop runs along another axis than the last, as in a matrix product. Neighbouring
        // threads then read neighbouring elements already.
        if (&index != &subscript.indices.back()) return {};
        views.push_back(p);
      }
    }
  }
  return views;
}

void split_loop(const Program& program, Tokens& body, int lanes, int passes) {
  const Loop loop = *find_shareable_loop(program);
  const std::string last = body.text(loop.last);
  Text start;
  Text keep;
  Text restore;
  Text finish;
  for (const std::string& sum : loop.sums) {
    start << "if (ferry_lane != 0) " << sum << " = 0;";
    keep << "const auto ferry_kept_" << sum << " = " << sum << ';';
    restore << "if (!ferry_counts) " << sum << " = ferry_kept_" << sum << ';';
    finish << sum << " = ferry_sum_lanes(" << sum << ", " << lanes << ");";
  }
  // So that the passes need no branch, one that is beyond the end of the loop repeats the first
  // pass, whose elements exist, and its additions are then undone.
  const std::string type = body.text({loop.whole.begin + 2, loop.first.begin - 2});
  start << "{" << type << " ferry_first = " << body.text(loop.first) << ';'
        << "for (long ferry_at = ferry_first + (long)ferry_lane; ferry_at < " << last
        << "; ferry_at += " << lanes * passes << ") {"
        << "_Pragma(\"unroll\") for (int ferry_step = 0; ferry_step < " << lanes * passes
        << "; ferry_step += " << lanes << ") {"
        << "const bool ferry_counts = ferry_at + ferry_step < " << last << ';' << type << ' '
        << loop.variable << " = ferry_first; " << loop.variable << " = ferry_at; " << loop.variable
        << " += ferry_counts ? ferry_step : 0;" << keep.str() << '{';
  // Replace the loop's end first, so that the indices of its start stay valid.
  body.replace({loop.statements.end, loop.whole.end},
               '}' + restore.str() + "}}}" + finish.str() + "if (ferry_lane != 0) return;");
  body.replace({loop.whole.begin, loop.statements.begin}, start.str());
}

}  // namespace ferry::detail::portable
