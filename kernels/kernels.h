// Includes all that is needed to define portable kernels and to run them on any device.
// See docs/kernels.md.
#pragma once

#include "ferry/ferry.h"
#include "ferry/kernels/define.h"
#include "ferry/kernels/parallel.h"
