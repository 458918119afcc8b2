// The one exception type that Ferry throws.
#pragma once

#include <stdexcept>
#include <string>

#include "ferry/framework/api.h"

namespace ferry {

/// What kind of thing went wrong. "Throws `kIo`" in a comment means an `Error` with that code.
enum class ErrorCode {
  kNoDevice,           ///< There is no such device, or its driver is missing.
  kOutOfMemory,        ///< A device cannot hold what was asked of it.
  kUninitialized,      ///< A read of bytes that nobody wrote.
  kInvalidShape,       ///< Bad extents, slice or reshape.
  kInvalidArgument,    ///< Any other misuse.
  kAccessConflict,     ///< The request would wait for ever, as for this thread's own guard.
  kNoMemorySyncRoute,  ///< No backend can copy between the two devices.
  kUnsupported,        ///< The device or machine lacks the ability.
  kCompile,            ///< A kernel did not compile; the message has the log.
  kDevice,             ///< A driver call or enqueued work failed.
  kIo,                 ///< A file could not be read or written.
};

/// The enumerator's name, such as "kNoDevice".
FERRY_API const char* to_string(ErrorCode code) noexcept;

/// The exception that Ferry throws. `code()` is for programs, and `what()` for people.
class FERRY_API Error : public std::runtime_error {
 public:
  /// Makes an error whose `what()` is `message`.
  Error(ErrorCode code, const std::string& message);
  ~Error() override;

  /// What kind of thing went wrong.
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace ferry
