// Which of NVIDIA's optional libraries Ferry can use on this machine.
#pragma once

#include <string>
#include <vector>

#include "ferry/framework/api.h"

namespace ferry::cuda {

struct LibraryInfo {
  std::string name;  // Such as "cuBLAS".
  /// The file that Ferry uses. Empty if there is none that serves every card.
  std::string path;
  /// If so, why not, and what is lost.
  std::string reason;
};

/// Opens the driver and each library, which then stay loaded.
FERRY_API std::vector<LibraryInfo> libraries();

}  // namespace ferry::cuda
