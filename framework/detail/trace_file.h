// The timeline that FERRY_TRACE asks for, in the JSON format that Perfetto opens.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>

#include "ferry/framework/detail/span.h"

namespace ferry::detail {

/// Written as it goes, so a long run takes no more memory than a short one.
class TraceFile {
 public:
  /// Throws `kIo`. If a write fails later, the trace ends there and says so on standard error.
  explicit TraceFile(const std::string& path);

  /// On the calling thread's track.
  void add(const Activity& activity);
  /// On the stream's track, once the device has got there.
  void add_on_device(const Activity& activity, DeviceState& device, std::uint64_t stream,
                     std::shared_ptr<ITimedEvent> start, std::shared_ptr<ITimedEvent> end);
  /// Writes what devices have finished.
  void collect();
  void close();

 private:
  /// One moment by a device's clock and by the host's.
  struct Clock {
    std::shared_ptr<DeviceState> device;
    std::shared_ptr<ITimedEvent> event;
    std::chrono::steady_clock::time_point time;
    std::uint64_t track;
  };
  struct Pending {
    std::shared_ptr<Clock> clock;
    Activity activity;
    std::uint64_t stream;
    std::shared_ptr<ITimedEvent> start;
    std::shared_ptr<ITimedEvent> end;
  };

  std::shared_ptr<Clock> clock_of(DeviceState& device);
  void write(const Activity& activity, std::uint64_t process, std::uint64_t track);
  void name_process(std::uint64_t process, const std::string& name);
  void append(const std::string& event);
  void flush();
  void end(int error);

  const std::string path_;
  const std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  std::mutex file_mutex_;
  int file_;
  std::string buffer_ = "[";
  bool empty_ = true;

  std::mutex pending_mutex_;
  std::map<const DeviceState*, std::shared_ptr<Clock>> clocks_;
  std::deque<Pending> pending_;
};

}  // namespace ferry::detail
