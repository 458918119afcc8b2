// What the tests of files share: the bytes of each format, and a folder to put them in.
#pragma once

#include <filesystem>
#include <string>

#include "ferry/interop/detail/file_error.h"
#include "ferry/interop/files.h"
#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace ferry::testing {

inline std::string npy(const std::string& header, const std::string& data = {}) {
  return "\x93NUMPY" +
         std::string{1, 0, static_cast<char>(header.size()),
                     static_cast<char>(header.size() >> 8)} +
         header + data;
}

inline std::string npy(const std::string& type, const std::string& shape, const std::string& data) {
  return npy("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + ", }\n", data);
}

inline std::string safetensors(const std::string& header, const std::string& data = {}) {
  const std::uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), 8) + header + data;
}

inline std::string entry(const std::string& name, const std::string& shape,
                         const std::string& offsets) {
  return '"' + name + R"(":{"dtype":"U8","shape":)" + shape + R"(,"data_offsets":)" + offsets + '}';
}

inline std::string bytes_of(const AnyTensor& tensor) {
  const auto in = tensor.read(host());
  return {reinterpret_cast<const char*>(in.data()), in.size()};
}

class Files : public ::testing::Test {
 protected:
  const std::string& holding(const std::string& bytes) const {
    std::filesystem::remove(path);
    write_file(path, bytes);
    return path;
  }

  const TemporaryFolder folder;
  const std::string path = folder / "data";
};

/// Expects the system's error `number` about `path`.
inline void expect_system_error(const std::function<void()>& action, int number,
                                const std::filesystem::path& path) {
  try {
    action();
    ADD_FAILURE() << "nothing was thrown for " << path;
  } catch (const detail::FileError& error) {
    EXPECT_EQ(error.code(), ErrorCode::kIo);
    EXPECT_EQ(error.number(), number) << error.what();
    EXPECT_EQ(error.path(), path) << error.what();
    EXPECT_TRUE(std::string_view(error.what()).starts_with("cannot ")) << error.what();
  }
}

}  // namespace ferry::testing
