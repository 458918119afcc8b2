// How a `Timeline` finds where its stream failed, and reports the failure.
#include <utility>

#include "ferry/framework/detail/timeline.h"
#include "ferry/framework/error.h"

namespace ferry::detail {

void Timeline::locate_failure() {
  if (failure_located_) return;
  Progress progress = Progress::kDone;
  while (progress == Progress::kDone) progress = poll(done_.load() + 1);
  if (progress == Progress::kFailed) failure_located_ = true;
}

void Timeline::remember_source(Timeline& source) {
  const std::lock_guard lock(lock_);
  for (const auto& [id, known] : sources_) {
    if (id == source.id_) return;
  }
  std::erase_if(sources_, [](const auto& known) { return known.second.expired(); });
  sources_.emplace_back(source.id_, source.weak_from_this());
}

// A failure is often thrown from downstream of where it began. The streams that it came through
// must count as reported too, or they would go on taking work and skipping it.
void Timeline::mark_reported() {
  if (reported_.exchange(true)) return;
  std::unique_lock lock(lock_);
  const auto sources = std::move(sources_);
  sources_.clear();
  lock.unlock();
  for (const auto& [id, weak] : sources) {
    const std::shared_ptr<Timeline> source = weak.lock();
    if (!source) continue;
    source->locate_failure();
    if (source->failed()) source->mark_reported();
  }
}

void Timeline::report() {
  std::exception_ptr failure;
  {
    const std::lock_guard lock(lock_);
    failure = failure_;
  }
  mark_reported();
  const std::string prefix = "a stream of " + device_name_ + " failed: ";
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    throw Error(error.code(), prefix + error.what());
  } catch (const std::exception& error) {
    throw Error(ErrorCode::kDevice, prefix + error.what());
  } catch (...) {
    throw Error(ErrorCode::kDevice, prefix + "unknown exception");
  }
}

}  // namespace ferry::detail
