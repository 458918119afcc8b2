#include <algorithm>

#include "ferry/interop/detail/file_error.h"
#include "ferry/interop/detail/file_kind.h"
#include "ferry/interop/detail/input_file.h"
#include "ferry/interop/detail/json_text.h"
#include "ferry/interop/detail/shards.h"
#include "ferry/interop/files.h"
#include "ferry/interop/npy_parts.h"

namespace ferry {
namespace {

using detail::bad_file;
using detail::FileKind;
using Kind = DType::Kind;
using nlohmann::json;

constexpr char kMetadata[] = "__metadata__";

struct Type {
  std::string_view name;
  DType dtype;
  std::int64_t values = 1;  // In one of Ferry's elements.
};

constexpr Type kSafetensorsTypes[] = {{"BOOL", DType::kBool},
                                      {"U8", DType::kUInt8},
                                      {"U16", DType::kUInt16},
                                      {"U32", DType::kUInt32},
                                      {"U64", DType::kUInt64},
                                      {"I8", DType::kInt8},
                                      {"I16", DType::kInt16},
                                      {"I32", DType::kInt32},
                                      {"I64", DType::kInt64},
                                      {"F16", DType::kFloat16},
                                      {"BF16", DType::kBFloat16},
                                      {"F32", DType::kFloat32},
                                      {"F64", DType::kFloat64},
                                      {"C64", {Kind::kComplex, 8}},
                                      {"F8_E4M3", {Kind::kFloat8E4M3, 1}},
                                      {"F8_E4M3FNUZ", {Kind::kFloat8E4M3Fnuz, 1}},
                                      {"F8_E5M2", {Kind::kFloat8E5M2, 1}},
                                      {"F8_E5M2FNUZ", {Kind::kFloat8E5M2Fnuz, 1}},
                                      {"F8_E8M0", {Kind::kFloat8E8M0, 1}},
                                      {"F4", {Kind::kFloat4x2, 1}, 2},
                                      {"F6_E2M3", {Kind::kFloat6E2M3x4, 3}, 4},
                                      {"F6_E3M2", {Kind::kFloat6E3M2x4, 3}, 4}};

std::vector<std::int64_t> numbers_of(const json& entry, const char* field) {
  const auto is_count = [](const json& item) {
    return item.is_number_unsigned() && item.get<std::uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() || list->size() > detail::kMostAxes ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    bad_file(std::string("its ") + field + " is not a list of at most 64 whole numbers below 2^63");
  }
  return list->get<std::vector<std::int64_t>>();
}

struct Entry {
  Entry(std::string key, const json& fields) : name(std::move(key)) {
    const auto found = fields.find("dtype");
    const std::string code =
        found != fields.end() && found->is_string() ? found->get<std::string>() : "";
    const Type* const type = std::ranges::find(kSafetensorsTypes, code, &Type::name);
    if (type == std::end(kSafetensorsTypes)) bad_file("its dtype '" + code + "' is unknown");
    dtype = type->dtype;

    std::vector<std::int64_t> extents = numbers_of(fields, "shape");
    if (type->values != 1) {
      const auto count = static_cast<std::int64_t>(Shape(extents).size());
      if (count % type->values != 0) bad_file("its values do not fill whole bytes");
      if (extents.back() % type->values != 0) extents = {count};
      extents.back() /= type->values;
    }
    shape = Shape(extents);

    const std::vector<std::int64_t> offsets = numbers_of(fields, "data_offsets");
    const auto size = static_cast<std::int64_t>(AnyTensor(dtype, shape).size_bytes());
    if (offsets.size() != 2 || offsets[1] - offsets[0] != size) {
      bad_file("its data_offsets do not span the " + std::to_string(size) + " bytes of its shape");
    }
    range = {offsets[0], offsets[1]};
  }

