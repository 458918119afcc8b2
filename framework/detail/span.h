// Telling the trace, the report and profilers what is going on.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "ferry/framework/trace.h"

namespace ferry {
class ITimedEvent;
}

namespace ferry::detail {

class DeviceState;
class Timeline;

/// Whether FERRY_TRACE or FERRY_REPORT is on. Throws `kIo` if the trace cannot be written.
bool recording();

/// Such as "model.cc:12": that of the outermost `SiteScope` if there is one, and otherwise `site`.
std::string line_of(const CallSite& site);

/// While this lives, this thread's spans are attributed to this tensor and source line.
class Cause {
 public:
  /// If `site` is null, the enclosing `Cause` supplies it.
  Cause(const std::string& tensor, std::size_t begin, std::size_t end,
        const CallSite* site) noexcept;
  ~Cause();
  Cause(const Cause&) = delete;
  Cause& operator=(const Cause&) = delete;

 private:
  friend class Span;
  const Cause* outer_;
  const std::string& tensor_;
  std::size_t begin_;
  std::size_t end_;
  const CallSite* site_;
};

struct Activity {
  enum class Kind { kTransfer, kWait, kStreamWait, kEviction, kLaunch, kGraph, kNote };

  const char* kind_name() const noexcept;

  Kind kind;
  /// A transfer's route, a kernel's name, or the device in question.
  std::string subject;
  std::size_t bytes = 0;
  const char* method = "";
  std::string tensor = {};
  std::size_t begin = 0;
  std::size_t end = 0;
  std::string line = {};
  std::chrono::steady_clock::time_point start = {};
  std::chrono::duration<double> length = {};
};

/// An activity that lasts for a scope. Make one only if `recording` or `DeviceState::observed`.
class Span {
 public:
  /// With a stream, the work enqueued on it meanwhile is timed by the device's clock too.
  explicit Span(Activity activity, DeviceState* device = nullptr, Timeline* stream = nullptr);
  ~Span();
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

 private:
  // On the heap, so that an empty `std::optional<Span>` is small and quick to make.
  std::unique_ptr<Activity> activity_;
  DeviceState* device_;
  Timeline* stream_;
  std::shared_ptr<ITimedEvent> start_;
  const int exceptions_ = std::uncaught_exceptions();
};

}  // namespace ferry::detail
