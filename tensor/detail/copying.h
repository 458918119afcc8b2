// Copying elements from one handle to another.
#pragma once

#include "ferry/tensor/detail/elements.h"

namespace ferry::detail {

/// Copies the elements of `from`, which is dense, into `fresh`: a storage of the same size that no
/// other thread has yet.
void clone_into(const Elements& from, Storage& fresh, const CallSite& site);

/// Implements `HandleBase::copy_from` for handles that have the same shape and type, are not empty,
/// and do not overlap.
void copy_elements(const Place& place, const HandleBase& from, const HandleBase& to);

}  // namespace ferry::detail
