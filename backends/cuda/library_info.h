// Which of NVIDIA's optional libraries Ferry can use on this machine.
#pragma once

#include <string>
#include <vector>

#include "ferry/framework/api.h"

namespace ferry::cuda {

/// One entry of `libraries()`.
struct LibraryInfo {
  /// The library, such as "cuBLAS".
  std::string name;
  /// The file that Ferry uses. Empty if no file was found that works for every card.
  std::string path;
  /// If `path` is empty, why, and what Ferry cannot do without the library.
  std::string reason;
};

/// Looks for NVRTC, cuBLAS, cuDNN, NPP, cuTENSOR and NVTX. Blocks while it loads the driver and
/// each library, which then stay loaded. A missing driver or library is not an error: see
/// `LibraryInfo::reason`.
FERRY_API std::vector<LibraryInfo> libraries();

}  // namespace ferry::cuda
