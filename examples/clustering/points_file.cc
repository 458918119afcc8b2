#include "examples/clustering/points_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace kmeans {
namespace {

std::string read_bytes(std::istream& in, std::size_t count) {
  std::string bytes(count, '\0');
  if (!in.read(bytes.data(), static_cast<std::streamsize>(count))) {
    throw std::runtime_error("it ends inside its header");
  }
  return bytes;
}

std::string read_header(std::istream& in) {
  std::array<char, 6> magic{};
  in.read(magic.data(), magic.size());
  if (std::string_view(magic.data(), magic.size()) != "\x93NUMPY")
    throw std::runtime_error("it is not a .npy file");
  const int version = static_cast<unsigned char>(read_bytes(in, 2)[0]);
  if (version < 1 || version > 3)
    throw std::runtime_error("its format version is " + std::to_string(version));
  const std::string digits = read_bytes(in, version == 1 ? 2 : 4);
  std::size_t length = 0;
  for (std::size_t i = digits.size(); i-- > 0;)
    length = length * 256 + static_cast<unsigned char>(digits[i]);
  if (length > 65535) throw std::runtime_error("its header is too long");
  std::string header = read_bytes(in, length);
  std::erase_if(header, [](char c) { return c == ' ' || c == '\'' || c == '"'; });
  return header;
}

/// The text from `key` to the first of `enders`.
std::string field(const std::string& header, const std::string& key, const char* enders) {
  const std::size_t at = header.find(key);
  const std::size_t end = header.find_first_of(enders, at);
  if (end == std::string::npos) throw std::runtime_error("its header lacks " + key);
  return header.substr(at + key.size(), end - at - key.size());
}

ferry::Shape parse_shape(const std::string& header) {
  const std::string text = field(header, "shape:(", ")");
  std::vector<std::int64_t> extents;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',');) {
    if (!(std::istringstream(item) >> extents.emplace_back())) {
      throw std::runtime_error("its shape (" + text + ") is malformed");
    }
  }
  if (extents.size() != 2)
    throw std::runtime_error("its shape is (" + text + "), and a 2-D array is needed");
  return ferry::Shape(extents);
}

ferry::SharedTensor<float> load(const std::filesystem::path& path) {
  const std::uintmax_t file_size = std::filesystem::file_size(path);
  std::ifstream in(path, std::ios::binary);
  if (!in) throw std::runtime_error("it cannot be opened");
  const std::string header = read_header(in);
  if (const std::string type = field(header, "descr:", ",}"); type != "<f4") {
    throw std::runtime_error("its type is " + type + ", and float32 (<f4) is needed");
  }
  if (field(header, "fortran_order:", ",}") != "False") {
    throw std::runtime_error("it is in Fortran order, and C order is needed");
  }
  ferry::SharedTensor<float> points(parse_shape(header), "points");
  if (file_size - static_cast<std::uintmax_t>(in.tellg()) < points.size_bytes()) {
    throw std::runtime_error("it is truncated: its shape needs " +
                             std::to_string(points.size_bytes()) + " bytes");
  }
  const auto access = points.write_only(ferry::host());
  if (!in.read(reinterpret_cast<char*>(access.data()),
               static_cast<std::streamsize>(points.size_bytes()))) {
    throw std::runtime_error("reading it failed");
  }
  const std::span<float> values = access.span();
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad != values.end()) {
    throw std::runtime_error("row " + std::to_string((bad - values.begin()) / points.shape()[1]) +
                             " has a NaN or an infinity");
  }
  return points;
}

}  // namespace

ferry::SharedTensor<float> load_points(const std::filesystem::path& path) {
  const std::string prefix = "cannot load " + path.string() + ": ";
  try {
    return load(path);
  } catch (const std::filesystem::filesystem_error& error) {
    throw ferry::Error(ferry::ErrorCode::kIo, prefix + error.code().message());
  } catch (const std::runtime_error& error) {
    throw ferry::Error(ferry::ErrorCode::kIo, prefix + error.what());
  }
}

}  // namespace kmeans
