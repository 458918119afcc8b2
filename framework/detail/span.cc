#include "ferry/framework/detail/span.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iostream>

#include "ferry/framework/detail/device_state.h"
#include "ferry/framework/detail/environment.h"
#include "ferry/framework/detail/report.h"
#include "ferry/framework/detail/trace_file.h"

namespace ferry {
namespace detail {
namespace {

thread_local const Cause* current_cause = nullptr;
thread_local constinit CallSite scoped_site{nullptr, 0};

struct Sinks {
  Sinks() {
    const std::string path = environment_unless_off("FERRY_TRACE");
    if (!path.empty()) trace.emplace(path);
    if (!environment_unless_off("FERRY_REPORT").empty()) report.emplace();
  }

  /// A forked child must not write into its parent's files.
  bool ours() const { return getpid() == process; }

  const pid_t process = getpid();
  std::optional<TraceFile> trace;
  std::optional<Report> report;
};

Sinks& sinks();

void finish() {
  if (!sinks().ours()) return;
  if (sinks().trace) sinks().trace->close();
  if (sinks().report) sinks().report->print(std::cerr);
}

Sinks& sinks() {
  return *once([] {
    auto* const made = new Sinks;
    if (made->trace || made->report) std::atexit(finish);
    return made;
  });
}

std::shared_ptr<ITimedEvent> try_timing(Timeline* stream) noexcept {
  try {
    ITiming* timing =
        stream && sinks().trace ? find_extension<ITiming>(stream->backend()) : nullptr;
    return timing ? timing->record_timed() : nullptr;
  } catch (...) {
    return nullptr;  // Watching must not change what happens.
  }
}

}  // namespace

bool recording() { return sinks().trace || sinks().report; }

SiteScope::SiteScope(CallSite site) noexcept : is_outermost_(!scoped_site.file) {
  if (is_outermost_) scoped_site = site;
}

SiteScope::~SiteScope() {
  if (is_outermost_) scoped_site.file = nullptr;
}

std::string line_of(const CallSite& site) {
  const CallSite& named = scoped_site.file ? scoped_site : site;
  return named.file + (':' + std::to_string(named.line));
}

Cause::Cause(const std::string& tensor, std::size_t begin, std::size_t end,
             const CallSite* site) noexcept
    : outer_(current_cause),
      tensor_(tensor),
      begin_(begin),
      end_(end),
      site_(site || !outer_ ? site : outer_->site_) {
  current_cause = this;
}

Cause::~Cause() { current_cause = outer_; }

const char* Activity::kind_name() const noexcept {
  constexpr std::array kNames{"transfer", "wait",  "stream wait", "eviction",
                              "launch",   "graph", "note"};
  return kNames[static_cast<std::size_t>(kind)];
}

Span::Span(Activity activity, DeviceState* device, Timeline* stream)
    : activity_(std::make_unique<Activity>(std::move(activity))), device_(device), stream_(stream) {
  if (const Cause* cause = current_cause) {
    activity_->tensor = cause->tensor_;
    activity_->begin = cause->begin_;
    activity_->end = cause->end_;
    if (cause->site_ || scoped_site.file)
      activity_->line = line_of(cause->site_ ? *cause->site_ : scoped_site);
  }
  if (device && device->profiler()) {
    device->profiler()->begin_range(std::string("ferry ") + activity_->kind_name() + ' ' +
                                    activity_->subject + ' ' + activity_->tensor);
  }
  start_ = try_timing(stream);
  activity_->start = std::chrono::steady_clock::now();
}

Span::~Span() {
  activity_->length = std::chrono::steady_clock::now() - activity_->start;
  if (device_ && device_->profiler()) device_->profiler()->end_range();
  const bool failed = std::uncaught_exceptions() > exceptions_;
  if (!recording() || !sinks().ours() || (failed && activity_->kind != Activity::Kind::kWait))
    return;
  try {
    if (sinks().report) sinks().report->add(*activity_);
    if (!sinks().trace) return;
    sinks().trace->add(*activity_);
    const auto end = start_ ? try_timing(stream_) : nullptr;
    if (!end) return;
    // Handlers run last to first, so this one runs while the driver that is now loaded still works.
    [[maybe_unused]] static const int registered = std::atexit([] {
      if (sinks().ours()) sinks().trace->collect();
    });
    sinks().trace->add_on_device(*activity_, *device_, stream_->id(), start_, end);
  } catch (...) {  // Ignored: watching must not change what happens.
  }
}

}  // namespace detail

void trace_note(std::string_view text) noexcept {
  try {
    if (detail::recording()) detail::Span note({detail::Activity::Kind::kNote, std::string(text)});
  } catch (...) {  // Ignored: opening a device reports a trace that cannot be written.
  }
}

}  // namespace ferry
