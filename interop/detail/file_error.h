// The errors of loading and saving, which name the file and keep the system's reason.
#pragma once

#include <filesystem>
#include <string>

#include "ferry/framework/error.h"

namespace ferry::detail {

/// A `kIo` that the system reported, so that Python can raise the matching `OSError`.
class FERRY_API FileError : public Error {
 public:
  FileError(int number, std::filesystem::path path, const std::string& message);
  /// The message is the system's own for `number`.
  FileError(int number, std::filesystem::path path);
  ~FileError() override;

  /// The value of `errno`.
  int number() const noexcept { return number_; }
  /// The caller's own path, or that of one of its shards. Never that of a temporary file.
  const std::filesystem::path& path() const noexcept { return path_; }

 private:
  int number_;
  std::filesystem::path path_;
};

[[noreturn]] inline void bad_file(const std::string& cause) { throw Error(ErrorCode::kIo, cause); }

/// Runs `action`, and puts `context` before the message of any `Error` from it. A bad shape is the
/// file's fault.
template <class Action>
auto within(const std::string& context, Action action) {
  try {
    return action();
  } catch (const FileError& error) {
    throw FileError(error.number(), error.path(), context + ": " + error.what());
  } catch (const Error& error) {
    throw Error(error.code() == ErrorCode::kInvalidShape ? ErrorCode::kIo : error.code(),
                context + ": " + error.what());
  }
}

/// Runs `action`, and makes any `Error` from it name the file.
template <class Action>
auto naming(const char* verb, const std::filesystem::path& path, Action action) {
  return within(std::string("cannot ") + verb + ' ' + path.string(), action);
}

}  // namespace ferry::detail
