// The steps of loading and saving a .npy file, with which mpi/ lets several processes share one.
//
// Nothing here is for users. The header is installed only because mpi/ is built on installed
// headers alone. A `kIo` from these functions gives only the cause, and the caller adds the file's
// name.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ferry/tensor/shared_tensor.h"

namespace ferry::detail {

struct StoredNpy {
  /// A view of the mapped file. For a file in Fortran order, its strides are column-major.
  AnyView elements;
  bool is_big_endian = false;
};

/// Maps a .npy file, and leaves its elements unconverted.
FERRY_API StoredNpy map_npy(const std::filesystem::path& path);
/// Reverses the byte order of each number in `tensor`, in place on the host.
FERRY_API void swap_bytes(const AnyTensor& tensor);
/// The bytes that come before the elements in a .npy file.
FERRY_API std::string npy_header(DType dtype, const Shape& shape);

/// A temporary file in the folder of `target`. `commit` renames it to `target`; without that call,
/// the destructor removes it.
class FERRY_API Replacement {
 public:
  /// The file starts with `header`, and then the elements of each view in row-major order.
  Replacement(const std::filesystem::path& target, std::string_view header,
              std::span<const AnyView> views = {});
  ~Replacement();
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  const std::filesystem::path& path() const noexcept { return path_; }
  void commit();

 private:
  std::filesystem::path named_;  // The target as the caller spelled it, for error messages.
  std::filesystem::path target_;
  std::filesystem::path path_;
  std::optional<unsigned> permissions_;  // Of the old file.
};

/// Writes the elements into a file that exists, in row-major order.
FERRY_API void write_at(const std::filesystem::path& path, std::uint64_t offset,
                        const AnyView& view);
/// Blocks until all that this machine has written to the file is on disk.
FERRY_API void wait_for_disk(const std::filesystem::path& path);

}  // namespace ferry::detail
