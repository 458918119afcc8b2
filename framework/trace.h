// Adding a program's own notes to the output of `FERRY_TRACE` and `FERRY_REPORT`.
#pragma once

#include <string_view>

#include "ferry/framework/api.h"

namespace ferry {

/// Marks this moment with `text` in the trace (`FERRY_TRACE`), and counts `text` in the report
/// (`FERRY_REPORT`). Does nothing if both are off.
FERRY_API void trace_note(std::string_view text) noexcept;

namespace detail {

/// The line of the caller, when it is a default argument.
struct CallSite {
  constexpr CallSite(const char* path = __builtin_FILE(), int number = __builtin_LINE()) noexcept
      : file(path), line(number) {}

  const char* file;
  int line;
};

/// While this lives, the trace and the report attribute all of this thread's work to `site`, so
/// that a library can name its user's line and not its own. Of nested scopes, the outermost counts.
class FERRY_API SiteScope {
 public:
  explicit SiteScope(CallSite site) noexcept;
  ~SiteScope();
  SiteScope(const SiteScope&) = delete;
  SiteScope& operator=(const SiteScope&) = delete;

 private:
  bool is_outermost_;
};

}  // namespace detail

}  // namespace ferry
