#include "ferry/kernels/detail/rewrite.h"

#include <algorithm>
#include <iomanip>
#include <limits>
#include <utility>

#include "ferry/kernels/detail/builtins.h"
#include "ferry/kernels/detail/references.h"
#include "ferry/kernels/detail/text.h"
#include "ferry/kernels/detail/types.h"

namespace ferry::detail::portable {
namespace {

using Spelling = std::pair<std::string_view, std::string_view>;

constexpr Spelling kTypes[] = {
    {"void", "void"},         {"bool", "bool"},       {"char", "char"},    {"short", "short"},
    {"int", "int"},           {"long", "long"},       {"float", "float"},  {"double", "double"},
    {"unsigned", "unsigned"}, {"signed", "signed"},   {"int8_t", "char"},  {"uint8_t", "uchar"},
    {"int16_t", "short"},     {"uint16_t", "ushort"}, {"int32_t", "int"},  {"uint32_t", "uint"},
    {"int64_t", "long"},      {"uint64_t", "ulong"},  {"size_t", "ulong"}, {"ptrdiff_t", "long"},
    {"uint", "uint"},         {"ulong", "ulong"},     {"ushort", "ushort"}};

/// What the C library's macros, such as INFINITY and `assert`, call.
constexpr Spelling kCalls[] = {{"__builtin_inff", "as_float(0x7F800000U)"},
                               {"__builtin_huge_valf", "as_float(0x7F800000U)"},
                               {"__builtin_inf", "as_float(0x7F800000U)"},
                               {"__builtin_huge_val", "as_float(0x7F800000U)"},
                               {"__builtin_nanf", "as_float(0x7FC00000U)"},
                               {"__builtin_nan", "as_float(0x7FC00000U)"},
                               {"__assert_fail", "(void)0"}};

constexpr Spelling kWordsInC[] = {{"and", "&&"},
                                  {"or", "||"},
                                  {"not", "!"},
                                  {"xor", "^"},
                                  {"nullptr", "0"},
                                  {"decltype", "__typeof__"},
                                  {"static_assert", "_Static_assert"}};

/// The device's spelling of `word` in `table`, or empty if `word` is not there.
std::string spelling(std::span<const Spelling> table, std::string_view word) {
  const auto found = std::ranges::find(table, word, &Spelling::first);
  return std::string(found == table.end() ? "" : found->second);
}

/// Devices have no digit separators, `long long` or `long double`.
std::string plain_number(std::string text) {
  std::erase(text, '\'');
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  const bool is_real = text.find_first_of(is_hex ? "pP" : ".eE") != std::string::npos;
  const std::size_t first = text.find_first_of("lL");
  if (first != std::string::npos && (is_real || first != text.find_last_of("lL")))
    text.erase(first, 1);
  return text;
}

class Rewriter {
 public:
  Rewriter(Translator& translator, Scope& scope, const Tokens& tokens)
      : translator_(translator),
        scope_(scope),
        tokens_(tokens),
        is_c_(!translator.dialect().is_cuda) {}

  std::string run() {
    write(tokens_.all());
    return std::move(out_);
  }

 private:
  // Each `write_` function that takes a token's index translates the construct that starts there,
  // and returns the index of the token after it.

  void write(Piece piece) {
    for (std::size_t i = piece.begin; i < piece.end;) {
      if (tokens_[i].line != line_ || tokens_[i - 1] == ";") start_line(tokens_[i].line);
      const bool follows_type = std::exchange(follows_type_, false);
      if (const std::optional<Reference> reference =
              is_c_ ? reference_at(tokens_, i) : std::nullopt;
          reference && has_address(reference->target.begin)) {
        i = write_reference(*reference);
        continue;
      }
      const bool starts_name = tokens_.is_name(i) ||
                               (tokens_[i] == "::" && !tokens_[i - 1].is_word()) ||
                               (tokens_[i] == "::" && tokens_[i - 1] == "return");
      i = starts_name ? write_name(i, follows_type) : write_symbol(i, follows_type);
    }
  }

  void put(const std::string& text) { out_ += ' ' + text; }

  void start_line(int line) {
    Text directive;
    directive << "\n#line " << line << ' ' << std::quoted(scope_.definition.file) << '\n';
    out_ += directive.str();
    line_ = line;
  }

