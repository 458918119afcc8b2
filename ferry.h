// Everything that a user of Ferry needs, with no vendor's header.
//
// A function waits for a device, or for another thread's guard, only if its comment says that it
// blocks. Besides what its comment names, one that is not noexcept may throw `kDevice` if a driver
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
#include "ferry/tensor/half.h"
#include "ferry/tensor/launch.h"
#include "ferry/tensor/shared_tensor.h"
#include "ferry/tensor/view.h"
