#include "ferry/framework/detail/device_state.h"

#include <algorithm>

#include "ferry/framework/detail/thread_pool.h"

namespace ferry::detail {
namespace {

std::atomic<std::uint64_t> next_device_id{1};

// The system rarely refuses host memory, so the host's cache needs a limit of its own.
std::size_t cache_limit(bool is_host, const Hardware& hardware) {
  return is_host ? hardware.memory_bytes / 8 : SIZE_MAX;
}

// A device's destructor waits for its streams, which would deadlock inside a stream's function.
// There, another thread destroys the device.
void destroy(DeviceState* device) noexcept {
  if (!Timeline::inside_function()) {
    delete device;
    return;
  }
  try {
    run_in_pool([device] { delete device; });
  } catch (...) {  // Ignored: leaking the device is better than hanging.
  }
}

}  // namespace

std::shared_ptr<DeviceState> DeviceState::create(std::shared_ptr<IDevice> backend) {
  return {new DeviceState(std::move(backend)), destroy};
}

DeviceState::DeviceState(std::shared_ptr<IDevice> backend)
    : backend_(std::move(backend)),
      id_(next_device_id++),
      hardware_(backend_->hardware()),
      name_(hardware_.device_name()),
      is_host_(find_extension<IHost>(*backend_) != nullptr),
      pinning_(find_extension<IPinning>(*backend_)),
      pitched_(find_extension<IPitchedCopies>(*backend_)),
      profiler_(find_extension<IProfiler>(*backend_)),
      observed_(profiler_ || recording()),
      pool_(*backend_, hardware_, cache_limit(is_host_, hardware_)),
      modules_(*this) {
  if (is_host_) inline_stream_ = track(nullptr);
}

DeviceState::~DeviceState() {
  for (const auto& timeline : timelines_) timeline->retire();
  if (default_stream_) default_stream_->attachments.clear();
  attachments_.clear();
  try {
    pool_.release_cached();  // Other devices' streams may still be copying from these blocks.
  } catch (...) {            // Ignored: there is nobody left to tell.
  }
  modules_.clear();
  backend_->close();
}

std::shared_ptr<StreamState> DeviceState::track(std::unique_ptr<IStream> stream) {
  auto state = std::make_shared<StreamState>(
      *this, std::make_shared<Timeline>(backend_, name_, std::move(stream)));
  const std::lock_guard lock(mutex_);
  if (timelines_.size() >= prune_at_) {
    bool kept_a_failure = false;
    std::erase_if(timelines_, [&](const std::shared_ptr<Timeline>& timeline) {
      if (!timeline->closed()) return false;
      const Progress progress = timeline->last().poll();
      if (progress == Progress::kPending) return false;
      if (progress == Progress::kFailed && !timeline->reported() && !kept_a_failure) {
        kept_a_failure = true;
        return false;
      }
      timeline->retire();
      return true;
    });
    prune_at_ = 2 * timelines_.size() + 8;
  }
  timelines_.push_back(state->timeline);
  return state;
}

std::shared_ptr<StreamState> DeviceState::adopt(std::unique_ptr<IStream> stream) {
  std::shared_ptr<StreamState> state = track(std::move(stream));
  state->keep_device = shared_from_this();
  return state;
}

std::shared_ptr<StreamState> DeviceState::renew_default_stream() {
  std::unique_lock lock(default_lock_);
  const std::shared_ptr<StreamState> old = default_stream_;
  const bool is_inherited = old && default_checked_in_ != generation();
  lock.unlock();
  // A stream that had work when the process forked has failed, through no fault of the child's.
  const bool works = old && !old->timeline->reported() &&
                     (!is_inherited || old->timeline->drain_point().poll() != Progress::kFailed);
  const std::shared_ptr<StreamState> chosen = works ? old : track(backend_->create_stream());
  lock.lock();
  if (default_stream_ == old) default_stream_ = chosen;
  default_checked_in_ = generation();
  std::shared_ptr<StreamState> result = default_stream_;
  lock.unlock();  // Before `old` or `chosen` is closed.
  return result;
}

ITenants& DeviceState::make_tenants(std::unique_ptr<ITenants> (*make)(DeviceState&)) {
  const std::lock_guard lock(mutex_);
  if (!owned_tenants_) {
    owned_tenants_ = make(*this);
    tenants_ = owned_tenants_.get();
  }
  return *owned_tenants_;
}

void DeviceState::set_budget(std::size_t bytes) {
  pool_.set_budget(bytes);
  if (ITenants* const tenants = tenants_) tenants->fit_budget();
  pool_.fit_cache_to_budget();
}

void DeviceState::synchronize() {
  default_stream();  // So that a lost device says so even when it has no stream.
  std::vector<std::shared_ptr<Timeline>> timelines;
  {
    const std::lock_guard lock(mutex_);
    timelines = timelines_;
  }
  std::vector<Stamp> ends;
  ends.reserve(timelines.size());
  for (const auto& timeline : timelines) ends.push_back(timeline->drain_point());
  for (const Stamp& end : ends) end.host_wait(Need::kOrder);
  for (const Stamp& end : ends) {
    if (!end.done() && !end.timeline->reported()) end.timeline->report();
  }
}

std::optional<Route> DeviceState::route_from(const DeviceState& source) {
  const std::lock_guard lock(routes_lock_);
  const auto found = routes_.find(source.id_);
  return found == routes_.end() ? std::nullopt : std::optional(found->second);
}

void DeviceState::remember_route(const DeviceState& source, Route route) {
  const std::lock_guard lock(routes_lock_);
  routes_[source.id_] = route;
}

void DeviceState::count_transfer(DeviceState& source, DeviceState& target,
                                 std::size_t bytes) noexcept {
  if (&source == &target) return;
  source.bytes_out_ += bytes;
  ++source.transfers_out_;
  target.bytes_in_ += bytes;
  ++target.transfers_in_;
}

Stats DeviceState::stats() {
  Stats stats;
  stats.bytes_in = bytes_in_;
  stats.bytes_out = bytes_out_;
  stats.transfers_in = transfers_in_;
  stats.transfers_out = transfers_out_;
  stats.evicted_bytes = evicted_;
  pool_.add_to(stats);
  return stats;
}

}  // namespace ferry::detail
