// The folders in which NVIDIA's installers, conda and pip put the CUDA toolkit.
#pragma once

#include <string>
#include <vector>

#include "ferry/framework/api.h"

namespace ferry::cuda::detail {

/// Names the folders from which this process imports Python packages, best first. They are searched
/// for NVIDIA's wheels before any that the environment suggests. Relative ones are left out.
FERRY_API void set_python_path(const std::vector<std::string>& folders);

/// The folders whose lib64/, lib/ and include/ may hold parts of a toolkit, best first: CUDA_HOME,
/// CUDA_PATH, the conda environment, NVIDIA's wheels, and /usr/local/cuda*.
std::vector<std::string> toolkit_roots();

/// The include path for the compiler in the file `nvrtc`. Headers that were installed with it come
/// before any other toolkit's. Empty if there are none.
std::vector<std::string> include_folders(const std::string& nvrtc);

}  // namespace ferry::cuda::detail
