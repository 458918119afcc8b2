// Everything that a user of Ferry needs, with no vendor's header.
//
// A function's comment says when it blocks, which is to wait for a device or for another thread's
// guard. Three things can block without that:
// - Any call that enqueues, allocates or frees can be held up by the driver, as when its queue is
//   full.
// - The last handle to a device that `open` did not give waits for that device's work. Streams,
//   modules, kernels and tensors with memory on the device count as handles.
// - With FERRY_TRACE set, a device's first transfer or launch waits to read the device's clock.
//
// Besides what its comment names, a function that is not noexcept may throw `kDevice` if a driver
// call fails, and `std::bad_alloc`.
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
