#include "ferry/kernels/detail/tokens.h"

#include <algorithm>
#include <cctype>
#include <utility>

namespace ferry::detail::portable {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Bytes above 127 are parts of letters in UTF-8.
bool is_letter(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return byte > 127 || c == '_' || std::isalpha(byte);
}

std::size_t length_of_number(std::string_view text) {
  std::size_t end = 1;
  for (; end < text.size(); ++end) {
    const char c = text[end];
    const bool signs_exponent =
        (c == '+' || c == '-') && std::string_view("eEpP").find(text[end - 1]) != text.npos;
    if (!is_digit(c) && !is_letter(c) && c != '.' && c != '\'' && !signs_exponent) break;
  }
  return end;
}

/// The length of the token that `text` starts with.
std::size_t length_of_token(std::string_view text) {
  const char first = text[0];
  if (is_digit(first) || (first == '.' && text.size() > 1 && is_digit(text[1])))
    return length_of_number(text);
  std::size_t end = 1;
  if (is_letter(first)) {
    while (end < text.size() && (is_letter(text[end]) || is_digit(text[end]))) ++end;
    return end;
  }
  if (first == '"' || first == '\'') {
    while (end < text.size() && text[end] != first && text[end] != '\n')
      end += text[end] == '\\' ? 2 : 1;
    return std::min(end + 1, text.size());
  }
  for (const std::string_view symbol :
       {"<<=", ">>=", "...", "::", "->", "++", "--", "<<", ">>", "<=", ">=", "==",
        "!=",  "&&",  "||",  "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^="}) {
    if (text.starts_with(symbol)) return symbol.size();
  }
  return 1;
}

/// The length of the space or comment that `text` starts with, or zero if there is none.
std::size_t length_of_gap(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) return std::min(text.find("*/", 2), text.size() - 2) + 2;
  return std::isspace(static_cast<unsigned char>(text[0])) || text[0] == '\\' ? 1 : 0;
}

bool opens(const Token& token) { return token.is_any({"(", "[", "{"}); }
bool closes(const Token& token) { return token.is_any({")", "]", "}"}); }

}  // namespace

bool Token::is_any(std::initializer_list<std::string_view> texts) const {
  return std::ranges::find(texts, text) != texts.end();
}

bool Token::is_word() const { return is_letter(text[0]); }

bool Token::is_number() const { return is_digit(text[0]) || (text[0] == '.' && is_digit(text[1])); }

bool Token::is_assignment() const {
  return is_any({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="});
}

Tokens::Tokens(std::string_view text, int line) {
  while (!text.empty()) {
    std::size_t length = length_of_gap(text);
    if (length == 0) {
      length = length_of_token(text);
      tokens_.push_back({std::string(text.substr(0, length)), line});
    }
    line += static_cast<int>(std::ranges::count(text.substr(0, length), '\n'));
    text.remove_prefix(length);
  }
}

const Token& Tokens::operator[](std::size_t index) const {
  static constinit const union Never {
    constexpr Never() : token() {}
    ~Never() {}  // A kernel may run while the program's statics are being destroyed.
    Token token;
  } kNone;
  return index < size() ? tokens_[index] : kNone.token;
}

bool Tokens::has(std::size_t index, std::initializer_list<std::string_view> texts) const {
  return std::ranges::all_of(texts,
                             [&](std::string_view text) { return (*this)[index++] == text; });
}

std::size_t Tokens::find(Piece piece, std::string_view text) const {
  while (piece.begin < piece.end && (*this)[piece.begin] != text) ++piece.begin;
  return piece.begin;
}

bool Tokens::is_name(std::size_t index) const {
  return (*this)[index].is_word() && !(*this)[index - 1].is_any({".", "->", "::"});
}

bool Tokens::mentions(Piece piece, std::string_view name) const {
  for (std::size_t i = piece.begin; i < piece.end; ++i) {
    if (is_name(i) && tokens_[i] == name) return true;
  }
  return false;
}

std::size_t Tokens::close(std::size_t open) const {
  const bool is_angle = (*this)[open] == "<";
  std::size_t i = open + 1;
  for (; i < size() && !closes(tokens_[i]) && !(is_angle && tokens_[i] == ">"); ++i) {
    if (opens(tokens_[i])) i = close(i);
  }
  return std::min(i, size());
}

std::vector<Piece> Tokens::split(std::size_t open, std::string_view separator) const {
  std::vector<Piece> pieces;
  const std::size_t end = close(open);
  std::size_t begin = open + 1;
  for (std::size_t i = begin; i < end; ++i) {
    if (tokens_[i] == separator) pieces.push_back({std::exchange(begin, i + 1), i});
    if (opens(tokens_[i])) i = close(i);
  }
  if (end > open + 1) pieces.push_back({begin, end});
  return pieces;
}

std::size_t Tokens::end_of_expression(std::size_t begin) const {
  int conditions = 0;
  std::size_t i = begin;
  for (; i < size() && !closes(tokens_[i]) && !tokens_[i].is_any({";", ","}); ++i) {
    if (tokens_[i] == "?") ++conditions;
    if (tokens_[i] == ":" && conditions-- == 0) break;
    if (opens(tokens_[i])) i = close(i);
  }
  return std::min(i, size());
}

void Tokens::replace(Piece piece, std::string_view text) {
  const Tokens added(text, (*this)[piece.begin].line);
  const auto first = tokens_.begin() + static_cast<std::ptrdiff_t>(piece.begin);
  tokens_.insert(tokens_.erase(first, first + static_cast<std::ptrdiff_t>(piece.size())),
                 added.tokens_.begin(), added.tokens_.end());
}

std::string Tokens::text(Piece piece) const {
  std::string joined;
  for (std::size_t i = piece.begin; i < piece.end; ++i)
    joined += (joined.empty() ? "" : " ") + (*this)[i].text;
  return joined;
}

void Tokens::locate(std::string_view source, std::string_view name, int line) {
  const Tokens file(source);
  Piece body{0, 0};
  for (std::size_t i = 0; i < file.size() && file[i].line <= line; ++i) {
    if (!file[i].text.starts_with("FERRY_") || file[i + 1] != "(") continue;
    const std::size_t end = file.close(i + 1);
    const std::size_t brace = file.find({i, end}, "{");
    if (file[end].line >= line && file.mentions({i, brace}, name)) body = {brace, end};
  }
  // The body's tokens differ from the file's wherever the body uses a macro, so the two lists are
  // matched up again at each semicolon.
  const auto statements = [](const Tokens& tokens, Piece piece) {
    return std::count(tokens.tokens_.begin() + static_cast<std::ptrdiff_t>(piece.begin),
                      tokens.tokens_.begin() + static_cast<std::ptrdiff_t>(piece.end), ";");
  };
  if (body.size() == 0 || statements(file, body) != statements(*this, all())) return;
  for (Token& token : tokens_) {
    const std::size_t semicolon = file.find(body, ";");
    const std::size_t match = file.find({body.begin, semicolon}, token.text);
    const bool is_in_step = token == ";" || (match < semicolon && match <= body.begin + 1);
    token.line = file[std::min(is_in_step ? match : body.begin, body.end - 1)].line;
    if (is_in_step) body.begin = match + 1;
  }
}

}  // namespace ferry::detail::portable
