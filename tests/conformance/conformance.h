// The conformance suite, which any backend must pass.
#pragma once

#include "ferry/framework/api.h"

namespace ferry::conformance {

/// Runs the suite as a program's `main` would, and returns its exit status. Register your backend
/// first, or name it with `--plugin=LIB`. Takes GoogleTest's flags, and `--device=NAME` any number
/// of times; with none it tests the plug-ins' devices, or else all. An absent one is a failure.
FERRY_API int run(int argc, char** argv);

}  // namespace ferry::conformance
