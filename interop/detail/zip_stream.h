// Lets minizip work on a file that Ferry has opened.
#pragma once

#include <minizip/ioapi.h>

#include <cstdint>
#include <exception>
#include <span>

namespace ferry::detail {

/// An exception must not pass through minizip, which is C. So the first is kept for `check`, and
/// the file is left alone from then on.
class ZipStream {
 public:
  explicit ZipStream(std::uint64_t size) : size_(size) {}
  virtual ~ZipStream() = default;
  ZipStream(const ZipStream&) = delete;
  ZipStream& operator=(const ZipStream&) = delete;

  /// For `unzOpen2_64` or `zipOpen2_64`.
  zlib_filefunc64_def functions();
  /// Throws what a read or write has thrown.
  void check() const;
  std::uint64_t position() const noexcept { return position_; }

 private:
  /// A stream overrides the one that it needs. The bytes to read lie within the file.
  virtual void read(std::uint64_t /*offset*/, std::span<std::byte> /*bytes*/) {}
  virtual void write(std::uint64_t /*offset*/, std::span<const std::byte> /*bytes*/) {}

  template <class Action>
  bool attempt(Action action) noexcept;

  std::uint64_t size_;
  std::uint64_t position_ = 0;
  std::exception_ptr error_;
};

}  // namespace ferry::detail
