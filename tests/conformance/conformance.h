// The conformance suite, which any backend must pass.
#pragma once

#include "ferry/framework/api.h"

namespace ferry::conformance {

/// Runs the conformance suite. Call it once, from `main`, with that function's arguments. Register
/// your backend first, or name its plug-in with `--plugin`.
///
/// | Argument | Meaning |
/// | --- | --- |
/// | `--plugin=LIB` | Loads a plug-in. It may be repeated. |
/// | `--device=NAME` | Tests this device. It may be repeated. |
/// | GoogleTest's flags | As in any GoogleTest program, for example `--gtest_filter`. |
///
/// Without `--device`, the suite tests the devices of the `--plugin` backends, or every device if
/// there is no `--plugin` either.
///
/// Blocks until the tests have ended, and prints a table of results by capability and device.
/// Returns the exit status: 0 if all tests passed, 2 for an unknown argument, and 1 if a test
/// failed, a plug-in could not be loaded or has no device, or a named device is absent. It throws
/// no `Error`. A test that takes over 120 seconds counts as hung, and `SIGALRM` then ends the
/// process with status 1.
FERRY_API int run(int argc, char** argv);

}  // namespace ferry::conformance
