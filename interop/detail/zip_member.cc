#include "ferry/interop/detail/zip_member.h"

#include <algorithm>

#include "ferry/interop/detail/file_error.h"

namespace ferry::detail {
namespace {

// Small enough that the checksum finds the bytes still in the cache.
constexpr std::uint64_t kBlock = std::uint64_t{256} << 10;
// Deflate's longest match is 258 bytes, and takes at least two bits.
constexpr std::uint64_t kBestRatio = 1032;

std::string name_of_method(unsigned method) {
  switch (method) {
    case 9:
      return "Deflate64";
    case 12:
      return "bzip2";
    case 14:
      return "LZMA";
    case 93:
      return "Zstandard";
    default:
      return "method " + std::to_string(method);
  }
}

}  // namespace

void require_unpackable(const ZipEntry& entry) {
  if (entry.is_encrypted) bad_file("it is encrypted");
  if (entry.is_compressed() && entry.method != Z_DEFLATED)
    bad_file("it is compressed with " + name_of_method(entry.method) + ", not with deflate");
  if (entry.is_compressed() ? entry.size / kBestRatio > entry.packed_size
                            : entry.size != entry.packed_size) {
    bad_file("its stated size is false: " + std::to_string(entry.packed_size) +
             " bytes cannot unpack to " + std::to_string(entry.size));
  }
}

ZipMember::ZipMember(const InputFile& file, const ZipEntry& entry) : file_(file), entry_(entry) {
  if (!entry.is_compressed()) return;
  packed_.resize(std::min(kBlock, entry.packed_size));
  if (inflateInit2(&inflater_, -MAX_WBITS) != Z_OK)
    throw Error(ErrorCode::kOutOfMemory, "zlib has no memory to unpack it");
}

ZipMember::~ZipMember() {
  if (entry_.is_compressed()) inflateEnd(&inflater_);
}

void ZipMember::require(std::uint64_t count, const char* what) const {
  if (count > entry_.size - done_) {
    bad_file("it is truncated: " + std::string(what) + " needs " + std::to_string(count) +
             " bytes from offset " + std::to_string(done_) + ", and the member has " +
             std::to_string(entry_.size));
  }
}

void ZipMember::read(std::span<std::byte> bytes, const char* what) {
  require(bytes.size(), what);
  while (!bytes.empty()) {
    const std::span<std::byte> block = bytes.first(std::min(kBlock, bytes.size()));
    if (!entry_.is_compressed()) {
      file_.read(entry_.offset + done_, block, what);
    } else if (inflate_into(block) != block.size()) {
      bad_file("it unpacks to less than its stated size of " + std::to_string(entry_.size));
    }
    crc_ = crc32(crc_, reinterpret_cast<const Bytef*>(block.data()), block.size());
    done_ += block.size();
    bytes = bytes.subspan(block.size());
  }
}

void ZipMember::finish() {
  std::vector<std::byte> rest(std::min(kBlock, entry_.size - done_));
  while (done_ < entry_.size)
    read(std::span(rest).first(std::min(kBlock, entry_.size - done_)), "the data");
  if (std::byte more{}; entry_.is_compressed() && inflate_into({&more, 1}) != 0)
    bad_file("it unpacks to more than its stated size of " + std::to_string(entry_.size));
  if (crc_ != entry_.crc) bad_file("it is damaged: its CRC-32 checksum does not match");
}

std::size_t ZipMember::inflate_into(std::span<std::byte> bytes) {
  inflater_.next_out = reinterpret_cast<Bytef*>(bytes.data());
  inflater_.avail_out = bytes.size();
  for (int status = Z_OK; status != Z_STREAM_END && inflater_.avail_out != 0;) {
    if (inflater_.avail_in == 0) {
      const auto next =
          std::span(packed_).first(std::min(kBlock, entry_.packed_size - packed_done_));
      file_.read(entry_.offset + packed_done_, next, "the data");
      packed_done_ += next.size();
      inflater_.next_in = reinterpret_cast<Bytef*>(next.data());
      inflater_.avail_in = next.size();
    }
    status = inflate(&inflater_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR)
      throw Error(ErrorCode::kOutOfMemory, "zlib has no memory to unpack it");
    if (status != Z_OK && status != Z_STREAM_END) {
      bad_file(std::string("its compressed data is damaged: ") +
               (inflater_.msg ? inflater_.msg : "it ends too soon"));
    }
  }
  return bytes.size() - inflater_.avail_out;
}

}  // namespace ferry::detail
