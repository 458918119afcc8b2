// Finds the function, struct or constant that a name in a body stands for, as C++ would.
#pragma once

#include <string>
#include <vector>

#include "ferry/kernels/description.h"
#include "ferry/kernels/detail/tokens.h"

namespace ferry::detail::portable {

/// A name with its qualifiers, such as `physics::force`.
struct Name {
  /// Reads the name that starts at token `begin`.
  Name(const Tokens& tokens, std::size_t begin);

  std::vector<std::string> qualifiers;
  std::string last;
  std::size_t end;  // The token after it.
};

/// The overloads that `name` stands for inside `user`, in the order of the source. Empty if there
/// are none.
std::vector<const Definition*> look_up(const Unit& unit, const Definition& user,
                                       const Tokens& tokens, const Name& name);

/// The types of each instance of a generic function, or the one type of a struct or constant.
std::vector<std::span<const Type>> instances_of(const Unit& unit, const Definition& definition);

/// Whether it is in no namespace, not even an unnamed one.
bool is_global(const Definition& definition);

/// A name for devices, which have no namespaces. Overloads share it.
std::string device_name(const Definition& definition);

}  // namespace ferry::detail::portable
