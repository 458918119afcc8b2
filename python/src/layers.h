// What the bindings of the neural-network operations share.
#pragma once

#include "call.h"
#include "ferry/ops/nn.h"

namespace ferry::python {

/// "relu", "sigmoid", "tanh", "gelu" or None.
using Activation = std::optional<std::string>;
ops::Activation activation_of(const Activation& name);

/// What an operation with several results gives. One that was not wanted is None.
using Results = nb::typed<nb::tuple, nb::any, nb::ellipsis>;
inline Results several(const nb::object& results) { return nb::borrow<nb::tuple>(results); }

/// Throws `kInvalidShape`, naming the operation, if `x` has no such axis.
inline std::int64_t extent_of(const Call& call, const AnyView& x, std::int64_t axis) {
  return x.shape()[axis_of(call.name(), axis, x.shape())];
}

}  // namespace ferry::python
