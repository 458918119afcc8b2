// Everything that a user of Ferry needs, with no vendor's header.
#pragma once

#include "ferry/backends/cuda/cuda.h"
#include "ferry/backends/native/flat_box.h"
#include "ferry/backends/native/host.h"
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
#include "ferry/tensor/launch.h"
#include "ferry/tensor/shared_tensor.h"
