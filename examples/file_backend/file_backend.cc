// A backend whose memory is a file, so that tensors can be parked on disk:
//
//   x.prefetch(ferry::open("file:0"));
//   x.drop(ferry::host());
//
// FERRY_FILE_DIRS lists a folder for each device, separated by colons. The default is /var/tmp.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <system_error>

#include "ferry/backends/native/cpu.h"
#include "ferry/framework/host_stream.h"
#include "ferry/framework/plugin.h"

namespace {

using ferry::Error;
using ferry::ErrorCode;
using ferry::Region;
using ferry::SyncResult;
using ferry::native::FlatBox;

[[noreturn]] void fail(ErrorCode code, const std::string& what, int number) {
  throw Error(code, what + ": " + std::generic_category().message(number));
}

/// A temporary file that is unlinked at once, so nothing is left behind however the process ends.
class File {
 public:
  explicit File(const std::string& folder) {
    std::string path = folder + "/ferry-XXXXXX";
    descriptor_ = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor_ < 0) {
      // EMFILE and ENOSPC become `kOutOfMemory`, because freeing other memory on this device helps.
      const int number = errno;
      fail(number == EMFILE || number == ENOSPC ? ErrorCode::kOutOfMemory : ErrorCode::kIo,
           "cannot make a file in " + folder, number);
    }
    unlink(path.c_str());
  }
  ~File() { close(descriptor_); }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  /// Takes the disk space at once, so that a full disk shows before any data depends on the file.
  void reserve(std::size_t bytes) const {
    const int number = bytes == 0 ? 0 : posix_fallocate(descriptor_, 0, static_cast<off_t>(bytes));
    if (number != 0) fail(ErrorCode::kOutOfMemory, "posix_fallocate", number);
  }

  /// `call` is pread or pwrite, which may each do only part of the job.
  template <class Call>
  void transfer(Call call, std::byte* host, std::size_t offset, std::size_t size) const {
    for (std::size_t done = 0; done < size;) {
      const ssize_t count = call(descriptor_, host + done, size - done, offset + done);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) fail(ErrorCode::kIo, "cannot copy a tensor's file", count == 0 ? EIO : errno);
      done += count;
    }
  }

 private:
  int descriptor_;
};

/// The memory type: a handle whose last copy frees the memory.
struct Memory {
  std::shared_ptr<File> file;
  std::size_t size;
};

/// Copies are host code, so the ready-made stream can run them. If one throws, the stream fails.
template <class Copy>
SyncResult enqueue(ferry::IStream& stream, std::span<const Region> regions, Copy copy) {
  static_cast<ferry::HostStream&>(stream).enqueue(
      [copy, pieces = std::vector(regions.begin(), regions.end())] {
        for (const Region& piece : pieces) copy(piece);
      });
  return SyncResult::kEnqueued;
}

ferry::Hardware describe(int id, const std::string& folder) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  if (error) fail(ErrorCode::kNoDevice, folder, error.value());
  return {"file", id, "Files in " + folder, ferry::HardwareType::kStorage, 0, space.capacity};
}

class FileDevice : public ferry::IDevice {
 public:
  FileDevice(int id, const std::string& folder)
      : folder_(folder), hardware_(describe(id, folder)) {}

  ferry::Hardware hardware() const override { return hardware_; }

  boost::any alloc_memory(std::size_t bytes) override {
    if (bytes > hardware_.memory_bytes) fail(ErrorCode::kOutOfMemory, folder_, ENOSPC);
    Memory memory{std::make_shared<File>(folder_), bytes};
    memory.file->reserve(bytes);
    return memory;
  }

  std::unique_ptr<ferry::IStream> create_stream() override {
    return std::make_unique<ferry::HostStream>();
  }

  // This backend copies only to and from the host. Ferry reaches every other device through the
  // host.
  SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                     std::span<const Region> regions, ferry::IStream& stream) override {
    if (!ferry::native::is_host(other)) return SyncResult::kNoRoute;
    const auto& from = boost::any_cast<const FlatBox&>(source);
    const auto& to = boost::any_cast<const Memory&>(target);
    ferry::check_regions(regions, from.size(), to.size);
    return enqueue(
        stream, regions, [host = from.data(), file = to.file.get()](const Region& piece) {
          file->transfer(pwrite, host + piece.source_offset, piece.target_offset, piece.size);
        });
  }

  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, ferry::IStream& stream) override {
    if (!ferry::native::is_host(other)) return SyncResult::kNoRoute;
    const auto& from = boost::any_cast<const Memory&>(source);
    const auto& to = boost::any_cast<const FlatBox&>(target);
    ferry::check_regions(regions, from.size, to.size());
    return enqueue(
        stream, regions, [host = to.data(), file = from.file.get()](const Region& piece) {
          file->transfer(pread, host + piece.target_offset, piece.source_offset, piece.size);
        });
  }

 private:
  std::string folder_;
  ferry::Hardware hardware_;
};

class FileFramework : public ferry::IFramework {
 public:
  FileFramework() {
    const char* chosen = std::getenv("FERRY_FILE_DIRS");
    std::istringstream list(chosen && *chosen ? chosen : "/var/tmp");
    for (std::string folder; std::getline(list, folder, ':');) folders_.push_back(folder);
  }

  std::string name() const override { return "file"; }

  std::vector<ferry::Hardware> hardware() override {
    std::vector<ferry::Hardware> all(folders_.size());
    for (int id = 0; id < std::ssize(all); ++id) all[id] = describe(id, folders_[id]);
    return all;
  }

  std::shared_ptr<ferry::IDevice> open(int id) override {
    if (id >= std::ssize(folders_)) {
      throw Error(ErrorCode::kNoDevice, "FERRY_FILE_DIRS has no folder for it");
    }
    return std::make_shared<FileDevice>(id, folders_[id]);
  }

 private:
  std::vector<std::string> folders_;
};

}  // namespace

FERRY_PLUGIN(FileFramework)
