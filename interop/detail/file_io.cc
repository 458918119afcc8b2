#include "ferry/interop/detail/file_io.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <system_error>

#include "ferry/ferry.h"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void throw_errno() { bad_file(std::generic_category().message(errno)); }

struct Descriptor {
  Descriptor(const fs::path& path, int flags)
      : number(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (number < 0) throw_errno();
  }
  ~Descriptor() { close(number); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  std::string read_all() const {
    std::string all;
    for (std::array<char, 1 << 16> piece;;) {
      const ssize_t count = ::read(number, piece.data(), piece.size());
      if (count == 0) return all;
      if (count < 0 && errno != EINTR) throw_errno();
      if (count > 0) all.append(piece.data(), count);
    }
  }

  void write_all(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(number, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) throw_errno();
      if (count > 0) bytes = bytes.subspan(count);
    }
  }

  const int number;
};

/// A view that is not dense is packed in pieces, so that saving it takes little memory.
void write_elements(const Descriptor& file, const AnyView& view) {
  constexpr std::size_t kLargestPiece = std::size_t{4} << 20;
  if (view.size() == 0) return;
  if (view.is_dense()) {
    const auto in = view.read(host());
    return file.write_all(in.span());
  }
  if (view.size_bytes() <= kLargestPiece) {
    const AnyTensor piece(view.dtype(), view.shape());
    piece.copy_from(host(), view);
    return write_elements(file, piece);
  }
  // Cutting the first axis that has several indices keeps the elements in order.
  std::vector<Interval> box;
  while (view.shape()[box.size()] == 1) box.emplace_back(0, 1);
  const std::int64_t extent = view.shape()[box.size()];
  const auto step = std::max<std::int64_t>(kLargestPiece / (view.size_bytes() / extent), 1);
  box.emplace_back(0, 0);
  for (std::int64_t begin = 0; begin < extent; begin += step) {
    box.back() = {begin, std::min(begin + step, extent)};
    write_elements(file, view.block(box));
  }
}

}  // namespace

FileBytes::FileBytes(const fs::path& path) {
  const Descriptor file(path, O_RDONLY);
  struct stat status{};
  if (fstat(file.number, &status) != 0) throw_errno();
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) bad_file("it is not a file");
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.number, 0);
  if (start != MAP_FAILED) {
    owner = {start, [size](void* mapping) { munmap(mapping, size); }};
    bytes = {static_cast<const char*>(start), size};
    pinnable = std::as_bytes(std::span(bytes));
    return;
  }
  // What there is no address space for could not be read into memory either.
  if (errno == ENOMEM) throw_errno();
  const auto text = std::make_shared<std::string>(file.read_all());
  owner = text;
  bytes = *text;
}

std::string_view FileBytes::part(std::uint64_t offset, std::uint64_t size, const char* what) const {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    bad_file("it is truncated: " + std::string(what) + " needs " + std::to_string(size) +
             " bytes from offset " + std::to_string(offset) + ", and the file has " +
             std::to_string(bytes.size()));
  }
  return bytes.substr(offset, size);
}

std::uint64_t FileBytes::number(std::uint64_t offset, std::size_t size) const {
  std::uint64_t value = 0;
  part(offset, size, "the header's length").copy(reinterpret_cast<char*>(&value), size);
  return value;
}

AnyTensor FileBytes::tensor(std::uint64_t offset, DType dtype, const Shape& shape,
                            const std::string& name) const {
  const std::size_t size = AnyTensor(dtype, shape).size_bytes();
  return wrap_memory(host(), {std::to_address(part(offset, size, "the data").begin()), dtype, shape,
                              false, owner, name, pinnable});
}

Replacement::Replacement(const fs::path& target, std::string_view header,
                         std::span<const AnyView> views) {
  std::error_code error;
  target_ = fs::weakly_canonical(fs::absolute(target, error), error);  // A link stays a link.
  if (error) bad_file(error.message());
  struct stat old{};
  if (stat(target_.c_str(), &old) == 0) {
    if (!S_ISREG(old.st_mode)) bad_file("it is not a file");
    permissions_ = old.st_mode & 0777;
  }
  path_ = target_.parent_path() / (".ferry-" + std::to_string(std::random_device()()));
  const Descriptor file(path_, O_WRONLY | O_CREAT | O_EXCL);
  try {
    // Nobody else may read more than of the old file, but the owner must be able to open it again.
    if (permissions_ && fchmod(file.number, *permissions_ | S_IWUSR) != 0) throw_errno();
    file.write_all(std::as_bytes(std::span(header)));
    for (const AnyView& view : views) write_elements(file, view);
    if (fsync(file.number) != 0) throw_errno();
  } catch (...) {
    unlink(path_.c_str());
    throw;
  }
}

Replacement::~Replacement() {
  if (!path_.empty()) unlink(path_.c_str());
}

void Replacement::commit() {
  if (permissions_ && chmod(path_.c_str(), *permissions_) != 0) throw_errno();
  if (rename(path_.c_str(), target_.c_str()) != 0) throw_errno();
  path_.clear();
}

void write_at(const fs::path& path, std::uint64_t offset, const AnyView& view) {
  const Descriptor file(path, O_WRONLY);
  if (lseek(file.number, static_cast<off_t>(offset), SEEK_SET) < 0) throw_errno();
  write_elements(file, view);
}

void wait_for_disk(const fs::path& path) {
  if (fsync(Descriptor(path, O_WRONLY).number) != 0) throw_errno();
}

}  // namespace ferry::detail
