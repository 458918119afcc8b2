// `atomic_add`, `atomic_min` and `atomic_max` on a device, for every type of number.
#pragma once

#include <string>

#include "ferry/kernels/description.h"

namespace ferry::detail::portable {

enum class Memory {
  kGlobal,
  kBlock,     // Shared by a block's threads.
  kUnshared,  // The same, where a block has one thread.
  kThread,    // A thread's own variables, which have no atomics.
};

/// The qualifier of a pointer to it.
const char* space_of(Memory memory);

/// Such as "ferry_atomic_add". The function takes an element's address and a value, and is
/// overloaded on the address.
std::string atomic_name(Fold fold, const Type& type, Memory memory);

std::string define_atomic(Fold fold, const Type& type, Memory memory);

}  // namespace ferry::detail::portable
