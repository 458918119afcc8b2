// Loading and saving distributed tensors as .npy files, on a file system that all ranks share.
#pragma once

#include <filesystem>
#include <functional>

#include "ferry/mpi/tensor.h"

namespace ferry::mpi {

/// Loads a file that `ferry::load_npy` accepts into a new distributed tensor. Each rank reads only
/// its own share, into host memory. `layout_for` gets the file's shape and returns the layout of
/// those shares; the default is `Layout::blocks`. Collective, and blocks.
///
/// If any rank cannot read its share, or `path` is a pipe, all ranks throw `kIo` with the file,
/// that rank and the cause, and the communicator goes on working. It also throws what `layout_for`
/// throws, and what `AnyTensor::write_only` throws for the layout.
FERRY_API AnyTensor load_npy(const Communicator& ranks, const std::filesystem::path& path,
                             const std::function<Layout(const Shape&)>& layout_for = {});

/// Saves `tensor` as one file. The ranks take turns to fetch consecutive pieces of up to 4 MiB, and
/// write their pieces in parallel, so a rank needs extra memory only for one piece and its
/// messages. Afterwards `path` is either the old file or the whole new one. Collective, and blocks.
///
/// If any rank cannot write its pieces, or the ranks pass different paths, all ranks throw `kIo`
/// with the file, that rank and the cause, and the communicator goes on working. It also throws
/// what `AnyTensor::read` throws, such as `kUninitialized` if nobody wrote some element.
FERRY_API void save_npy(const std::filesystem::path& path, const AnyTensor& tensor);

}  // namespace ferry::mpi
