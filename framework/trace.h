// What FERRY_TRACE and FERRY_REPORT show beyond Ferry's own work.
#pragma once

#include <string_view>

#include "ferry/framework/api.h"

namespace ferry {

/// Marks this moment in the trace, and counts `text` in the report. Does nothing if both are off.
FERRY_API void trace_note(std::string_view text) noexcept;

namespace detail {

/// The line of the caller, when it is a default argument.
struct CallSite {
  constexpr CallSite(const char* path = __builtin_FILE(), int number = __builtin_LINE()) noexcept
      : file(path), line(number) {}

  const char* file;
  int line;
};

}  // namespace detail

}  // namespace ferry
