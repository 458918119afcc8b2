#include <algorithm>
#include <charconv>
#include <numeric>
#include <optional>
#include <utility>

#include "ferry/ferry.h"
#include "ferry/interop/detail/file_error.h"
#include "ferry/interop/detail/file_kind.h"
#include "ferry/interop/detail/input_file.h"
#include "ferry/interop/detail/npy_format.h"
#include "ferry/interop/files.h"
#include "ferry/interop/npy_parts.h"

namespace ferry {
namespace {

using detail::bad_file;
using Kind = DType::Kind;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLongestHeader = std::size_t{64} << 10;

constexpr std::pair<std::string_view, DType> kNpyTypes[] = {
    {"b1", DType::kBool},           {"i1", DType::kInt8},        {"i2", DType::kInt16},
    {"i4", DType::kInt32},          {"i8", DType::kInt64},       {"u1", DType::kUInt8},
    {"u2", DType::kUInt16},         {"u4", DType::kUInt32},      {"u8", DType::kUInt64},
    {"f2", DType::kFloat16},        {"f4", DType::kFloat32},     {"f8", DType::kFloat64},
    {"f16", dtype_of<long double>}, {"c8", {Kind::kComplex, 8}}, {"c16", {Kind::kComplex, 16}},
    {"c32", {Kind::kComplex, 32}}};

/// The header, a Python dictionary with three known keys.
class Header {
 public:
  explicit Header(std::string_view text) : rest_(text) {
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr" && !dtype) {
        parse_type();
      } else if (key == "fortran_order" && !fortran) {
        fortran = accept("True");
        if (!*fortran) expect("False");
      } else if (key == "shape" && !shape) {
        parse_shape();
      } else {
        bad_file("the header has an unknown or repeated key '" + std::string(key) + "'");
      }
      if (!accept(",") && !rest_.starts_with('}')) expect("}");
    }
    accept("");
    if (!rest_.empty()) bad_file("the header goes on after its dictionary");
    if (!dtype || !fortran || !shape) bad_file("the header lacks descr, fortran_order or shape");
  }

  std::optional<DType> dtype;
  bool big_endian = false;
  std::optional<bool> fortran;
  std::optional<Shape> shape;

 private:
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) bad_file("the header is malformed: it lacks a " + std::string(token));
  }

  std::string_view string() {
    const std::string_view quote = accept("\"") ? "\"" : (expect("'"), "'");
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  void parse_type() {
    if (accept("[") || accept("(")) bad_file("it holds records, not numbers");
    const std::string_view text = string();
    const std::string_view code = text.substr(text.find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.starts_with('O')) bad_file("it holds pickled objects, not numbers");
    const auto* const known =
        std::ranges::find_if(kNpyTypes, [&](const auto& type) { return type.first == code; });
    if (known == std::end(kNpyTypes))
      bad_file("its type '" + std::string(text) + "' is not a number");
    dtype = known->second;
    big_endian = text.starts_with('>');
  }

  void parse_shape() {
    std::vector<std::int64_t> extents;
    expect("(");
    while (!accept(")")) {
      if (extents.size() == detail::kMostAxes) bad_file("it has more than 64 axes");
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), extents.emplace_back());
      if (error != std::errc()) bad_file("an extent overflows or is not a number");
      rest_.remove_prefix(end - rest_.data());
      accept("L");
      if (!accept(",") && !rest_.starts_with(')')) expect(")");
    }
    shape = Shape(extents);
  }

  std::string_view rest_;
};

