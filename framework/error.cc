#include "ferry/framework/error.h"

namespace ferry {

const char* to_string(ErrorCode code) noexcept {
  switch (code) {
    case ErrorCode::kNoDevice:
      return "kNoDevice";
    case ErrorCode::kOutOfMemory:
      return "kOutOfMemory";
    case ErrorCode::kUninitialized:
      return "kUninitialized";
    case ErrorCode::kInvalidShape:
      return "kInvalidShape";
    case ErrorCode::kInvalidArgument:
      return "kInvalidArgument";
    case ErrorCode::kAccessConflict:
      return "kAccessConflict";
    case ErrorCode::kNoMemorySyncRoute:
      return "kNoMemorySyncRoute";
    case ErrorCode::kUnsupported:
      return "kUnsupported";
    case ErrorCode::kCompile:
      return "kCompile";
    case ErrorCode::kDevice:
      return "kDevice";
    case ErrorCode::kIo:
      return "kIo";
  }
  return "unknown";
}

Error::Error(ErrorCode code, const std::string& message)
    : std::runtime_error(message), code_(code) {}

Error::~Error() = default;

}  // namespace ferry
