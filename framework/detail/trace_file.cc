#include "ferry/framework/detail/trace_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "ferry/framework/detail/device_state.h"
#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kBufferBytes = std::size_t{64} << 10;
// Beyond this, work is shown only where the host enqueued it.
constexpr std::size_t kMostPending = 4096;
constexpr std::size_t kPendingBetweenCollections = 64;

std::string text_of(const nlohmann::json& event) {
  return event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string cannot_write(const std::string& path, int error) {
  return "FERRY_TRACE: cannot write " + path + ": " + std::generic_category().message(error);
}

/// Returns zero, or the system's error.
int write_all(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(file, text.data(), text.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return written < 0 ? errno : EIO;
    text.remove_prefix(written);
  }
  return 0;
}

}  // namespace

TraceFile::TraceFile(const std::string& path)
    : path_(path), file_(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (file_ < 0) throw Error(ErrorCode::kIo, cannot_write(path_, errno));
  // A file on a full disk still opens. Writing now finds that out while there is a caller to tell.
  name_process(0, "host threads");
  if (const int error = write_all(file_, std::exchange(buffer_, {}))) {
    ::close(file_);
    throw Error(ErrorCode::kIo, cannot_write(path_, error));
  }
}

void TraceFile::add(const Activity& activity) { write(activity, 0, gettid()); }

void TraceFile::add_on_device(const Activity& activity, DeviceState& device, std::uint64_t stream,
                              std::shared_ptr<ITimedEvent> start,
                              std::shared_ptr<ITimedEvent> end) {
  Pending entry{clock_of(device), activity, stream, std::move(start), std::move(end)};
  std::unique_lock lock(pending_mutex_);
  if (pending_.size() < kMostPending) pending_.push_back(std::move(entry));
  const bool due = pending_.size() % kPendingBetweenCollections == 0;
  lock.unlock();
  if (due) collect();
}

std::shared_ptr<TraceFile::Clock> TraceFile::clock_of(DeviceState& device) {
  std::unique_lock lock(pending_mutex_);
  if (const auto known = clocks_.find(&device); known != clocks_.end()) return known->second;
  lock.unlock();
  const std::unique_ptr<IStream> idle = device.backend().create_stream();
  const auto event = find_extension<ITiming>(*idle)->record_timed();
  event->synchronize();
  const auto clock = std::make_shared<Clock>(
      Clock{device.shared_from_this(), event, std::chrono::steady_clock::now(), device.id()});
  name_process(clock->track, device.name() + " streams");
  lock.lock();
  return clocks_.try_emplace(&device, clock).first->second;
}

void TraceFile::collect() {
  std::vector<std::shared_ptr<Clock>> unused;  // A device must not be destroyed under the lock.
  const std::lock_guard lock(pending_mutex_);
  std::erase_if(pending_, [&](Pending& entry) {
    try {
      if (!entry.end->query()) return false;
      const std::chrono::duration<double> offset(entry.start->seconds_since(*entry.clock->event));
      entry.activity.start =
          entry.clock->time + std::chrono::duration_cast<std::chrono::nanoseconds>(offset);
      entry.activity.length = std::chrono::duration<double>(entry.end->seconds_since(*entry.start));
      write(entry.activity, entry.clock->track, entry.stream);
    } catch (const std::exception&) {  // Ignored: failed work has no time.
    }
    return true;
  });
  for (const auto& [device, clock] : clocks_) {
    if (clock.use_count() == 1 && clock->device.use_count() == 1) unused.push_back(clock);
  }
  for (const auto& clock : unused) clocks_.erase(clock->device.get());
}

void TraceFile::write(const Activity& activity, std::uint64_t process, std::uint64_t track) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  nlohmann::json details = nlohmann::json::object();
  if (!activity.tensor.empty()) details["tensor"] = activity.tensor;
  if (activity.end != 0) details["range"] = {activity.begin, activity.end};
  if (activity.bytes != 0) details["bytes"] = activity.bytes;
  if (*activity.method != '\0') details["method"] = activity.method;
  if (!activity.line.empty()) details["line"] = activity.line;
  if (activity.kind == Activity::Kind::kTransfer) details["route"] = activity.subject;
  append(text_of({{"name", activity.kind_name() + (' ' + activity.subject)},
                  {"cat", activity.kind_name()},
                  {"ph", "X"},
                  {"ts", std::max(0.0, Microseconds(activity.start - origin_).count())},
                  {"dur", Microseconds(activity.length).count()},
                  {"pid", process + 1},
                  {"tid", track},
                  {"args", details}}));
}

void TraceFile::name_process(std::uint64_t process, const std::string& name) {
  append(text_of(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", process + 1}, {"args", {{"name", name}}}}));
}

void TraceFile::append(const std::string& event) {
  const std::lock_guard lock(file_mutex_);
  if (file_ < 0) return;
  buffer_ += (std::exchange(empty_, false) ? "\n" : ",\n") + event;
  if (buffer_.size() >= kBufferBytes) flush();
}

// A viewer accepts a list that is not closed, so the file is usable after a crash or a full disk.
void TraceFile::flush() {
  if (const int error = write_all(file_, buffer_)) end(error);
  buffer_.clear();
}

void TraceFile::close() {
  const std::lock_guard lock(file_mutex_);
  if (file_ >= 0) end(write_all(file_, buffer_ + "\n]\n"));
}

// Watching must not make the program fail, and at exit there is no caller. So whoever asked for the
// trace hears of a failure on standard error, where the report goes too.
void TraceFile::end(int error) {
  if (::close(std::exchange(file_, -1)) != 0 && error == 0) error = errno;
  if (error != 0) std::cerr << cannot_write(path_, error) + "; the trace is incomplete\n";
}

}  // namespace ferry::detail
