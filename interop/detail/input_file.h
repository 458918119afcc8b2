// A file that is being loaded, and the choice between mapping its tensors and reading them.
#pragma once

#include <bit>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "ferry/interop/detail/descriptor.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::detail {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::size_t kMostAxes = 64;

/// The little-endian number that `bytes`, at most 8 of them, spell.
inline std::uint64_t number_in(std::string_view bytes) {
  std::uint64_t value = 0;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

/// Everything but `tensor` reads with system calls, so a file that shrinks meanwhile is an error
/// and not a signal. Each `what` names the bytes in the message if the file is too short for them.
class InputFile {
 public:
  /// With `copy`, its tensors get memory of their own.
  explicit InputFile(const std::filesystem::path& path, bool copy = false);

  std::uint64_t size() const noexcept { return size_; }
  bool copies() const noexcept { return copies_; }

  void require(std::uint64_t offset, std::uint64_t size, const char* what) const;
  void read(std::uint64_t offset, std::span<std::byte> bytes, const char* what) const;
  std::string part(std::uint64_t offset, std::uint64_t size, const char* what) const;

  /// Writing to it never changes the file.
  AnyTensor tensor(std::uint64_t offset, DType dtype, const Shape& shape, const std::string& name);

 private:
  Descriptor file_;
  std::uint64_t size_ = 0;
  bool copies_;
  /// Whether it was read whole on opening, as a pipe or a small file is.
  bool is_in_memory_ = false;
  /// All of the file, mapped or read, once a tensor needs it. The file's tensors share it.
  std::shared_ptr<const std::byte> contents_;
};

}  // namespace ferry::detail
