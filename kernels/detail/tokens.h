// C++ text as a list of tokens, and ways to find one's way in it.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::detail::portable {

struct Token {
  bool operator==(std::string_view other) const { return text == other; }
  bool is_any(std::initializer_list<std::string_view> texts) const;
  /// An identifier or a keyword.
  bool is_word() const;
  bool is_number() const;
  /// `=`, `+=` and the like.
  bool is_assignment() const;

  std::string text;
  int line = 0;
};

/// The tokens [begin, end) of a `Tokens`.
struct Piece {
  std::size_t size() const { return end - begin; }

  std::size_t begin;
  std::size_t end;
};

/// Any index is safe: outside the list there are empty tokens, which match nothing.
class Tokens {
 public:
  Tokens() = default;
  /// Leaves out comments. The text starts at `line`.
  explicit Tokens(std::string_view text, int line = 1);

  std::size_t size() const { return tokens_.size(); }
  Piece all() const { return {0, size()}; }
  const Token& operator[](std::size_t index) const;
  /// Whether `texts` follow each other from `index` on.
  bool has(std::size_t index, std::initializer_list<std::string_view> texts) const;
  /// The first `text` in `piece`, or else its end.
  std::size_t find(Piece piece, std::string_view text) const;
  /// Whether the token is the name of something in scope, and not of a member.
  bool is_name(std::size_t index) const;
  bool mentions(Piece piece, std::string_view name) const;

  /// The index of what closes the bracket at `open`, which may be the `<` of template arguments.
  std::size_t close(std::size_t open) const;
  /// What is between that bracket and its partner, cut at each `separator` outside inner brackets.
  std::vector<Piece> split(std::size_t open, std::string_view separator = ",") const;
  /// The end of the expression that starts at `begin`, which stops at a comma.
  std::size_t end_of_expression(std::size_t begin) const;

  /// Puts the tokens of `text` in the place of `piece`, on its line.
  void replace(Piece piece, std::string_view text);
  std::string text(Piece piece) const;

  /// A macro gets its argument as one line. This gives each token its real line, if the macro call
  /// can be found in `source`, the text of its file. `name` is that of what the call defines, and
  /// `line` its `__LINE__`, which is its first line for some compilers and its last for others.
  void locate(std::string_view source, std::string_view name, int line);

 private:
  std::vector<Token> tokens_;
};

}  // namespace ferry::detail::portable
