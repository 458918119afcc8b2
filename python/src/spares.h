// Keeps the storage of the last few small results that have gone, for the next ones.
//
// The pool would keep their memory anyway. But to make a storage, give it that memory and take it
// apart again costs half as much as a launch, and Python makes a result for nearly every operation.
#pragma once

#include "ferry/ferry.h"

namespace ferry::python {

/// A dense tensor for a result on `device`. All of it must be written before any is read.
AnyView storage_for_result(DType dtype, const Shape& shape, const Device& device);

/// `whole` came from `storage_for_result`, and no access or export of it was ever handed out.
void offer_spare(AnyView whole, const Device& device) noexcept;

/// Call it before anything that shows or limits the device's memory.
void drop_spares(const Device& device) noexcept;

}  // namespace ferry::python
