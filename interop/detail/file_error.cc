#include "ferry/interop/detail/file_error.h"

#include <system_error>

namespace ferry::detail {

FileError::FileError(int number, std::filesystem::path path, const std::string& message)
    : Error(ErrorCode::kIo, message), number_(number), path_(std::move(path)) {}

FileError::FileError(int number, std::filesystem::path path)
    : FileError(number, std::move(path), std::generic_category().message(number)) {}

FileError::~FileError() = default;

}  // namespace ferry::detail
