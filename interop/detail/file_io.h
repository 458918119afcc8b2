// What the file formats share: mapping, atomic saving, and errors that name the file.
#pragma once

#include <bit>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "ferry/framework/error.h"
#include "ferry/interop/npy_parts.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::detail {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::size_t kMostAxes = 64;

[[noreturn]] inline void bad_file(const std::string& cause) { throw Error(ErrorCode::kIo, cause); }

/// A private, writable view of a file's bytes.
struct FileBytes {
  explicit FileBytes(const std::filesystem::path& path);

  /// Throws unless the bytes are there.
  std::string_view part(std::uint64_t offset, std::uint64_t size, const char* what) const;
  /// A little-endian number.
  std::uint64_t number(std::uint64_t offset, std::size_t size) const;
  AnyTensor tensor(std::uint64_t offset, DType dtype, const Shape& shape,
                   const std::string& name) const;

  std::shared_ptr<const void> owner;
  std::string_view bytes;
  /// The whole mapping, so that the file's tensors share their pins. Empty if it is not mapped.
  std::span<const std::byte> pinnable;
};

/// Runs `action`, and makes any `Error` from it name the file. A bad shape is the file's fault.
template <class Action>
auto naming(const char* verb, const std::filesystem::path& path, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.code() == ErrorCode::kInvalidShape ? ErrorCode::kIo : error.code(),
                std::string("cannot ") + verb + ' ' + path.string() + ": " + error.what());
  }
}

}  // namespace ferry::detail
