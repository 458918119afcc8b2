// Atomic saving, which npy_parts.h declares.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "ferry/interop/detail/descriptor.h"
#include "ferry/interop/detail/file_error.h"
#include "ferry/interop/detail/pieces.h"
#include "ferry/interop/npy_parts.h"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

/// Where opening `path` would lead, also if the last link's target does not exist yet.
fs::path behind_links(const fs::path& path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  if (path.empty()) throw FileError(ENOENT, path);
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  if (error) throw FileError(error.value(), path);
  for (int links = 0; links <= kMostLinks; ++links) {
    const fs::path next = fs::read_symlink(target, error);
    if (error) return target;
    target = target.parent_path() / next;
  }
  throw FileError(ELOOP, path);
}

/// Returns the offset after the elements.
std::uint64_t write_elements(const Descriptor& file, std::uint64_t offset, const AnyView& view) {
  for_each_piece(view, [&](std::span<const std::byte> bytes) {
    file.write_at(offset, bytes);
    offset += bytes.size();
  });
  return offset;
}

}  // namespace

Replacement::Replacement(const fs::path& target, std::string_view header,
                         std::span<const AnyView> views)
    : named_(target), target_(behind_links(target)) {
  struct stat old{};
  if (stat(target_.c_str(), &old) == 0) {
    if (S_ISDIR(old.st_mode)) throw FileError(EISDIR, target, "it is not a file but a folder");
    if (!S_ISREG(old.st_mode)) bad_file("it is not a file");
    permissions_ = old.st_mode & 0777;
  } else if (const int error = errno; error != ENOENT) {
    throw FileError(error, target);
  }
  path_ = target_.parent_path() / (".ferry-" + std::to_string(std::random_device()()));
  const Descriptor file(path_, O_WRONLY | O_CREAT | O_EXCL, target);
  try {
    // Take the old file's permissions at once, so that the new data is never readable by more users
    // than the old. Until `commit`, the owner also needs to be able to open the file again.
    if (permissions_ && fchmod(file.number(), *permissions_ | S_IRUSR | S_IWUSR) != 0)
      file.fail(errno);
    file.write_at(0, std::as_bytes(std::span(header)));
    std::uint64_t offset = header.size();
    for (const AnyView& view : views) offset = write_elements(file, offset, view);
    if (offset != 0) file.wait_for_disk();
  } catch (...) {
    unlink(path_.c_str());
    throw;
  }
}

Replacement::~Replacement() {
  if (!path_.empty()) unlink(path_.c_str());
}

void Replacement::commit() {
  if ((permissions_ && chmod(path_.c_str(), *permissions_) != 0) ||
      rename(path_.c_str(), target_.c_str()) != 0) {
    const int error = errno;
    throw FileError(error, named_);
  }
  path_.clear();
}

void write_at(const fs::path& path, std::uint64_t offset, const AnyView& view) {
  write_elements(Descriptor(path, O_WRONLY), offset, view);
}

void wait_for_disk(const fs::path& path) { Descriptor(path, O_WRONLY).wait_for_disk(); }

}  // namespace ferry::detail
