#include "ferry/interop/detail/zip_directory.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <cstring>

#include "ferry/interop/detail/file_error.h"
#include "ferry/interop/detail/zip_names.h"
#include "ferry/interop/detail/zip_stream.h"

namespace ferry::detail {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryRecord = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::size_t kLocalHeaderSize = 30;
constexpr std::size_t kRecordSize = 46;
constexpr std::size_t kEndSize = 22;

[[noreturn]] void bad_directory() { bad_file("the archive's directory is damaged"); }

/// minizip reads a byte at a time, so this keeps a block.
class BufferedStream : public ZipStream {
 public:
  explicit BufferedStream(const InputFile& file) : ZipStream(file.size()), file_(file) {}

 private:
  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    constexpr std::uint64_t kBlock = 4096;
    if (offset < start_ || offset + bytes.size() > start_ + block_.size()) {
      const std::uint64_t count = std::max(bytes.size(), std::min(kBlock, file_.size() - offset));
      block_ = file_.part(offset, count, "the directory");
      start_ = offset;
    }
    std::memcpy(bytes.data(), block_.data() + (offset - start_), bytes.size());
  }

  const InputFile& file_;
  std::uint64_t start_ = 0;
  std::string block_;
};

/// The body of the zip64 field among a record's extra fields, or nothing.
std::string_view zip64_field(std::string_view extra) {
  while (extra.size() >= 4) {
    const std::string_view body = extra.substr(4, number_in(extra.substr(2, 2)));
    if (number_in(extra.substr(0, 2)) == 1) return body;
    extra.remove_prefix(4 + body.size());
  }
  return {};
}

/// Fills in the sizes, and the offset of the local header. minizip 1.1, which Debian 12 has,
/// ignores the zip64 field on 64-bit systems, and no version tells where a member is without
/// opening it.
void read_extent(std::string_view record, std::string_view extra, ZipEntry& entry) {
  std::string_view wide = zip64_field(extra);
  const auto field = [&](std::size_t at) {
    const std::uint64_t narrow = number_in(record.substr(at, 4));
    if (narrow != UINT32_MAX || wide.size() < 8) return narrow;
    const std::uint64_t value = number_in(wide.substr(0, 8));
    wide.remove_prefix(8);
    return value;
  };
  // In the order of the zip64 field.
  entry.size = field(24);
  entry.packed_size = field(20);
  entry.offset = field(42);
}

/// It goes from record to record, since the count of members is wrong above 65,535 in archives that
/// do not use zip64 for it.
std::vector<ZipEntry> read_records(const InputFile& file) {
  BufferedStream stream(file);
  zlib_filefunc64_def functions = stream.functions();
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64("", &functions), unzClose);
  stream.check();
  if (!archive) bad_file("the archive is truncated or damaged: it has no directory at its end");

  std::vector<ZipEntry> entries;
  for (std::uint64_t at = unzGetOffset64(archive.get());;) {
    const std::string signature = file.part(at, 4, "the directory");
    if (!entries.empty() && (signature == kEnd || signature == kEnd64)) return entries;
    unz_file_info64 info{};
    const bool is_read =
        signature == kDirectoryRecord && unzSetOffset64(archive.get(), at) == UNZ_OK &&
        unzGetCurrentFileInfo64(archive.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK;
    stream.check();
    if (!is_read) bad_directory();
    const std::string record =
        file.part(at, kRecordSize + info.size_filename + info.size_file_extra, "the directory");
    ZipEntry& entry =
        entries.emplace_back(ZipEntry{decoded_name(record.substr(kRecordSize, info.size_filename)),
                                      static_cast<unsigned>(info.compression_method),
                                      (info.flag & 1) != 0, static_cast<std::uint32_t>(info.crc)});
    read_extent(record, std::string_view(record).substr(kRecordSize + info.size_filename), entry);
    at += record.size() + info.size_file_comment;
  }
}

}  // namespace

std::vector<ZipEntry> read_zip_directory(const InputFile& file) {
  // minizip cannot open an archive with no members.
  if (file.size() == kEndSize && file.part(0, 4, "the directory") == kEnd) return {};
  std::vector<ZipEntry> entries = read_records(file);
  std::ranges::sort(entries, {}, &ZipEntry::offset);
  std::uint64_t end = 0;
  for (ZipEntry& entry : entries) {
    within("'" + entry.name + "'", [&] {
      if (entry.offset < end) bad_file("it overlaps another member");
      const std::string header = file.part(entry.offset, kLocalHeaderSize, "its header");
      const std::string name =
          file.part(entry.offset + header.size(), number_in(header.substr(26, 2)), "its name");
      if (!header.starts_with(kLocalHeader) || decoded_name(name) != entry.name)
        bad_file("it is not where the directory says");
      entry.offset += header.size() + name.size() + number_in(header.substr(28, 2));
      file.require(entry.offset, entry.packed_size, "its data");
      end = entry.offset + entry.packed_size;
    });
  }
  return entries;
}

}  // namespace ferry::detail