  std::size_t write_symbol(std::size_t i, bool follows_type) {
    const Token& token = tokens_[i];
    if (tokens_.has(i, {"[", "["})) return end_of_attribute_ = tokens_.close(i) + 1;
    if (follows_type && token.is_any({"*", "&"})) {
      follows_type_ = true;
      // OpenCL C has no references. For a const reference, dropping the `&` gives a copy, which
      // will do.
      if (is_c_ && token == "&" && is_const_) return i + 1;
      if (is_c_ && token == "&" && tokens_[i + 2].is_any({",", ")"})) {
        follows_type_ = false;
        return put('*' + bind(i + 1, std::numeric_limits<std::size_t>::max())), i + 2;
      }
    }
    if (!follows_type_) is_const_ = false;
    if (is_c_ && token == "{" && i != end_of_attribute_) {
      if (tokens_[i - 1] == "return") put('(' + scope_.result_type + ')');
      if (tokens_[i - 1] == "]") put("=");
      if (tokens_[i + 1] == "}" && tokens_[i - 1].is_any({"=", "]", "return"}))
        return put("{0}"), i + 2;
    }
    put(token.is_number() ? plain_number(token.text) : safe_name(token.text));
    return i + 1;
  }

  std::size_t write_name(std::size_t i, bool follows_type) {
    if (tokens_[i].is_any({"return", "else", "case"})) return put(tokens_[i].text), i + 1;
    const Name name(tokens_, i);
    const std::string& word = name.last;
    if (name.end == i + 1) {
      if (const std::size_t end = write_keyword(i, follows_type); end != i) return end;
    }
    if (std::string type = spelling(kTypes, word); !type.empty()) {
      if (word == "long" && tokens_[i - 1] == "long") type.clear();
      return write_type(type, name.end);
    }
    if (follows_type && name.end == i + 1) return write_declared(i);
    if (name.end == i + 1) {
      if (const std::size_t end = write_local(i); end != i) return end;
    }
    const auto found = look_up(translator_.unit(), scope_.definition, tokens_, name);
    if (!found.empty()) return write_defined(found, name.end);
    if (const auto alias = translator_.aliases().find(word); alias != translator_.aliases().end())
      return write_type(translator_.type_name(alias->second), name.end);
    if (tokens_[name.end - 3] == "numbers" && !named_number(word).empty()) {
      const std::size_t end = word.ends_with("_v") ? write_cast(name.end) : name.end;
      return put(named_number(word)), end;
    }
    if (name.qualifiers.empty() || name.qualifiers[0] == "std") {
      if (const std::size_t end = write_standard(word, name.end); end != name.end) return end;
    }
    if (name.qualifiers.empty()) return put(safe_name(word)), name.end;
    // An unknown qualified name becomes one undefined identifier, such as
    // `std_sort_is_not_portable`, for the device's compiler to quote. Left as it is, the message
    // would name only `std`.
    return put(name.qualifiers.back() + '_' + word + "_is_not_portable"), name.end;
  }

  /// Translates a keyword. Returns `i`, having written nothing, if the token needs no change.
  std::size_t write_keyword(std::size_t i, bool follows_type) {
    const Token& token = tokens_[i];
    if (token == "static" && tokens_[i + 1].is_any({"const", "constexpr"})) return i + 1;
    if (tokens_.has(i - 1, {"if", "constexpr"})) return put(is_c_ ? "" : "constexpr"), i + 1;
    if (token.is_any({"const", "constexpr"})) {
      is_const_ = true;
      follows_type_ = follows_type;
      return put("const"), i + 1;
    }
    if (token == "auto") return write_type(is_c_ ? "__auto_type" : "auto", i + 1);
    if (token == "using") {
      if (tokens_[i + 2] != "=") return tokens_.find({i, tokens_.size()}, ";");
      const std::size_t end = tokens_.end_of_expression(i + 3);
      put("typedef");
      write({i + 3, end});
      scope_.aliases.insert(tokens_[i + 1].text);
      return put(tokens_[i + 1].text), end;
    }
    if (token == "static_cast") return write_cast(i + 1);
    if (const std::string value = spelling(kCalls, token.text); !value.empty())
      return put(value), tokens_.close(i + 1) + 1;
    if (const std::string word = spelling(kWordsInC, token.text); is_c_ && !word.empty())
      return put(word), i + 1;
    return i;
  }

