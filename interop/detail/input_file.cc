#include "ferry/interop/detail/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "ferry/interop/detail/file_error.h"
#include "ferry/tensor/external.h"

namespace ferry::detail {
namespace {

// Reading this much is no slower than mapping it, and a process has only so many mappings.
constexpr std::uint64_t kSmallFile = std::uint64_t{64} << 10;
constexpr std::uint64_t kLargeFile = std::uint64_t{64} << 20;

std::atomic<std::size_t> mappings{0};

/// Files get half of the process's mappings, since threads, libraries and `malloc` fail without
/// any. Large files, which may not fit in memory, get another quarter.
std::size_t most_mappings(std::uint64_t file_size) {
  // A static with an initialiser would hang a child that is forked while another thread runs it.
  static constinit std::atomic<std::size_t> known{0};
  std::size_t limit = known;
  if (limit == 0) {
    constexpr std::size_t kLinuxDefault = 65530;
    if (!(std::ifstream("/proc/sys/vm/max_map_count") >> limit)) limit = kLinuxDefault;
    known = limit;
  }
  return limit / 4 * (file_size < kLargeFile ? 2 : 3);
}

/// Null if the file cannot have a mapping.
std::shared_ptr<const std::byte> map(const Descriptor& file, std::size_t size) {
  if (mappings >= most_mappings(size)) return nullptr;
  void* const start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.number(), 0);
  if (start == MAP_FAILED) return nullptr;
  ++mappings;
  return {static_cast<std::byte*>(start), [size](std::byte* mapping) {
            munmap(mapping, size);
            --mappings;
          }};
}

std::shared_ptr<const std::byte> read_whole(const Descriptor& file, std::size_t size) {
  // The formats align data to at most 64 bytes from the file's start.
  constexpr std::size_t kAlignment = 64;
  std::size_t room = size + kAlignment;
  void* start = std::malloc(room);
  if (!start) file.fail(ENOMEM);
  const std::shared_ptr<void> memory(start, std::free);
  auto* const bytes = static_cast<std::byte*>(std::align(kAlignment, size, start, room));
  file.read_at(0, {bytes, size});
  return {memory, bytes};
}

}  // namespace

InputFile::InputFile(const std::filesystem::path& path, bool copy)
    : file_(path, O_RDONLY), copies_(copy) {
  struct stat status{};
  if (fstat(file_.number(), &status) != 0) file_.fail(errno);
  if (S_ISDIR(status.st_mode)) throw FileError(EISDIR, path, "it is not a file but a folder");
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) bad_file("it is not a file");
  size_ = status.st_size;
  // Some file systems give no size for what they make up as it is read.
  if (S_ISFIFO(status.st_mode) || size_ == 0) {
    const auto text = std::make_shared<std::string>(file_.read_to_end());
    contents_ = {text, reinterpret_cast<const std::byte*>(text->data())};
    size_ = text->size();
  } else if (size_ <= kSmallFile) {
    contents_ = read_whole(file_, size_);
  }
  is_in_memory_ = contents_ != nullptr;
}

void InputFile::require(std::uint64_t offset, std::uint64_t size, const char* what) const {
  if (offset > size_ || size > size_ - offset) {
    bad_file("it is truncated: " + std::string(what) + " needs " + std::to_string(size) +
             " bytes from offset " + std::to_string(offset) + ", and the file has " +
             std::to_string(size_));
  }
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> bytes, const char* what) const {
  require(offset, bytes.size(), what);
  if (!is_in_memory_) return file_.read_at(offset, bytes);
  std::copy_n(contents_.get() + offset, bytes.size(), bytes.data());
}

std::string InputFile::part(std::uint64_t offset, std::uint64_t size, const char* what) const {
  require(offset, size, what);
  std::string text(size, '\0');
  read(offset, std::as_writable_bytes(std::span(text)), what);
  return text;
}

AnyTensor InputFile::tensor(std::uint64_t offset, DType dtype, const Shape& shape,
                            const std::string& name) {
  AnyTensor own(dtype, shape, name);
  require(offset, own.size_bytes(), "the data");
  if (own.size() == 0) return own;
  if (copies_) {
    const auto out = own.write_only(host());
    read(offset, out.span(), "the data");
    return own;
  }
  if (!contents_) contents_ = map(file_, size_);
  if (!contents_) contents_ = read_whole(file_, size_);
  External memory{contents_.get() + offset, dtype, shape, false, contents_, name};
  // Declaring the whole file pinnable lets all of its tensors share the same pinned pages.
  if (size_ > kSmallFile) memory.pinnable = {contents_.get(), size_};
  return wrap_memory(host(), std::move(memory));
}

}  // namespace ferry::detail
