// Copying elements from one handle to another.
#pragma once

#include "ferry/tensor/detail/elements.h"

namespace ferry::detail {

/// `from` is dense. `fresh` is as large, and nobody else has it yet.
void clone_into(const Elements& from, Storage& fresh, const CallSite& site);

/// As `HandleBase::copy_from`, for two of one shape and type that are not empty and do not overlap.
void copy_elements(const Place& place, const HandleBase& from, const HandleBase& to);

}  // namespace ferry::detail
