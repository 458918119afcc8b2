#include "ferry/interop/detail/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "ferry/interop/detail/file_error.h"

namespace ferry::detail {

Descriptor::Descriptor(const std::filesystem::path& path, int flags, std::filesystem::path reported)
    : reported_(std::move(reported)), number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (number_ < 0) fail(errno);
}

Descriptor::~Descriptor() { close(number_); }

void Descriptor::fail(int error) const { throw FileError(error, reported_); }

std::string Descriptor::read_to_end() const {
  std::string all;
  for (std::array<char, 1 << 16> piece;;) {
    const ssize_t count = ::read(number_, piece.data(), piece.size());
    if (count == 0) return all;
    if (count < 0 && errno != EINTR) fail(errno);
    if (count > 0) all.append(piece.data(), count);
  }
}

void Descriptor::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pread(number_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) bad_file("it was shortened while it was being read");
    if (count < 0 && errno != EINTR) fail(errno);
    if (count > 0) done += count;
  }
}

void Descriptor::write_at(std::uint64_t offset, std::span<const std::byte> bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pwrite(number_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail(errno);
    if (count > 0) done += count;
  }
}

void Descriptor::wait_for_disk() const {
  if (fsync(number_) != 0) fail(errno);
}

}  // namespace ferry::detail
