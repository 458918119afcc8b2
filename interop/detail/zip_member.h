// Unpacking one member of a zip archive, without trusting what the archive says of it.
#pragma once

#include <zlib.h>

#include <span>
#include <vector>

#include "ferry/interop/detail/zip_directory.h"

namespace ferry::detail {

/// Throws `kIo` unless `entry` is stored or deflated, with sizes that could be true.
void require_unpackable(const ZipEntry& entry);

/// Reads a member from start to end, and never unpacks more than its stated size.
class ZipMember {
 public:
  ZipMember(const InputFile& file, const ZipEntry& entry);
  ~ZipMember();
  ZipMember(const ZipMember&) = delete;
  ZipMember& operator=(const ZipMember&) = delete;

  /// Throws unless the stated size leaves `count` more bytes for `what`.
  void require(std::uint64_t count, const char* what) const;
  void read(std::span<std::byte> bytes, const char* what);
  /// Passes over the rest, and checks the size and the checksum.
  void finish();

 private:
  /// Returns how much it filled, which is less than all only at the end of the packed data.
  std::size_t inflate_into(std::span<std::byte> bytes);

  const InputFile& file_;
  const ZipEntry& entry_;
  std::uint64_t done_ = 0;
  std::uint64_t packed_done_ = 0;
  uLong crc_ = 0;
  z_stream inflater_{};
  std::vector<std::byte> packed_;
};

}  // namespace ferry::detail
