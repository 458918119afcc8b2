#include "ferry/kernels/detail/references.h"

namespace ferry::detail::portable {

std::optional<Reference> reference_at(const Tokens& tokens, std::size_t begin) {
  if (begin != 0 && !tokens[begin - 1].is_any({";", "{", "}"})) return std::nullopt;
  std::size_t sign = begin;
  while (tokens[sign].is_word() || tokens[sign] == "::") ++sign;
  if (sign == begin || tokens[sign] != "&" || tokens[sign + 2] != "=") return std::nullopt;
  const std::size_t target = sign + 3;
  std::size_t end = target + (tokens[target] == "*");
  if (!tokens[end++].is_word()) return std::nullopt;
  if (tokens[end] == "(") end = tokens.close(end) + 1;
  while (tokens[end].is_any({".", "->", "["}))
    end = tokens[end] == "[" ? tokens.close(end) + 1 : end + 2;
  if (tokens[end] != ";") return std::nullopt;
  return Reference{{begin, sign}, sign + 1, {target, end}};
}

std::size_t end_of_block(const Tokens& tokens, std::size_t index) {
  for (; index < tokens.size() && tokens[index] != "}"; ++index) {
    if (tokens[index] == "{") index = tokens.close(index);
  }
  return index;
}

std::set<std::size_t> reference_parameters(const std::vector<const Definition*>& overloads) {
  std::set<std::size_t> references;
  std::set<std::size_t> others;
  for (const Definition* overload : overloads) {
    const Tokens list(overload->parameters);
    std::size_t position = 0;
    for (const Piece parameter : list.split(0)) {
      const bool is_reference =
          list[parameter.end - 2] == "&" && !list.mentions(parameter, "const");
      (is_reference ? references : others).insert(position++);
    }
  }
  std::erase_if(references, [&](std::size_t position) { return others.contains(position); });
  return references;
}

}  // namespace ferry::detail::portable
