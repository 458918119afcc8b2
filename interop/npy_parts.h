// For Ferry's own libraries: the pieces with which several processes share one .npy file.
//
// Everything here throws `kIo` with the cause alone. The caller names the file.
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
  /// Over the mapped file, in whichever order that has them.
  AnyView elements;
  bool is_big_endian = false;
};

/// Reads only the header.
FERRY_API StoredNpy map_npy(const std::filesystem::path& path);
FERRY_API void swap_bytes(const AnyTensor& tensor);
/// All that comes before the elements.
FERRY_API std::string npy_header(DType dtype, const Shape& shape);

/// A new file beside `target`, which takes its place on `commit`, and is removed otherwise.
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
  std::filesystem::path named_;  // As the caller gave it, for errors.
  std::filesystem::path target_;
  std::filesystem::path path_;
  std::optional<unsigned> permissions_;  // Of the old file.
};

/// Writes the elements into a file that exists, in row-major order.
FERRY_API void write_at(const std::filesystem::path& path, std::uint64_t offset,
                        const AnyView& view);
/// For what this machine has written to the file.
FERRY_API void wait_for_disk(const std::filesystem::path& path);

}  // namespace ferry::detail
