// All of Ferry's numeric library, and the rules that its operations share.
#pragma once

#include "ferry/ops/blas.h"
#include "ferry/ops/expression.h"
#include "ferry/ops/images.h"
#include "ferry/ops/indexing.h"
#include "ferry/ops/nn.h"
#include "ferry/ops/optimisers.h"
#include "ferry/ops/recurrent.h"

/// A numeric library on Ferry's public API.
///
/// An *operation* is a function of this namespace whose first parameter is a `StreamAt`. It checks
/// its arguments, enqueues its work on that stream, and returns. The rules below hold for every
/// operation, so the comment of each gives only what is its own.
///
/// **Blocking.** An operation blocks as `acquire` does for its tensors. On the host's default
/// stream it returns when the work is done. It also blocks to compile a kernel at its first use, to
/// run on the host what the device cannot run, to time cuDNN's algorithms, to copy on the host an
/// input that overlaps the output, and to make room for work in pieces when the operands do not fit
/// the device.
///
/// **Errors.** An operation throws:
///
/// - `kInvalidShape` if the shapes of its tensors do not suit it or each other.
/// - `kInvalidArgument` for an element type that it does not take, or a read-only output.
/// - `kOutOfMemory` if the device has no room for even the smallest piece of the work.
/// - `kUnsupported` if `FERRY_CPU` names an instruction set that the CPU lacks.
/// - Whatever `acquire` throws, such as `kUninitialized` for an input that nobody wrote, and
///   `kCompile` or `kDevice` if a driver or a vendor's library fails.
///
/// An error about a shape or a type names the operation, and leaves the outputs as they were. After
/// any other error, an output that is not also an input may be uninitialised.
///
/// **Types.** Unless an operation says otherwise, its tensors are all float64, or any mix of
/// float32, float16 and bfloat16, which computes in float32. docs/operation-support.md has a table.
///
/// **Overlap.** An output may overlap an input. The operation then reads the input as it was before
/// the call.
namespace ferry::ops {}
