// Loading and saving distributed tensors as .npy files, on a file system that all ranks share.
//
// Both functions are collective, and block. If any rank cannot do its part, all throw `kIo` with
// the file, that rank and the cause, and the communicator goes on working.
#pragma once

#include <filesystem>
#include <functional>

#include "ferry/mpi/tensor.h"

namespace ferry::mpi {

/// Takes the files that `ferry::load_npy` does. Each rank reads only its share of the layout that
/// `layout_for` gives for the file's shape, by default `Layout::blocks`. Also throws as
/// `write_only` does for that layout.
FERRY_API AnyTensor load_npy(const Communicator& ranks, const std::filesystem::path& path,
                             const std::function<Layout(const Shape&)>& layout_for = {});

/// All ranks pass the same path. They read stretches of 4 MiB in turn and write them side by side,
/// which takes memory for one stretch and for its messages. Leaves either the old file or the whole
/// new one. Also throws, and fails the communicator, as those reads do.
FERRY_API void save_npy(const std::filesystem::path& path, const AnyTensor& tensor);

}  // namespace ferry::mpi
