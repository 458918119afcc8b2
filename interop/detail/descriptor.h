// An open file, whose system calls are repeated until they are done, or throw `FileError`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace ferry::detail {

class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags) : Descriptor(path, flags, path) {}
  /// Opens `path`, but names `reported` in errors. It is for a temporary file that stands in for
  /// the user's.
  Descriptor(const std::filesystem::path& path, int flags, std::filesystem::path reported);
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number() const noexcept { return number_; }
  [[noreturn]] void fail(int error) const;

  /// For a pipe, or another file whose size is not known.
  std::string read_to_end() const;
  void read_at(std::uint64_t offset, std::span<std::byte> bytes) const;
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void wait_for_disk() const;

 private:
  std::filesystem::path reported_;
  int number_;
};

}  // namespace ferry::detail
