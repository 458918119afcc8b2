// Writing a zip archive, a member at a time.
#pragma once

#include <minizip/zip.h>

#include <span>
#include <string>

#include "ferry/interop/detail/descriptor.h"
#include "ferry/interop/detail/zip_stream.h"

namespace ferry::detail {

class ZipWriter : private ZipStream {
 public:
  /// In bytes.
  static constexpr std::size_t kLongestName = 65535;

  /// `file` is empty, and open for reading and writing.
  ZipWriter(const Descriptor& file, bool deflates);
  ~ZipWriter() override;

  /// Starts a member that will have `size` bytes. `name` is UTF-8.
  void begin(const std::string& name, std::uint64_t size);
  void append(std::span<const std::byte> bytes);
  void end();
  /// Writes the directory, without which the file is no archive.
  void finish();

 private:
  void write(std::uint64_t offset, std::span<const std::byte> bytes) override;
  void add_zip64_end(std::uint64_t directory) const;
  void require(int status) const;

  const Descriptor& file_;
  const bool deflates_;
  zipFile archive_ = nullptr;
  std::uint64_t members_ = 0;
};

}  // namespace ferry::detail
