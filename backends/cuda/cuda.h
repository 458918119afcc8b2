// The CUDA backend's own API. It needs none of CUDA's headers.
#pragma once

#include "ferry/backends/cuda/context.h"
#include "ferry/backends/cuda/device_info.h"
#include "ferry/backends/cuda/libraries.h"
#include "ferry/backends/cuda/library_info.h"
#include "ferry/backends/cuda/memory.h"
#include "ferry/backends/cuda/streams.h"