/// An array in Fortran order is a row-major one with its axes reversed.
AnyView in_fortran_order(const AnyTensor& stored) {
  const auto extents = stored.shape().extents();
  const std::vector<std::int64_t> reversed(extents.rbegin(), extents.rend());
  std::vector<std::int64_t> axes(extents.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return stored.reshaped(Shape(reversed)).permute(axes);
}

AnyTensor in_row_major_order(const AnyView& stored) {
  if (stored.is_dense()) return AnyTensor::from_dense(stored);
  AnyTensor result(stored.dtype(), stored.shape(), stored.name());
  result.copy_from(host(), stored);
  return result;
}

/// The layout of a whole file, and its bytes as they lie there.
std::pair<detail::NpyLayout, AnyTensor> open_npy(const std::filesystem::path& path, bool copy) {
  detail::InputFile file(path, copy);
  if (const detail::FileKind kind = kind_of(file); kind != detail::FileKind::kNpy)
    refuse_kind(kind, "a .npy file");
  std::uint64_t offset = 0;
  const detail::NpyLayout layout =
      detail::read_npy_header([&](std::size_t count, const char* what) {
        return file.part(std::exchange(offset, offset + count), count, what);
      });
  return {layout, file.tensor(layout.start, layout.dtype, layout.shape, path.filename())};
}

}  // namespace

detail::NpyLayout detail::read_npy_header(
    const std::function<std::string(std::size_t, const char*)>& next) {
  if (next(kMagic.size(), "the magic number") != kMagic) bad_file("it is not a .npy file");
  const std::uint64_t version = number_in(next(2, "the format's version"));
  if (version < 1 || version > 3) bad_file("its format version is not 1.0, 2.0 or 3.0");
  const std::size_t digits = version == 1 ? 2 : 4;
  const std::uint64_t length = number_in(next(digits, "the header's length"));
  if (length > kLongestHeader) bad_file("its header is longer than 64 KiB");

  const std::string text = next(length, "the header");
  const Header header(text);
  return {*header.dtype, *header.shape, *header.fortran,
          header.big_endian && header.dtype->size > 1, kMagic.size() + 2 + digits + length};
}

AnyTensor detail::converted(const NpyLayout& layout, const AnyTensor& stored) {
  AnyTensor tensor = layout.is_fortran ? in_row_major_order(in_fortran_order(stored)) : stored;
  if (layout.is_big_endian) swap_bytes(tensor);
  return tensor;
}

detail::StoredNpy detail::map_npy(const std::filesystem::path& path) {
  const auto [layout, stored] = open_npy(path, false);
  return {layout.is_fortran ? in_fortran_order(stored) : stored, layout.is_big_endian};
}

void detail::swap_bytes(const AnyTensor& tensor) {
  const std::size_t word = alignment_of(tensor.dtype());
  const auto access = tensor.read_write(host());
  for (std::size_t at = 0; at < access.size(); at += word)
    std::ranges::reverse(access.span().subspan(at, word));
}

std::string detail::npy_header(DType dtype, const Shape& shape) {
  const auto* const type =
      std::ranges::find_if(kNpyTypes, [&](const auto& known) { return known.second == dtype; });
  if (type == std::end(kNpyTypes)) bad_file("the format has no type for " + to_string(dtype));
  if (shape.rank() > kMostAxes) bad_file("the tensor has more than 64 axes");
  std::string text = std::string("{'descr': '") + (dtype.size == 1 ? '|' : '<') +
                     std::string(type->first) + "', 'fortran_order': False, 'shape': (";
  for (const std::int64_t extent : shape.extents()) text += std::to_string(extent) + ", ";
  text += ")}";
  text.append(63 - (10 + text.size()) % 64, ' ') += '\n';
  const std::string prefix{1, 0, static_cast<char>(text.size()),
                           static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + prefix + text;
}

AnyTensor load_npy(const std::filesystem::path& path) { return load_npy_with(path, LoadOptions()); }

AnyTensor load_npy_with(const std::filesystem::path& path, const LoadOptions& options) {
  return detail::naming("load", path, [&] {
    const auto [layout, stored] = open_npy(path, options.copy);
    return converted(layout, stored);
  });
}

void save_npy(const std::filesystem::path& path, const AnyTensor& tensor) {
  save_view_as_npy(path, tensor);
}

void save_view_as_npy(const std::filesystem::path& path, const AnyView& view) {
  detail::naming("save", path, [&] {
    detail::Replacement(path, detail::npy_header(view.dtype(), view.shape()), {&view, 1}).commit();
  });
}

}  // namespace ferry
