// What the core keeps for each open device and stream.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ferry/framework/detail/attachments.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/module_cache.h"
#include "ferry/framework/detail/pool.h"
#include "ferry/framework/detail/span.h"
#include "ferry/framework/detail/timeline.h"
#include "ferry/framework/detail/transfer_streams.h"

namespace ferry::detail {

/// The extension that marks the host, whose default stream is the calling thread.
class FERRY_API IHost{};

/// Owns a stream: the timeline closes when this goes.
struct StreamState {
  StreamState(DeviceState& device, std::shared_ptr<Timeline> timeline)
      : device(&device), timeline(std::move(timeline)) {}
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  ~StreamState() {
    attachments.clear();
    timeline->close();
  }

  DeviceState* device;
  /// Null for the streams that the device itself owns.
  std::shared_ptr<DeviceState> keep_device;
  std::shared_ptr<Timeline> timeline;
  Attachments attachments;
};

/// What holds the blocks of a device's pool. The tensor layer implements it.
class ITenants {
 public:
  virtual ~ITenants() = default;
  /// Evicts what it can until the pool is within its budget.
  virtual void fit_budget() = 0;
};

/// Which side of a pair of devices does the copying.
enum class Route { kSourcePushes, kTargetPulls, kNone };

class DeviceState : public std::enable_shared_from_this<DeviceState> {
 public:
  static std::shared_ptr<DeviceState> create(std::shared_ptr<IDevice> backend);
  ~DeviceState();

  IDevice& backend() const noexcept { return *backend_; }
  /// Never zero, and never used again.
  std::uint64_t id() const noexcept { return id_; }
  const Hardware& hardware() const noexcept { return hardware_; }
  const std::string& name() const noexcept { return name_; }
  bool is_host() const noexcept { return is_host_; }
  IPinning* pinning() const noexcept { return pinning_; }
  IPitchedCopies* pitched() const noexcept { return pitched_; }
  IProfiler* profiler() const noexcept { return profiler_; }
  /// Whether a trace, a report or a profiler is on, so that work here needs a `Span`.
  bool observed() const noexcept { return observed_; }
  Pool& pool() noexcept { return pool_; }
  ModuleCache& modules() noexcept { return modules_; }
  Attachments& attachments() noexcept { return attachments_; }
  /// Calls `make` the first time.
  ITenants& tenants(std::unique_ptr<ITenants> (*make)(DeviceState&)) {
    ITenants* const known = tenants_.load(std::memory_order_acquire);
    return known ? *known : make_tenants(make);
  }
  void set_budget(std::size_t bytes);
  /// Whether a request that waits for room here may have precedence over new ones.
  bool is_crowded() const noexcept { return precedences_.load(std::memory_order_relaxed) != 0; }
  void count_precedences(int change) noexcept { precedences_ += change; }

  /// The default stream. After its failure has been thrown it is replaced, and is destroyed with
  /// its last user. The result does not keep the device alive. The host's default stream never
  /// fails, so its pointer owns nothing, and costs nothing to copy.
  std::shared_ptr<StreamState> default_stream() {
    if (inline_stream_) return {std::shared_ptr<void>(), inline_stream_.get()};
    {
      const std::lock_guard lock(default_lock_);
      if (default_checked_in_ == generation() && !default_stream_->timeline->reported())
        return default_stream_;
    }
    return renew_default_stream();
  }
  std::shared_ptr<StreamState> adopt(std::unique_ptr<IStream> stream);
  /// A stream that does not keep the device alive. A null `stream` is the calling thread.
  std::shared_ptr<StreamState> track(std::unique_ptr<IStream> stream);
  TransferStreams& transfer_streams() noexcept { return transfer_streams_; }
  void synchronize();

  /// The route from `source` to this device, if it has been found.
  std::optional<Route> route_from(const DeviceState& source);
  void remember_route(const DeviceState& source, Route route);

  static void count_transfer(DeviceState& source, DeviceState& target, std::size_t bytes) noexcept;
  void count_eviction(std::size_t bytes) noexcept { evicted_ += bytes; }
  std::uint64_t evicted_bytes() const noexcept { return evicted_; }
  Stats stats();

 private:
  explicit DeviceState(std::shared_ptr<IDevice> backend);
  std::shared_ptr<StreamState> renew_default_stream();
  ITenants& make_tenants(std::unique_ptr<ITenants> (*make)(DeviceState&));

  const std::shared_ptr<IDevice> backend_;
  const std::uint64_t id_;
  const Hardware hardware_;
  const std::string name_;
  const bool is_host_;
  IPinning* const pinning_;
  IPitchedCopies* const pitched_;
  IProfiler* const profiler_;
  const bool observed_;
  std::atomic<int> precedences_{0};
  Pool pool_;
  ModuleCache modules_;
  Attachments attachments_;
  TransferStreams transfer_streams_{*this};

  std::shared_ptr<StreamState> inline_stream_;  // Only the host has one.
  SpinLock default_lock_;
  std::shared_ptr<StreamState> default_stream_;
  /// The `generation` in which `default_stream_` was made or last found to work, so that a forked
  /// child checks it again. Zero until there is a default stream.
  std::uint32_t default_checked_in_ = 0;
  std::atomic<ITenants*> tenants_{nullptr};
  Mutex mutex_;
  std::unique_ptr<ITenants> owned_tenants_;
  // Every timeline that is open, or has work or an unreported failure left.
  std::vector<std::shared_ptr<Timeline>> timelines_;
  std::size_t prune_at_ = 0;
  SpinLock routes_lock_;
  std::map<std::uint64_t, Route> routes_;

  std::atomic<std::uint64_t> evicted_{0};
  std::atomic<std::uint64_t> bytes_in_{0};
  std::atomic<std::uint64_t> bytes_out_{0};
  std::atomic<std::uint64_t> transfers_in_{0};
  std::atomic<std::uint64_t> transfers_out_{0};
};

}  // namespace ferry::detail