  /// `<type>` as `(type)`.
  std::size_t write_cast(std::size_t open) {
    const std::size_t close = tokens_.close(open);
    write_in_parentheses({open + 1, close});
    return close + 1;
  }

  void write_in_parentheses(Piece piece) {
    put("(");
    write(piece);
    put(")");
    follows_type_ = is_const_ = false;
  }

  /// C has `(float)(x)` for `float(x)`, and `(Point){1, 2}` for `Point{1, 2}`.
  std::size_t write_type(const std::string& type, std::size_t end) {
    if (!is_c_ || !tokens_[end].is_any({"(", "{"})) {
      follows_type_ = true;
      return put(type), end;
    }
    put('(' + type + ')');
    return tokens_.close(end) == end + 1 ? (put("{0}"), end + 2) : end;
  }

  /// Whether the expression that starts with the name at `i` has an address. A call has none, and
  /// nor has an element that is converted as it is read.
  bool has_address(std::size_t i) const {
    const auto view = scope_.views.find(tokens_[i].text);
    if (view != scope_.views.end())
      return tokens_[i + 1] == "(" && !is_packed(view->second.type) && view->second.chunk == 0;
    return tokens_[i] == "*" ||
           (tokens_[i + 1] != "(" && !tokens_[i].is_any({"true", "false"}) &&
            look_up(translator_.unit(), scope_.definition, tokens_, Name(tokens_, i)).empty());
  }

  /// Makes the name at `i` a reference until `end`, and gives the name of its pointer.
  std::string bind(std::size_t i, std::size_t end) {
    scope_.bindings.push_back({tokens_[i].text, true, end});
    return "ferry_at_" + tokens_[i].text;
  }

  bool is_reference(std::size_t i) const {
    const auto binding = std::find_if(
        scope_.bindings.rbegin(), scope_.bindings.rend(),
        [&](const Scope::Binding& each) { return tokens_[i] == each.name && i < each.end; });
    return binding != scope_.bindings.rend() && binding->is_reference;
  }

  /// Writes a reference as a pointer, for OpenCL C. If the reference's type differs from its
  /// target's, the pointer is to a converted copy, as in C++. Only the device's compiler knows the
  /// types, so `__builtin_choose_expr` makes that choice.
  std::size_t write_reference(const Reference& reference) {
    const std::string target = "ferry_target_" + tokens_[reference.name].text;
    const std::string copy = "ferry_copy_" + tokens_[reference.name].text;
    put("__auto_type " + target + " =");
    write_address(reference.target);
    put(";");
    for (std::size_t i = reference.type.begin; i < reference.type.end;)
      i = write_name(i, std::exchange(follows_type_, false));
    follows_type_ = is_const_ = false;
    put(copy + " = *" + target + "; __auto_type " +
        bind(reference.name, end_of_block(tokens_, reference.name)) +
        " = __builtin_choose_expr(__builtin_types_compatible_p(__typeof__(*" + target +
        "), __typeof__(" + copy + ")), " + target + ", &" + copy + ')');
    return reference.target.end;
  }

  /// The name in a declaration. C has `float x = (1)` for `float x(1)`, and likewise for braces.
  std::size_t write_declared(std::size_t i) {
    scope_.variables.insert(tokens_[i].text);
    if (is_reference(i))
      scope_.bindings.push_back({tokens_[i].text, false, end_of_block(tokens_, i)});
    put(safe_name(tokens_[i].text));
    if (!is_c_ || !tokens_[i + 1].is_any({"(", "{"})) return i + 1;
    put("=");
    return tokens_.close(i + 1) == i + 2 ? (put("{0}"), i + 3) : i + 1;
  }

  /// Translates the name of a parameter, variable or alias of this body. Returns `i`, having
  /// written nothing, for any other name.
  std::size_t write_local(std::size_t i) {
    const std::string& word = tokens_[i].text;
    if (scope_.views.contains(word)) return write_view(i);
    if (is_reference(i) && tokens_[i + 1] != "(") return put("(*ferry_at_" + word + ')'), i + 1;
    if (scope_.results.contains(word)) return put("(*" + safe_name(word) + ')'), i + 1;
    if (scope_.aliases.contains(word)) return write_type(word, i + 1);
    if (const auto type = scope_.types.find(word); type != scope_.types.end())
      return write_type(translator_.type_name(type->second), i + 1);
    // A variable called `max` in one block does not hide the function in another.
    if (scope_.variables.contains(word) && tokens_[i + 1] != "(")
      return put(safe_name(word)), i + 1;
    return i;
  }

