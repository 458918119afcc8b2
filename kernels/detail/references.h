// Finds a body's references. OpenCL C has none, so there they become pointers.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "ferry/kernels/description.h"
#include "ferry/kernels/detail/tokens.h"

namespace ferry::detail::portable {

/// `type& name = target;`
struct Reference {
  Piece type;
  std::size_t name;
  Piece target;
};

/// The statement that starts at `begin`, if it declares a reference to something with an address:
/// a name, perhaps with subscripts and members.
std::optional<Reference> reference_at(const Tokens& tokens, std::size_t begin);

/// The end of the block that the token at `index` is in.
std::size_t end_of_block(const Tokens& tokens, std::size_t index);

/// The positions at which every one of these overloads takes a reference that is not const.
std::set<std::size_t> reference_parameters(const std::vector<const Definition*>& overloads);

}  // namespace ferry::detail::portable
