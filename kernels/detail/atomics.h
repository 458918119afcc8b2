// `atomic_add`, `atomic_min` and `atomic_max` on a device, for every type of number.
#pragma once

#include <string>

#include "ferry/kernels/description.h"

namespace ferry::detail::portable {

enum class Memory {
  kGlobal,
  kBlock,     // Shared by a block's threads.
  kUnshared,  // Shared memory in a block of one thread, which needs no atomics.
  kThread,    // A thread's own variables, which have no atomics.
};

/// The address-space qualifier of a pointer to `memory`.
const char* space_of(Memory memory);

/// Such as "ferry_atomic_add". The function takes an element's address and a value, and is
/// overloaded on the address.
std::string atomic_name(Fold fold, const Type& type, Memory memory);

std::string define_atomic(Fold fold, const Type& type, Memory memory);

}  // namespace ferry::detail::portable
