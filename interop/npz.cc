#include <fcntl.h>

#include <algorithm>
#include <set>

#include "ferry/backends/native/host.h"
#include "ferry/interop/detail/file_error.h"
#include "ferry/interop/detail/file_kind.h"
#include "ferry/interop/detail/npy_format.h"
#include "ferry/interop/detail/pieces.h"
#include "ferry/interop/detail/zip_member.h"
#include "ferry/interop/detail/zip_names.h"
#include "ferry/interop/detail/zip_writer.h"
#include "ferry/interop/files.h"
#include "ferry/interop/npy_parts.h"

namespace ferry {
namespace {

using detail::bad_file;
using detail::FileKind;
using detail::ZipEntry;

constexpr std::string_view kExtension = ".npy";
// Where macOS puts each member's attributes, under a name that also ends in .npy.
constexpr std::string_view kAttributes = "__MACOSX/";

std::string in_quotes(const std::string& name) { return "'" + name + "'"; }

bool is_array(const ZipEntry& entry) {
  return entry.name.ends_with(kExtension) && !entry.name.starts_with(kAttributes);
}

std::vector<ZipEntry> arrays_in(const detail::InputFile& file) {
  if (const FileKind kind = kind_of(file); kind != FileKind::kZip) refuse_kind(kind, "a .npz file");
  std::vector<ZipEntry> entries = read_zip_directory(file);
  if (!entries.empty() && std::ranges::none_of(entries, is_array)) {
    const auto is_pickle = [](const ZipEntry& entry) { return entry.name.ends_with("/data.pkl"); };
    if (std::ranges::any_of(entries, is_pickle)) refuse_kind(FileKind::kPyTorch, "a .npz file");
    bad_file("it is a zip archive with no .npy file in it; its first member is " +
             in_quotes(entries.front().name));
  }
  std::erase_if(entries, std::not_fn(is_array));
  return entries;
}

/// Checks all that the archive's directory can show, so that a bad file is refused before anything
/// is unpacked.
void check(const std::vector<ZipEntry>& arrays, std::uint64_t limit) {
  std::set<std::string_view> names;
  std::uint64_t total = 0;
  for (const ZipEntry& entry : arrays) {
    if (!names.insert(entry.name).second) bad_file(in_quotes(entry.name) + " is a duplicate");
    detail::within(in_quotes(entry.name), [&] { require_unpackable(entry); });
    if (entry.is_compressed() && __builtin_add_overflow(total, entry.size, &total))
      total = UINT64_MAX;
  }
  if (total > limit) {
    bad_file("it would unpack to " + std::to_string(total) + " bytes, over the limit of " +
             std::to_string(limit) + "; raise max_unpacked_bytes if you trust the file");
  }
}

AnyTensor read_array(detail::InputFile& file, const ZipEntry& entry, const std::string& name) {
  detail::ZipMember member(file, entry);
  const detail::NpyLayout layout =
      detail::read_npy_header([&](std::size_t count, const char* what) {
        std::string text(count, '\0');
        member.read(std::as_writable_bytes(std::span(text)), what);
        return text;
      });
  AnyTensor stored(layout.dtype, layout.shape, name);
  member.require(stored.size_bytes(), "the data");
  if (entry.is_compressed() || file.copies()) {
    const auto out = stored.write_only(host());
    member.read(out.span(), "the data");
  } else {
    stored = file.tensor(entry.offset + layout.start, layout.dtype, layout.shape, name);
  }
  member.finish();
  return converted(layout, stored);
}

void require_savable(const std::string& name) {
  if (!detail::is_utf8(name)) bad_file("a name is not UTF-8");
  if (name.find('\0') != std::string::npos) bad_file("a name has a null character");
  if (name.size() + kExtension.size() > detail::ZipWriter::kLongestName)
    bad_file("a name is longer than 65,531 bytes");
  if (name.starts_with(kAttributes)) bad_file("a name cannot start with __MACOSX/");
}

}  // namespace

std::map<std::string, AnyTensor> load_npz(const std::filesystem::path& path,
                                          const LoadOptions& options) {
  return detail::naming("load", path, [&] {
    detail::InputFile file(path, options.copy);
    const std::vector<ZipEntry> arrays = arrays_in(file);
    check(arrays, options.max_unpacked_bytes);
    std::map<std::string, AnyTensor> tensors;
    for (const ZipEntry& entry : arrays) {
      const std::string name = entry.name.substr(0, entry.name.size() - kExtension.size());
      tensors[name] =
          detail::within(in_quotes(entry.name), [&] { return read_array(file, entry, name); });
    }
    return tensors;
  });
}

void save_npz(const std::filesystem::path& path, const std::map<std::string, AnyView>& views,
              Compression compression) {
  detail::naming("save", path, [&] {
    // A bad name or type is found before the first of many gigabytes is written.
    std::vector<std::string> headers;
    for (const auto& item : views) {
      require_savable(item.first);
      headers.push_back(detail::within(in_quotes(item.first), [&] {
        return detail::npy_header(item.second.dtype(), item.second.shape());
      }));
    }
    detail::Replacement replacement(path, {});
    const detail::Descriptor file(replacement.path(), O_RDWR, path);
    detail::ZipWriter archive(file, compression == Compression::kDeflate);
    auto header = headers.begin();
    for (const auto& [name, view] : views) {
      archive.begin(name + std::string(kExtension), header->size() + view.size_bytes());
      archive.append(std::as_bytes(std::span(*header++)));
      detail::for_each_piece(view,
                             [&](std::span<const std::byte> bytes) { archive.append(bytes); });
      archive.end();
    }
    archive.finish();
    file.wait_for_disk();
    replacement.commit();
  });
}

}  // namespace ferry
