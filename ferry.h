// Tensors, devices, streams, graphs and the built-in backends in one header. It includes no
// vendor's header.
//
// A function "blocks" if it waits for a device or for another thread's guard, and its comment then
// says so. In three cases a call can block although its comment does not say so:
// - The driver can hold up any call that enqueues, allocates or frees, for example when its queue
//   is full.
// - Destroying the last handle to a device that did not come from `open` waits for that device's
//   work. Streams, modules, kernels and tensors with memory on the device count as handles.
// - With `FERRY_TRACE` set, a device's first transfer or launch waits to read the device's clock.
//
// Besides the errors that its comment names, a function that is not `noexcept` may throw
// `std::bad_alloc`, and `kDevice` if a driver call fails (`kOutOfMemory` if the driver is short of
// memory). Those names are values of `ErrorCode`, and what is thrown is an `Error`. A `noexcept`
// function does not block unless its comment says so.
//
// Start with `ferry::SharedTensor`, `ferry::TensorView`, `ferry::Device` and `ferry::Stream`. The
// other parts of Ferry have headers of their own: kernels/kernels.h, ops/ops.h, interop/files.h and
// mpi/mpi.h.
#pragma once

#include "ferry/backends/cuda/cuda.h"
#include "ferry/backends/native/flat_box.h"
#include "ferry/backends/native/host.h"
#include "ferry/backends/native/threads.h"
#include "ferry/backends/opencl/opencl.h"
#include "ferry/backends/sim/memory.h"
#include "ferry/backends/sim/sim.h"
#include "ferry/framework/async.h"
#include "ferry/framework/device.h"
#include "ferry/framework/error.h"
#include "ferry/framework/registry.h"
#include "ferry/framework/trace.h"
#include "ferry/tensor/acquire.h"
#include "ferry/tensor/any_acquire.h"
#include "ferry/tensor/external.h"
#include "ferry/tensor/graph.h"
#include "ferry/tensor/half.h"
#include "ferry/tensor/launch.h"
#include "ferry/tensor/shared_tensor.h"
#include "ferry/tensor/view.h"