  std::size_t write_view(std::size_t i) {
    const auto& [type, memory, chunk] = scope_.views.at(tokens_[i].text);
    if (tokens_.has(i + 1, {".", "extent", "("})) {
      const std::size_t close = tokens_.close(i + 3);
      put(safe_name(tokens_[i].text) + ".extent[");
      write({i + 4, close});
      return put("]"), close + 1;
    }
    if (tokens_[i + 1] != "(") return put(safe_name(tokens_[i].text)), i + 1;
    std::size_t end = tokens_.close(i + 1) + 1;
    if (!is_packed(type)) {
      write_element(i);
      if (is_c_ && type.record && tokens_.has(end, {"=", "{"}))
        put("= (" + stored_name(type) + ')'), ++end;
      return end;
    }
    const bool assigns = tokens_[end].is_assignment();
    put(assigns ? translator_.assignment(type, memory, tokens_[end].text) + "(&"
                : "ferry_widen_" + tag_of(type) + '(');
    write_element(i);
    if (assigns) {
      put(",");
      const Piece value{end + 1, tokens_.end_of_expression(end + 1)};
      write(value);
      end = value.end;
    }
    return put(")"), end;
  }

  /// Writes `x(i, j)` as the element in memory, with no conversion from 16 bits or `bool`.
  void write_element(std::size_t i) {
    const Scope::View& known = scope_.views.at(tokens_[i].text);
    const std::string view = safe_name(tokens_[i].text);
    put(known.chunk != 0 ? translator_.chunk_reader(known.type, known.chunk) + '(' + view + ".data"
                         : view + ".data[0");
    const std::string strides = view + ".stride";
    const std::string origins = view + ".origin";
    int axis = 0;
    for (const Piece index : tokens_.split(i + 1)) {
      const std::string which = '[' + std::to_string(axis++) + ']';
      put(known.chunk != 0 && axis == known.type.rank ? "," : "+");
      put(strides + which + " * ((long)");
      write_in_parentheses(index);
      put("-");
      put(origins + which + ')');
    }
    put(known.chunk != 0 ? ")" : "]");
  }

  std::size_t write_defined(const std::vector<const Definition*>& found, std::size_t end) {
    const Definition& first = *found[0];
    if (first.kind == Definition::Kind::kStruct) return write_type(translator_.record(first), end);
    if (first.kind == Definition::Kind::kConstant)
      return put(literal(instances_of(translator_.unit(), first)[0][0], first.value)), end;
    std::vector<std::string> given;
    if (tokens_[end] == "<") {
      for (const Piece type : tokens_.split(end)) given.push_back(spell(type));
      end = tokens_.close(end) + 1;
    }
    put(translator_.function(found, given));
    const std::set<std::size_t> references = reference_parameters(found);
    if (!is_c_ || references.empty()) return end;
    put("(");
    std::size_t position = 0;
    for (const Piece argument : tokens_.split(end)) {
      if (position != 0) put(",");
      references.contains(position++) ? write_address(argument) : write(argument);
    }
    return put(")"), tokens_.close(end) + 1;
  }

  /// A type as `Translator::type_name` spells it.
  std::string spell(Piece type) {
    Rewriter inner(translator_, scope_, tokens_);
    inner.line_ = tokens_[type.begin].line;
    inner.write(type);
    const Tokens words(inner.out_);
    return one_word_for(words, words.all());
  }

  /// Translates a use of the standard library. Returns `end`, having written nothing, if devices
  /// have no equivalent of `word`.
  std::size_t write_standard(const std::string& word, std::size_t end) {
    if (word == "numeric_limits") return write_limit(end);
    if (word == "swap" && tokens_[end] == "(") return write_swap(end);
    if (const std::optional<Fold> fold = atomic_named(word); fold && tokens_[end] == "(")
      return write_atomic(*fold, end);
    const std::size_t open = tokens_[end] == "<" ? tokens_.close(end) + 1 : end;
    if (word == "bit_cast" && open != end) return write_bit_cast(end, open);
    if (!is_builtin(word) || tokens_[open] != "(") return end;
    if (tokens_[open + 1] == "{" && open == end) return write_chain(word, open);
    put(translator_.builtin(word) + '(');
    const char* comma = "";
    for (const Piece argument : tokens_.split(open)) {
      put(std::exchange(comma, ","));
      if (open != end) write_cast(end);
      write_in_parentheses(argument);
    }
    return put(")"), tokens_.close(open) + 1;
  }

