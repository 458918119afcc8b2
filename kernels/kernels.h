// Kernels that are written once and run on every device. See docs/kernels.md.
#pragma once

#include "ferry/ferry.h"
#include "ferry/kernels/define.h"
#include "ferry/kernels/parallel.h"
