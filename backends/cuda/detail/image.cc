#include "ferry/backends/cuda/detail/image.h"

#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ferry/framework/error.h"

namespace ferry::cuda::detail {
namespace {

constexpr std::string_view kFatbinMagic = "\x50\xED\x55\xBA";
constexpr std::string_view kSpace = " \t\r\n";
constexpr auto kEnd = std::string_view::npos;

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t size;
};

struct FatbinEntry {
  std::uint32_t kind;
  std::uint32_t header_size;
  std::uint64_t size;
};

/// A record of a cubin's ".nv.info" section.
struct Attribute {
  static constexpr std::uint8_t kSizedFormat = 4;
  static constexpr std::uint8_t kParameter = 0x17;
  static constexpr std::uint8_t kParameterOfALongList = 0x45;

  std::uint8_t format;
  std::uint8_t kind;
  std::uint16_t size;
};

[[noreturn]] void throw_damaged() {
  throw Error(ErrorCode::kCompile, "the cubin or fatbin is truncated or damaged");
}

std::string_view part(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) throw_damaged();
  return bytes.substr(offset, size);
}

template <class T>
T record_at(std::string_view bytes, std::uint64_t offset) {
  T record;
  part(bytes, offset, sizeof record).copy(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

struct Section {
  std::string_view name;
  std::string_view bytes;
};

std::vector<Section> sections_of(std::string_view cubin) {
  const auto header = record_at<Elf64_Ehdr>(cubin, 0);
  part(cubin, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  const std::string_view table = part(cubin, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  const auto strings = record_at<Elf64_Shdr>(table, header.e_shstrndx * sizeof(Elf64_Shdr));
  const std::string_view names = part(cubin, strings.sh_offset, strings.sh_size);
  std::vector<Section> sections;
  for (std::size_t at = 0; at < table.size(); at += sizeof(Elf64_Shdr)) {
    const auto section = record_at<Elf64_Shdr>(table, at);
    if (section.sh_name > names.size()) throw_damaged();
    const std::string_view name = names.substr(section.sh_name);
    // Sections for shared and uninitialised memory have a size but no bytes.
    const bool stored = section.sh_type <= SHT_RELA || name.starts_with(".nv.info");
    sections.push_back({name.substr(0, name.find('\0')),
                        stored ? part(cubin, section.sh_offset, section.sh_size) : ""});
  }
  return sections;
}

std::vector<std::string_view> entries_of(std::string_view fatbin) {
  const auto header = record_at<FatbinHeader>(fatbin, 0);
  std::vector<std::string_view> entries;
  for (std::string_view rest = part(fatbin, header.header_size, header.size); !rest.empty();) {
    const auto entry = record_at<FatbinEntry>(rest, 0);
    if (entry.header_size < sizeof entry) throw_damaged();
    entries.push_back(part(rest, entry.header_size, entry.size));
    rest.remove_prefix(entry.header_size + entry.size);
  }
  return entries;
}

std::optional<std::size_t> count_in_cubin(std::string_view cubin, const std::string& symbol) {
  for (const Section& section : sections_of(cubin)) {
    if (section.name != ".nv.info." + symbol) continue;
    std::size_t count = 0;
    for (std::size_t at = 0; at < section.bytes.size();) {
      const auto attribute = record_at<Attribute>(section.bytes, at);
      count += attribute.kind == Attribute::kParameter ||
               attribute.kind == Attribute::kParameterOfALongList;
      at += sizeof attribute + (attribute.format == Attribute::kSizedFormat ? attribute.size : 0);
    }
    return count;
  }
  return std::nullopt;
}

std::optional<std::size_t> count_in_ptx(std::string_view ptx, const std::string& symbol) {
  const std::size_t begin = ptx.find(".entry " + symbol + "(");
  if (begin == kEnd) return std::nullopt;
  const std::string_view list = ptx.substr(begin, ptx.find(')', begin) - begin);
  if (list.find('/') != kEnd) return std::nullopt;  // A comment could hold anything.
  return list.find(".param") == kEnd ? 0 : 1 + std::ranges::count(list, ',');
}

void add_symbols(std::string_view image, std::set<std::string>& symbols) {
  constexpr std::string_view kCode = ".text.";
  constexpr std::string_view kEntry = ".entry";
  if (kind_of(image) == ImageKind::kCubin) {
    for (const Section& section : sections_of(image)) {
      if (section.name.starts_with(kCode)) symbols.emplace(section.name.substr(kCode.size()));
    }
  } else if (kind_of(image) == ImageKind::kPtx) {
    for (std::size_t at = image.find(kEntry); at != kEnd; at = image.find(kEntry, at)) {
      at = image.find_first_not_of(kSpace, at + kEntry.size());
      if (at != kEnd) symbols.emplace(image.substr(at, image.find_first_of("({ \t\r\n", at) - at));
    }
  }
}

std::string_view after_comments(std::string_view text) {
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
    const std::string_view closer = text.starts_with("//") ? "\n" : "*/";
    if (!text.starts_with("//") && !text.starts_with("/*")) return text;
    const std::size_t end = text.find(closer, 2);
    if (end == kEnd) return {};
    text.remove_prefix(end + closer.size());
  }
}

}  // namespace

ImageKind kind_of(std::string_view image) {
  if (image.starts_with(ELFMAG)) return ImageKind::kCubin;
  if (image.starts_with(kFatbinMagic)) return ImageKind::kFatbin;
  return after_comments(image).starts_with(".version") ? ImageKind::kPtx : ImageKind::kSource;
}

void check_bounds(std::string_view image) {
  if (kind_of(image) == ImageKind::kCubin) sections_of(image);
  if (kind_of(image) == ImageKind::kFatbin) entries_of(image);
}

std::optional<std::size_t> parameter_count(std::string_view image, const std::string& symbol) {
  try {
    if (kind_of(image) == ImageKind::kCubin) return count_in_cubin(image, symbol);
    if (kind_of(image) == ImageKind::kPtx) return count_in_ptx(image, symbol);
    for (const std::string_view entry : entries_of(image)) {
      if (kind_of(entry) == ImageKind::kFatbin) continue;
      if (const auto count = parameter_count(entry, symbol)) return count;
    }
  } catch (const Error&) {  // Ignored: the driver has accepted the image, and will be asked.
  }
  return std::nullopt;
}

std::set<std::string> function_symbols(std::string_view image) {
  std::set<std::string> symbols;
  for (const std::string_view part :
       kind_of(image) == ImageKind::kFatbin ? entries_of(image) : std::vector{image}) {
    try {
      add_symbols(part, symbols);
    } catch (const Error&) {  // Ignored: a compressed part can start as a cubin does.
    }
  }
  return symbols;
}

}  // namespace ferry::cuda::detail
