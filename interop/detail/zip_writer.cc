#include "ferry/interop/detail/zip_writer.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "ferry/interop/detail/file_error.h"

namespace ferry::detail {
namespace {

// Deflate can make data slightly longer, so zip64 starts a little below 4 GiB.
constexpr std::uint64_t kNeedsZip64 = 0xFF000000;
constexpr uLong kZip64Version = 45;
constexpr uLong kMadeOnUnix = 3 << 8 | kZip64Version;
constexpr uLong kUtf8Names = 1 << 11;
// 1 January 1980, as in NumPy, so that the same arrays give the same file.
constexpr uLong kFirstDay = 0x21 << 16;

/// An extra field that moves what would start at `offset` to a multiple of 64, so that a mapped
/// array is aligned. Its identifier is the one that Android's tools use for this.
std::string padding_for(std::uint64_t offset) {
  constexpr char kAlignment = 64;
  std::string field{'\x35', '\xD9', 0, 0, kAlignment, 0};
  field.append(-(offset + field.size()) % kAlignment, '\0');
  field[2] = static_cast<char>(field.size() - 4);
  return field;
}

}  // namespace

ZipWriter::ZipWriter(const Descriptor& file, bool deflates)
    : ZipStream(0), file_(file), deflates_(deflates) {
  zlib_filefunc64_def table = functions();
  archive_ = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &table);
  require(archive_ ? ZIP_OK : ZIP_INTERNALERROR);
}

ZipWriter::~ZipWriter() {
  if (archive_) zipClose(archive_, nullptr);
}

void ZipWriter::begin(const std::string& name, std::uint64_t size) {
  constexpr std::size_t kLocalHeader = 30, kZip64Field = 20;
  const bool is_zip64 = size >= kNeedsZip64;
  const std::string extra =
      deflates_
          ? ""
          : padding_for(position() + kLocalHeader + name.size() + (is_zip64 ? kZip64Field : 0));
  zip_fileinfo info{};
  info.dosDate = kFirstDay;
  info.external_fa = uLong{S_IFREG | 0644} << 16;
  require(zipOpenNewFileInZip4_64(
      archive_, name.c_str(), &info, extra.data(), extra.size(), nullptr, 0, nullptr,
      deflates_ ? Z_DEFLATED : 0, deflates_ ? Z_DEFAULT_COMPRESSION : 0, /*raw=*/0, -MAX_WBITS,
      DEF_MEM_LEVEL, Z_DEFAULT_STRATEGY, nullptr, 0, kMadeOnUnix, kUtf8Names, is_zip64));
}

void ZipWriter::append(std::span<const std::byte> bytes) {
  // minizip counts in 32 bits, and a full disk should be noticed soon.
  constexpr std::size_t kBlock = std::size_t{1} << 20;
  for (std::size_t at = 0; at < bytes.size(); at += kBlock)
    require(zipWriteInFileInZip(archive_, &bytes[at], std::min(kBlock, bytes.size() - at)));
}

void ZipWriter::end() {
  require(zipCloseFileInZip(archive_));
  ++members_;
}

void ZipWriter::finish() {
  const std::uint64_t directory = position();
  require(zipClose(std::exchange(archive_, nullptr), nullptr));
  if (members_ >= UINT16_MAX) add_zip64_end(directory);
}

/// minizip 1.1 writes zip64's end records only beyond 4 GiB, but they also hold the count of
/// members once 16 bits cannot, and `unzip` refuses an archive whose count is wrong.
void ZipWriter::add_zip64_end(std::uint64_t directory) const {
  constexpr std::size_t kLocatorSize = 20, kEndSize = 22;
  const std::uint64_t end = position() - kEndSize;
  std::string tail(kLocatorSize + kEndSize, '\0');
  file_.read_at(end - kLocatorSize, std::as_writable_bytes(std::span(tail)));
  if (tail.starts_with("PK\6\7")) return;
  const auto field = [](std::uint64_t value, std::size_t size) {
    return std::string(reinterpret_cast<const char*>(&value), size);
  };
  const std::string fields = field(kMadeOnUnix, 2) + field(kZip64Version, 2) +
                             field(/*disks*/ 0, 8) + field(members_, 8) + field(members_, 8) +
                             field(end - directory, 8) + field(directory, 8);
  const std::string locator =
      "PK\6\7" + field(/*disk*/ 0, 4) + field(end, 8) + field(/*disks*/ 1, 4);
  const std::string records =
      "PK\6\6" + field(fields.size(), 8) + fields + locator + tail.substr(kLocatorSize);
  file_.write_at(end, std::as_bytes(std::span(records)));
}

void ZipWriter::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  file_.write_at(offset, bytes);
}

void ZipWriter::require(int status) const {
  check();
  if (status != ZIP_OK) bad_file("minizip failed with code " + std::to_string(status));
}

}  // namespace ferry::detail
