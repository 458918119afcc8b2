// Choosing and opening the CUDA toolkit's libraries at run time.
#pragma once

#include <string>
#include <vector>

#include "ferry/backends/cuda/device_info.h"
#include "ferry/framework/shared_library.h"

namespace ferry::cuda::detail {

struct ToolkitLibrary {
  SharedLibrary symbols;
  std::string path;
  /// The number after ".so.".
  int version;
};

/// CUDA 13 has no code for Pascal and Volta cards, although its driver still serves them.
bool needs_cuda_12(const DeviceInfo& card);

/// The oldest supported card, which decides between toolkits. Until the driver is open, this is a
/// made-up card that every toolkit supports.
DeviceInfo oldest_card();

/// The major versions of the toolkit that the card's driver can run, best for the card first.
std::vector<int> toolkit_versions(const DeviceInfo& card);

/// Throws `kUnsupported` if the library is of a toolkit that has no code for the card.
void require_code_for(const DeviceInfo& card, const ToolkitLibrary& library);

/// Opens lib`name`.so at the first of `versions` that the program has loaded, or else the first
/// that the loader or one of `toolkit_roots` has. Throws `kUnsupported`, naming `what`.
ToolkitLibrary open_library(const std::string& what, const std::string& name,
                            const std::vector<int>& versions);

/// Calls `load` once, and from then on gives its result or throws its error.
template <class Table>
class Loaded {
 public:
  template <class Load>
  explicit Loaded(Load load) {
    try {
      table_ = new Table(load());
    } catch (const Error& error) {
      error_ = new Error(error);  // NOLINT(bugprone-throw-keyword-missing): `get` throws it
    }
  }
  const Table& get() const {
    if (error_) throw Error(*error_);
    return *table_;
  }

 private:
  // Never freed, so that a static one has nothing to destroy.
  const Table* table_ = nullptr;
  const Error* error_ = nullptr;
};

}  // namespace ferry::cuda::detail
