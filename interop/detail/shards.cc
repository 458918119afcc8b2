#include "ferry/interop/detail/shards.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>

#include "ferry/interop/detail/file_error.h"
#include "ferry/interop/detail/file_kind.h"
#include "ferry/interop/detail/json_text.h"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

constexpr std::string_view kExtension = ".safetensors";
constexpr char kUsualFile[] = "model.safetensors";
constexpr char kUsualIndex[] = "model.safetensors.index.json";

/// Only the name is checked. A download cache makes every shard a link to somewhere else.
bool stays_in_folder(const std::string& name) {
  const fs::path path(name);
  return !name.empty() && name.find('\0') == std::string::npos && path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

/// Hidden files are left out, such as the "._" twin that macOS leaves beside each file.
Names names_in(const fs::path& folder) {
  Names names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (!name.starts_with('.')) names.insert(std::move(name));
  }
  if (error) throw FileError(error.value(), folder);
  return names;
}

Shards shards_in_named_index(const fs::path& folder, const std::string& name) {
  return within(name, [&] {
    std::error_code ignored;
    if (fs::is_fifo(folder / name, ignored)) bad_file("it is a pipe, not a file");
    return shards_in_index(InputFile(folder / name));
  });
}

/// A name such as "model-00002-of-00003.safetensors".
struct Numbered {
  static std::optional<Numbered> parse(const std::string& name) {
    const std::size_t of = name.rfind("-of-");
    if (of == std::string::npos || of == 0) return std::nullopt;
    const std::size_t start = name.find_last_not_of("0123456789", of - 1) + 1;
    Numbered parts{name.substr(0, start), name.substr(of)};
    const char* const text = name.data();
    if (std::from_chars(text + start, text + of, parts.number).ec != std::errc() ||
        std::from_chars(text + of + 4, text + name.size(), parts.count).ec != std::errc())
      return std::nullopt;
    parts.digits = of - start;
    return parts;
  }

  std::string name_of(std::size_t other) const {
    const std::string text = std::to_string(other);
    return before + std::string(digits - std::min(digits, text.size()), '0') + text + after;
  }

  std::string before;
  std::string after;
  std::size_t number = 0;
  std::size_t count = 0;
  std::size_t digits = 0;
};

/// The one numbered series among `files`, or all of them if there is none.
Shards shards_without_index(const fs::path& folder, const Names& files) {
  Shards shards;
  std::optional<Numbered> first;
  for (const std::string& name : files) {
    const std::optional<Numbered> parts = Numbered::parse(name);
    if (!parts) continue;
    if (!first) first = parts;
    if (parts->before != first->before || parts->after != first->after) {
      bad_file("it has no index, and shards of several checkpoints: " + shards.begin()->first +
               " and " + name);
    }
    shards[name];
  }
  if (!first) {
    for (const std::string& name : files) shards[name];
    return shards;
  }
  // Some publishers count from 0, and then end at the count or one short of it.
  const std::size_t start = shards.contains(first->name_of(0)) ? 0 : 1;
  for (std::size_t done = 0; done < first->count; ++done) {
    const std::string name = first->name_of(start + done);
    if (!shards.contains(name))
      throw FileError(ENOENT, folder / name, "the shard " + name + " is missing");
  }
  return shards;
}

[[noreturn]] void refuse_folder(const Names& names) {
  std::string cause = "the folder has no .safetensors file";
  for (const std::string& name : names) {
    const fs::path extension = fs::path(name).extension();
    const char* const format =
        extension == ".gguf" ? "GGUF"
        : extension == ".pt" || extension == ".pth" || extension == ".ckpt" ||
                (extension == ".bin" && name.find("model") != std::string::npos)
            ? "PyTorch's pickles"
            : nullptr;
    if (!format) continue;
    cause += ". It has " + name + ", but Ferry does not read " + format;
    break;
  }
  bad_file(cause);
}

}  // namespace

Shards shards_in_index(const InputFile& index) {
  const FileKind kind = kind_of(index);
  if (kind != FileKind::kJson && kind != FileKind::kUnknown)
    refuse_kind(kind, "an index of shards");
  if (index.size() > kLongestJson) bad_file("the index has over 100,000,000 bytes");
  const nlohmann::json fields = parse_object(index.part(0, index.size(), "the index"), "the index");
  const auto map = fields.find("weight_map");
  if (map == fields.end() || !map->is_object())
    bad_file("it is JSON, but not an index of shards: it has no weight_map");
  Shards shards;
  for (const auto& item : map->items()) {
    if (!item.value().is_string()) bad_file("the shard of '" + item.key() + "' is not a string");
    const auto& name = item.value().get_ref<const std::string&>();
    if (!stays_in_folder(name))
      bad_file("the shard " + item.value().dump() + " is not in the index's folder");
    shards[fs::path(name).lexically_normal()].push_back(item.key());
  }
  return shards;
}

Shards shards_in_folder(const fs::path& folder) {
  const Names names = names_in(folder);
  if (names.contains(kUsualIndex)) {
    // Saving a model as one file can leave its old index behind, so the file comes first, as it
    // does in transformers. It may also be just one of the index's shards.
    Shards shards = shards_in_named_index(folder, kUsualIndex);
    if (!names.contains(kUsualFile) || shards.contains(kUsualFile)) return shards;
  }
  if (names.contains(kUsualFile)) return {{kUsualFile, {}}};

  Names indexes, files;
  for (const std::string& name : names) {
    if (name.ends_with(kExtension)) files.insert(name);
    if (name.ends_with(".json") && name.find(".safetensors.index.") != std::string::npos)
      indexes.insert(name);
  }
  if (indexes.size() > 1) {
    bad_file("it has several indexes, such as " + *indexes.begin() + " and " + *indexes.rbegin() +
             ": name the one to load");
  }
  if (!indexes.empty()) return shards_in_named_index(folder, *indexes.begin());
  if (files.empty()) refuse_folder(names);
  return shards_without_index(folder, files);
}

}  // namespace ferry::detail
