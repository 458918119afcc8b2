// Loading and saving .npy, .npz and safetensors files.
//
// Loading maps the file and reads only its header, unless the data is big-endian, in Fortran order,
// in an archive or not in a regular file. Files of up to 64 KiB are read, and so are those that
// would leave the process short of mappings. Writing to a loaded tensor never changes the file.
// Another program must not overwrite or shorten a mapped file in place, unless it was loaded with
// `LoadOptions::copy`; replacing it, as saving does, is safe.
//
// The last handle to a mapped tensor blocks for the work on it, as in external.h.
//
// Saving blocks, follows a symbolic link, and leaves either the old file or the whole new one. The
// data need not fit the host's budget. Everything here throws `kIo` with the file and the cause.
// Saving also throws what a read of the tensor would, and a load that copies, `kOutOfMemory`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "ferry/tensor/shared_tensor.h"

namespace ferry {

struct LoadOptions {
  /// Reads the tensors into memory of their own, so that the file may then be rewritten in place.
  bool copy = false;
  /// The most that the compressed arrays of one .npz file may unpack to, in all.
  std::uint64_t max_unpacked_bytes = std::uint64_t{4} << 30;
};

/// Booleans, integers, floats and complex numbers; no records, strings or pickles. The header may
/// have 64 KiB and 64 axes.
FERRY_API AnyTensor load_npy(const std::filesystem::path& path);
/// Not an overload, so that `load_npy` can still be passed to a template such as `std::async`.
FERRY_API AnyTensor load_npy_with(const std::filesystem::path& path, const LoadOptions& options);
FERRY_API void save_npy(const std::filesystem::path& path, const AnyTensor& tensor);
/// The same for a view.
FERRY_API void save_view_as_npy(const std::filesystem::path& path, const AnyView& view);

/// The arrays of a zip archive, under their names less ".npy". Other members are passed over. Each
/// array is read once for its checksum; those that are not compressed are then mapped.
FERRY_API std::map<std::string, AnyTensor> load_npz(const std::filesystem::path& path,
                                                    const LoadOptions& options = {});

/// As `numpy.savez` and `numpy.savez_compressed` write.
enum class Compression { kNone, kDeflate };

/// Takes any mix of tensors and views, with names in UTF-8.
FERRY_API void save_npz(const std::filesystem::path& path,
                        const std::map<std::string, AnyView>& views,
                        Compression compression = Compression::kNone);

/// The same for what `load_npz` gives. It is a template only so that a call with a list in braces
/// is not ambiguous.
template <class = void>
void save_npz(const std::filesystem::path& path, const std::map<std::string, AnyTensor>& tensors,
              Compression compression = Compression::kNone) {
  save_npz(path, std::map<std::string, AnyView>(tensors.begin(), tensors.end()), compression);
}

struct Checkpoint {
  std::map<std::string, AnyTensor> tensors;
  std::map<std::string, std::string> metadata = {};
};

/// `path` is a file, an index of shards such as model.safetensors.index.json, or a folder with
/// either. Where shards differ in their metadata, the first by name counts.
///
/// The header may have 100,000,000 bytes, 8 levels of nesting, and 64 axes for a tensor. Types of
/// less than a byte come as packs along the last axis, or along one flat axis if they straddle
/// rows.
FERRY_API Checkpoint load_safetensors(const std::filesystem::path& path);
FERRY_API Checkpoint load_safetensors_with(const std::filesystem::path& path,
                                           const LoadOptions& options);
FERRY_API void save_safetensors(const std::filesystem::path& path, const Checkpoint& checkpoint);
/// The same for any mix of tensors and views, which are packed as for `save_npy`.
FERRY_API void save_views_as_safetensors(const std::filesystem::path& path,
                                         const std::map<std::string, AnyView>& views,
                                         const std::map<std::string, std::string>& metadata = {});

}  // namespace ferry