  /// `max({a, b, c})` as `max(max(a, b), c)`.
  std::size_t write_chain(const std::string& word, std::size_t open) {
    const std::vector<Piece> values = tokens_.split(open + 1);
    for (std::size_t i = 1; i < values.size(); ++i) put(translator_.builtin(word) + '(');
    for (std::size_t i = 0; i < values.size(); ++i) {
      put(i == 0 ? "" : ",");
      write_in_parentheses(values[i]);
      put(i == 0 ? "" : ")");
    }
    return tokens_.close(open) + 1;
  }

  /// Translates the `<T>(value)` that follows `bit_cast`.
  std::size_t write_bit_cast(std::size_t angle, std::size_t open) {
    const std::size_t close = tokens_.close(open);
    put("FERRY_BIT_CAST(" + spell({angle + 1, open - 1}) + ',');
    write_in_parentheses({open + 1, close});
    return put(")"), close + 1;
  }

  /// Translates the `<T>::max()`, or the like, that follows `numeric_limits`.
  std::size_t write_limit(std::size_t open) {
    const std::size_t close = tokens_.close(open);
    const std::string function = translator_.limit(tokens_[close + 2].text);
    if (function.empty()) return open;
    put(function + '(');
    write_cast(open);
    return put("0)"), close + 5;
  }

  std::size_t write_swap(std::size_t open) {
    const std::vector<Piece> sides = tokens_.split(open);
    if (sides.size() != 2) return open;
    // Each side is evaluated once: it may have an effect, or depend on the other.
    const std::string declare = is_c_ ? "__auto_type" : "auto";
    put("do { " + declare + " ferry_left =");
    write_address(sides[0]);
    put("; " + declare + " ferry_right =");
    write_address(sides[1]);
    put("; " + declare + " ferry_kept = *ferry_left; *ferry_left = *ferry_right;");
    return put("*ferry_right = ferry_kept; } while (0)"), sides[1].end + 1;
  }

  /// The view that `piece` is one whole element of, or null.
  const Scope::View* view_of_element(Piece piece) const {
    const auto view = scope_.views.find(tokens_[piece.begin].text);
    const bool is_element = view != scope_.views.end() && tokens_[piece.begin + 1] == "(" &&
                            tokens_.close(piece.begin + 1) + 1 == piece.end;
    return is_element ? &view->second : nullptr;
  }

  void write_address(Piece piece) {
    put("&");
    view_of_element(piece) ? write_element(piece.begin) : write_in_parentheses(piece);
  }

  std::size_t write_atomic(Fold fold, std::size_t open) {
    const std::vector<Piece> arguments = tokens_.split(open);
    if (arguments.size() != 2) return open;
    const Piece target = arguments[0];
    std::string name;
    if (const Scope::View* view = view_of_element(target)) {
      name = translator_.atomic(fold, view->type, view->memory);
    } else {
      // A member of a struct, whose type only the device's compiler knows.
      for (const DType dtype : numbers(translator_.dialect().has_doubles))
        name = translator_.atomic(fold, {dtype}, Memory::kGlobal);
    }
    put(name + '(');
    write_address(target);
    put(",");
    write(arguments[1]);
    return put(")"), arguments[1].end + 1;
  }

  Translator& translator_;
  Scope& scope_;
  const Tokens& tokens_;
  const bool is_c_;  // The output is OpenCL C, and not CUDA C++.
  std::string out_;
  int line_ = -1;
  std::size_t end_of_attribute_ = 0;  // The token after the latest `[[...]]`, which is dropped.
  bool follows_type_ = false;         // A type came last, so a name here declares a variable.
  bool is_const_ = false;             // Whether that type is const.
};

}  // namespace

std::string rewrite(Translator& translator, Scope& scope, const Tokens& tokens) {
  return Rewriter(translator, scope, tokens).run();
}

std::string safe_name(const std::string& name) {
  const bool is_reserved = Token{name}.is_any(
      {"constant", "generic", "global", "half", "kernel", "local", "pipe", "read_only",
       "read_write", "restrict", "typeof", "uniform", "vec_step", "write_only"});
  return is_reserved ? name + '_' : name;
}

}  // namespace ferry::detail::portable
