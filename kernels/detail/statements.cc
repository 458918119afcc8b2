#include "ferry/kernels/detail/statements.h"

namespace ferry::detail::portable {
namespace {

/// The token after the statement that starts at `i`.
std::size_t end_of_statement(const Tokens& body, std::size_t i) {
  if (body.has(i, {"[", "["})) return end_of_statement(body, body.close(i) + 1);
  if (body[i] == "{") return body.close(i) + 1;
  if (body[i] == "do") return end_of_statement(body, end_of_statement(body, i + 1));
  if (!body[i].is_any({"if", "for", "while", "switch"}))
    return body.find({i, body.size()}, ";") + 1;
  const std::size_t open = i + 1 + (body[i + 1] == "constexpr");
  const std::size_t end = end_of_statement(body, body.close(open) + 1);
  return body[i] == "if" && body[end] == "else" ? end_of_statement(body, end + 1) : end;
}

/// Puts `head` in the place of the statement's keyword and parentheses, and `tail` after it.
void enclose(Tokens& body, std::size_t i, const std::string& head, const std::string& tail) {
  const std::size_t end = end_of_statement(body, i);
  body.replace({end - 1, end}, body[end - 1].text + tail);
  body.replace({i, body.close(i + 1) + 1}, head);
}

void rewrite_range_loop(Tokens& body, std::size_t i) {
  const std::vector<Piece> parts = body.split(i + 1, ":");
  if (parts.size() != 2) return;
  const std::string counter = "ferry_item" + std::to_string(i);
  std::string array = body.text(parts[1]);
  std::string head = "{";
  if (body[parts[1].begin] == "{" && parts[1].size() > 2) {
    const std::string first = body.text(body.split(parts[1].begin)[0]);
    head += "decltype(+(" + first + ")) " + counter + "s[] = " + array + ';';
    array = counter + 's';
  }
  head += "for (int " + counter + " = 0; " + counter + " < sizeof(" + array + ") / sizeof(" +
          array + "[0]); ++" + counter + ") {" + body.text(parts[0]) + " = " + array + '[' +
          counter + "];";
  enclose(body, i, head, "}}");
}

void rewrite_declaration(Tokens& body, std::size_t i) {
  const std::vector<Piece> parts = body.split(i + 1, ";");
  if (parts.empty()) return;
  std::size_t equals = parts[0].begin;
  while (body[equals].is_word() || body[equals] == "::") ++equals;
  if (parts.size() == 1 && (body[equals] != "=" || equals < parts[0].begin + 2)) return;
  const std::string condition = parts.size() == 1 ? body[equals - 1].text : body.text(parts[1]);
  enclose(body, i, '{' + body.text(parts[0]) + ';' + body[i].text + '(' + condition + ')', "}");
}

}  // namespace

Tokens with_plain_statements(Tokens body) {
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (body[i + 1] != "(") continue;
    if (body[i] == "for" && body.split(i + 1, ";").size() == 1) rewrite_range_loop(body, i);
    if (body[i].is_any({"if", "switch"})) rewrite_declaration(body, i);
  }
  return body;
}

}  // namespace ferry::detail::portable
