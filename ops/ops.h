// A numeric library on Ferry's public API.
//
// Each operation checks its arguments, enqueues its work on `stream` and returns. It blocks and
// throws as `acquire` does. It also blocks to compile a kernel, to fall back to the host, to time
// cuDNN's algorithms, to copy on the host an input that overlaps the output, and to make room for a
// product that runs by tiles. Elements are float32 or float64, the same throughout a call, unless
// it says otherwise. An output may overlap an input. A wrong shape is `kInvalidShape` and a wrong
// type `kInvalidArgument`; both name the operation and leave the output as it was. After any other
// error, an output that is not also an input may be uninitialised.
#pragma once

#include "ferry/ops/blas.h"
#include "ferry/ops/expression.h"
#include "ferry/ops/images.h"
#include "ferry/ops/indexing.h"
#include "ferry/ops/nn.h"
#include "ferry/ops/optimisers.h"
#include "ferry/ops/recurrent.h"