  std::string name;
  DType dtype;
  Shape shape;
  std::pair<std::uint64_t, std::uint64_t> range;
};

std::map<std::string, std::string> metadata_of(const json& fields) {
  if (fields.is_null()) return {};
  if (!fields.is_object() ||
      !std::all_of(fields.begin(), fields.end(), std::mem_fn(&json::is_string))) {
    bad_file("its metadata is not a map of strings");
  }
  return fields.get<std::map<std::string, std::string>>();
}

json fields_of(const AnyView& tensor, std::uint64_t offset) {
  const Type* const type = std::ranges::find(kSafetensorsTypes, tensor.dtype(), &Type::dtype);
  if (type == std::end(kSafetensorsTypes))
    bad_file("the format has no type for " + to_string(tensor.dtype()));
  std::vector<std::int64_t> extents(tensor.shape().extents().begin(),
                                    tensor.shape().extents().end());
  if (extents.size() > detail::kMostAxes) bad_file("a tensor has more than 64 axes");
  if (type->values != 1) {
    if (extents.empty()) extents = {1};
    if (__builtin_mul_overflow(extents.back(), type->values, &extents.back()))
      bad_file("an extent overflows");
  }
  return {{"dtype", type->name},
          {"shape", extents},
          {"data_offsets", {offset, offset + tensor.size_bytes()}}};
}

Checkpoint read_checkpoint(detail::InputFile& file) {
  // A file of no known kind may be a damaged safetensors file, for which the checks below give a
  // better message.
  const FileKind kind = kind_of(file);
  if (kind != FileKind::kSafetensors && kind != FileKind::kUnknown)
    refuse_kind(kind, "a safetensors file");
  const std::uint64_t length = detail::number_in(file.part(0, 8, "the header's length"));
  if (length > detail::kLongestJson)
    bad_file("it is not a safetensors file, or its header has over 100,000,000 bytes");
  const json header = detail::parse_object(file.part(8, length, "the header"), "the header");

  Checkpoint checkpoint;
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    detail::within("'" + item.key() + "'", [&] {
      if (item.key() == kMetadata) {
        checkpoint.metadata = metadata_of(item.value());
      } else {
        entries.emplace_back(item.key(), item.value());
      }
    });
  }
  std::ranges::sort(entries, {}, &Entry::range);
  const std::uint64_t start = 8 + length;
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.range.first != end) {
      bad_file("'" + entry.name +
               (entry.range.first < end ? "' overlaps another tensor" : "' comes after a hole"));
    }
    end = entry.range.second;
  }
  file.require(start, end, "the data");
  if (start + end != file.size()) bad_file("it has bytes after its last tensor");
  for (const Entry& entry : entries) {
    checkpoint.tensors.emplace(
        entry.name, file.tensor(start + entry.range.first, entry.dtype, entry.shape, entry.name));
  }
  return checkpoint;
}

Checkpoint read_shards(const std::filesystem::path& folder, const detail::Shards& shards,
                       bool copy) {
  // Check that every shard exists before reading any. With `copy`, an incomplete download would
  // otherwise be read almost in full before it is refused.
  for (const auto& shard : shards) {
    detail::within(shard.first, [&] {
      std::error_code error;
      if (std::filesystem::is_fifo(folder / shard.first, error))
        bad_file("it is a pipe, not a file");
      if (error) throw detail::FileError(error.value(), folder / shard.first);
    });
  }
  Checkpoint all;
  std::map<std::string, std::string_view> homes;
  for (const auto& shard : shards) {
    const std::string& file_name = shard.first;
    Checkpoint part = detail::within(file_name, [&] {
      detail::InputFile file(folder / file_name, copy);
      return read_checkpoint(file);
    });
    const auto absent = std::ranges::find_if(
        shard.second, [&](const std::string& name) { return !part.tensors.contains(name); });
    if (absent != shard.second.end())
      bad_file("the index puts '" + *absent + "' in " + file_name + ", which does not have it");
    for (const auto& tensor : part.tensors) {
      const auto [home, is_new] = homes.emplace(tensor.first, file_name);
      if (!is_new)
        bad_file("'" + tensor.first + "' is in both " + std::string(home->second) + " and " +
                 file_name);
    }
    all.tensors.merge(part.tensors);
    all.metadata.merge(part.metadata);
  }
  return all;
}

}  // namespace

Checkpoint load_safetensors(const std::filesystem::path& path) {
  return load_safetensors_with(path, LoadOptions());
}

Checkpoint load_safetensors_with(const std::filesystem::path& path, const LoadOptions& options) {
  return detail::naming("load", path, [&] {
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
      return read_shards(path, detail::shards_in_folder(path), options.copy);
    detail::InputFile file(path, options.copy);
    if (kind_of(file) != FileKind::kJson) return read_checkpoint(file);
    // Look for the shards in the folder of `path` itself, even if `path` is a symbolic link into a
    // download cache.
    return read_shards(path.parent_path(), shards_in_index(file), options.copy);
  });
}

void save_safetensors(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  save_views_as_safetensors(path, {checkpoint.tensors.begin(), checkpoint.tensors.end()},
                            checkpoint.metadata);
}

void save_views_as_safetensors(const std::filesystem::path& path,
                               const std::map<std::string, AnyView>& views,
                               const std::map<std::string, std::string>& metadata) {
  detail::naming("save", path, [&] {
    if (views.contains(kMetadata)) bad_file("a tensor cannot be named __metadata__");
    // The widest first, so that every tensor is aligned.
    std::vector<std::pair<std::string, AnyView>> named(views.begin(), views.end());
    std::ranges::stable_sort(named, std::greater(),
                             [](const auto& item) { return alignment_of(item.second.dtype()); });
    json header = json::object();
    if (!metadata.empty()) header[kMetadata] = metadata;
    std::vector<AnyView> tensors;
    std::uint64_t offset = 0;
    for (const auto& [name, tensor] : named) {
      header[name] = fields_of(tensor, offset);
      offset += tensor.size_bytes();
      tensors.push_back(tensor);
    }
    std::string text;
    try {
      text = header.dump();
    } catch (const json::type_error&) {
      bad_file("a name or the metadata is not UTF-8");
    }
    text.append(-text.size() % 8, ' ');
    const std::uint64_t length = text.size();
    if (length > detail::kLongestJson) bad_file("the header would have over 100,000,000 bytes");
    const std::string start = std::string(reinterpret_cast<const char*>(&length), 8) + text;
    detail::Replacement(path, start, tensors).commit();
  });
}

}  // namespace ferry
