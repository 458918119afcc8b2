// Loading and saving .npy, .npz and safetensors files.
//
// Every `load_` function blocks while it reads. It usually maps the file into memory and reads only
// the header. It reads the data too if that is big-endian, in Fortran order, in an archive or not
// in a regular file, if the file has at most 64 KiB, or if the process is short of mappings.
// Writing to a loaded tensor never changes the file. Another program must not overwrite or shorten
// a mapped file in place; use `LoadOptions::copy` for such a file. Replacing the file, as saving
// does, is safe. Destroying the last handle of a mapped tensor blocks until the work on it has
// ended.
//
// Every `save_` function blocks until the data is on disk, and leaves either the old file or the
// whole new one. It follows a symbolic link. The data need not fit the host's budget.
//
// Every function here throws `kIo`, with the file and the cause, if the file cannot be read or
// written or the format's rules are broken. Loading also throws `kOutOfMemory` if data that it
// copies or converts does not fit the host's budget. Saving also throws what `read` of the tensor
// would, such as `kUninitialized`.
//
// The functions with options or views have names of their own, such as `load_npy_with`, because an
// overloaded function cannot be passed by name to a template such as `std::async`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "ferry/tensor/shared_tensor.h"

namespace ferry {

/// The options of `load_npy_with`, `load_npz` and `load_safetensors_with`.
struct LoadOptions {
  /// Reads the tensors into memory of their own, so that the file may then be rewritten in place.
  bool copy = false;
  /// The most bytes that the compressed arrays of one .npz file may unpack to, in all. A file with
  /// more is refused with `kIo` before anything is unpacked.
  std::uint64_t max_unpacked_bytes = std::uint64_t{4} << 30;
};

/// Loads a NumPy .npy file of booleans, integers, floats or complex numbers, usually by mapping it.
/// Blocks while it reads. Throws `kIo` for a file that is missing or damaged, that holds records,
/// strings or pickles, or whose header has more than 64 KiB or 64 axes. Throws `kOutOfMemory` if
/// data that must be converted does not fit the host's budget.
FERRY_API AnyTensor load_npy(const std::filesystem::path& path);

/// `load_npy` with options. Blocks and throws as `load_npy` does, with `kOutOfMemory` also for a
/// copy that does not fit.
FERRY_API AnyTensor load_npy_with(const std::filesystem::path& path, const LoadOptions& options);

/// Saves a tensor as a NumPy .npy file, and leaves either the old file or the whole new one. Blocks
/// until the data is on disk. Throws `kIo` if the file cannot be written, for a type that the
/// format does not have, such as `BFloat16`, or for more than 64 axes. Also throws what `read` of
/// the tensor would.
FERRY_API void save_npy(const std::filesystem::path& path, const AnyTensor& tensor);

/// Saves a view as a .npy file, packing its elements in row-major order a few megabytes at a time.
/// Blocks and throws as `save_npy` does.
FERRY_API void save_view_as_npy(const std::filesystem::path& path, const AnyView& view);

/// Loads the arrays of a NumPy .npz archive, keyed by their names without ".npy". Other members are
/// skipped. Each array is read once to verify its checksum, and those that are not compressed are
/// then mapped. Blocks and throws as `load_npy_with` does. Also throws `kIo` for a wrong checksum,
/// an encrypted member, a compression other than deflate, or more than
/// `LoadOptions::max_unpacked_bytes`.
FERRY_API std::map<std::string, AnyTensor> load_npz(const std::filesystem::path& path,
                                                    const LoadOptions& options = {});

/// How `save_npz` stores the arrays.
enum class Compression {
  kNone,     ///< Uncompressed, as by `numpy.savez`.
  kDeflate,  ///< Compressed, as by `numpy.savez_compressed`.
};

/// Saves any mix of tensors and views as a NumPy .npz archive. Blocks and throws as `save_npy`
/// does. Also throws `kIo` for a name that is not UTF-8, has a null character, starts with
/// `__MACOSX/`, or is longer than 65,531 bytes.
FERRY_API void save_npz(const std::filesystem::path& path,
                        const std::map<std::string, AnyView>& views,
                        Compression compression = Compression::kNone);

/// `save_npz` for a map of tensors, such as `load_npz` returns. It is a template only so that a
/// call with a list in braces is not ambiguous.
template <class = void>
void save_npz(const std::filesystem::path& path, const std::map<std::string, AnyTensor>& tensors,
              Compression compression = Compression::kNone) {
  save_npz(path, std::map<std::string, AnyView>(tensors.begin(), tensors.end()), compression);
}

/// The contents of a safetensors file, or of all the shards of one model.
struct Checkpoint {
  /// The tensors, by name.
  std::map<std::string, AnyTensor> tensors;
  /// The strings that the file keeps under `__metadata__`.
  std::map<std::string, std::string> metadata = {};
};

/// Loads a safetensors checkpoint, usually by mapping it. `path` is a single file, an index of
/// shards such as `model.safetensors.index.json`, or a folder that holds either. Where shards have
/// different metadata for a key, the first shard by name wins. Types of less than a byte come as
/// packs along the last axis, or along one flat axis if the packs straddle rows.
///
/// Blocks while it reads. Throws `kIo` for a file or shard that is missing or damaged, or whose
/// header has more than 100,000,000 bytes, 8 levels of nesting, or 64 axes for a tensor.
FERRY_API Checkpoint load_safetensors(const std::filesystem::path& path);

/// `load_safetensors` with options. Blocks and throws as `load_safetensors` does, and throws
/// `kOutOfMemory` for a copy that does not fit the host's budget.
FERRY_API Checkpoint load_safetensors_with(const std::filesystem::path& path,
                                           const LoadOptions& options);

/// Saves a checkpoint as one safetensors file. Blocks and throws as `save_npy` does, though this
/// format has `BFloat16`. Also throws `kIo` for a tensor named `__metadata__`, a name or metadata
/// that is not UTF-8, or a header of more than 100,000,000 bytes.
FERRY_API void save_safetensors(const std::filesystem::path& path, const Checkpoint& checkpoint);

/// Saves any mix of tensors and views as one safetensors file, packing views as `save_view_as_npy`
/// does. Blocks and throws as `save_safetensors` does.
FERRY_API void save_views_as_safetensors(const std::filesystem::path& path,
                                         const std::map<std::string, AnyView>& views,
                                         const std::map<std::string, std::string>& metadata = {});

}  // namespace ferry
