// Listing the members of a zip archive.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferry/interop/detail/input_file.h"

namespace ferry::detail {

/// What the archive says of a member. Its bytes lie within the file, but the rest may be untrue.
struct ZipEntry {
  std::string name;  // In UTF-8.
  unsigned method = 0;
  bool is_encrypted = false;
  std::uint32_t crc = 0;
  std::uint64_t size = 0;
  std::uint64_t packed_size = 0;
  /// Where the member's packed bytes start in the file.
  std::uint64_t offset = 0;

  bool is_compressed() const noexcept { return method != 0; }
};

/// In the order of the file. Throws `kIo` if members overlap, as those of some zip bombs do.
std::vector<ZipEntry> read_zip_directory(const InputFile& file);

}  // namespace ferry::detail
