// Finding the CUDA toolkit's libraries and headers at run time.
#pragma once

#include <string>
#include <vector>

#include "ferry/framework/shared_library.h"

namespace ferry::cuda::detail {

/// CUDA_HOME, CUDA_PATH and /usr/local/cuda, as far as they are set.
std::vector<std::string> toolkit_homes();

/// The major versions of the toolkit that the driver can serve, newest first.
std::vector<int> toolkit_versions();

/// Opens lib`name`.so at the first of `versions` that the program has loaded, or else the first
/// that the loader or a toolkit has.
/// Throws `kUnsupported`, naming `what`.
SharedLibrary open_library(const std::string& what, const std::string& name,
                           const std::vector<int>& versions);

/// Calls `load` once, and from then on gives its result or throws its error.
template <class Table>
class Loaded {
 public:
  explicit Loaded(Table (*load)()) {
    try {
      table_ = load();
    } catch (const Error& error) {
      error_ = new Error(error);  // NOLINT(bugprone-throw-keyword-missing): `get` throws it
    }
  }
  const Table& get() const {
    if (error_) throw Error(*error_);
    return table_;
  }

 private:
  Table table_{};
  const Error* error_ = nullptr;  // Never freed, so that a static one has nothing to destroy.
};

}  // namespace ferry::cuda::detail
