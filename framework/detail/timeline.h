// A stream's progress as sequence numbers, and the waits between streams.
#pragma once

#include <algorithm>
#include <atomic>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/extensions.h"
#include "ferry/framework/host_stream.h"

namespace ferry::detail {

class Timeline;

enum class Progress { kPending, kDone, kFailed };

/// Why one piece of work waits for another. With `kData` the waiter reads the other's results, and
/// so fails if the other fails. With `kOrder` it only has to come later, as when it reuses the
/// memory.
enum class Need { kOrder, kData };

/// A point on a timeline. A stamp with no timeline counts as already passed.
struct Stamp {
  std::shared_ptr<Timeline> timeline;
  std::uint64_t seq = 0;

  /// Whether the work up to the point is known to have succeeded. Does not call the backend.
  bool done() const noexcept;
  /// Whether that work is known to have failed, or to follow a failure. Does not call the backend.
  bool failed() const noexcept;
  /// Asks the backend, if an event covers the point. Never blocks.
  Progress poll() const;
  /// Like `poll`. If the stream has failed, also finds out where, so that `failed` is accurate.
  Progress refresh() const;
  /// Records an event, unless one has already been recorded at or after the point.
  void mark() const;
  /// Like `mark`, but ignores errors. For callers that can make do with an event recorded later.
  void try_mark() const noexcept;
  /// Blocks until the point has been passed.
  void host_wait(Need need) const;
  /// Like `host_wait(Need::kOrder)`, for callers that can neither throw nor keep the stamp for
  /// later.
  void wait_quietly() const noexcept;

  bool operator==(const Stamp&) const = default;
};

/// At most one stamp for each timeline: the latest.
class Stamps : public boost::container::small_vector<Stamp, 2> {
 public:
  void add(const Stamp& stamp);
  /// Forgets the stamps whose work has ended, whether it succeeded or failed.
  void forget_ended();
  /// Forgets those that are known to have ended. Asks no backend.
  void forget_known_ended() noexcept;
};

/// The core's record of one stream's progress. All work enqueued between two recorded events shares
/// one sequence number, so taking a stamp only reads a counter. A timeline outlives its stream for
/// as long as stamps refer to it.
class Timeline : public std::enable_shared_from_this<Timeline> {
 public:
  /// A null `stream` stands for the calling thread, whose work is finished when it returns.
  Timeline(std::shared_ptr<IDevice> device, std::string device_name,
           std::unique_ptr<IStream> stream);

  /// Never zero, and never used again.
  std::uint64_t id() const noexcept { return id_; }
  bool is_inline() const noexcept { return is_inline_; }
  const std::string& device_name() const noexcept { return device_name_; }
  /// Identifies the device. It may have been destroyed, so compare the pointer but never follow it.
  const IDevice* device() const noexcept { return device_key_; }
  /// Valid until `close`.
  IStream& backend() const noexcept { return *stream_; }

  /// The number that covers all work enqueued so far.
  std::uint64_t seq() const noexcept { return next_.load(); }
  Stamp now() { return is_inline_ ? Stamp{} : Stamp{shared_from_this(), seq()}; }
  /// The point of the latest event. On a closed timeline it covers everything.
  Stamp last() { return {shared_from_this(), seq() - 1}; }
  /// A point after all work so far, whether or not the stream is closed meanwhile.
  Stamp drain_point();
  bool done(std::uint64_t seq) const noexcept { return seq <= done_.load(); }

  bool ended(std::uint64_t seq) const noexcept { return seq <= ended_.load(); }
  /// Whether the work is at or after a failure that `locate_failure` has found.
  bool doomed(std::uint64_t seq) const noexcept { return failure_located_.load() && !done(seq); }
  /// Asks the backend how much of the work before a failure succeeded. Never blocks.
  void locate_failure();

  /// Throws if the stream cannot take new work.
  void check() {
    touch(seq());
    if (reported()) report();
    if (usable_) usable_->check_usable();
  }
  /// Like `check`, for an access that may enqueue nothing.
  void check_access() {
    if (reported()) report();
    if (usable_) usable_->check_access();
  }

  /// Says that work numbered `seq` has been, or is about to be, enqueued.
  void touch(std::uint64_t seq) noexcept { touched_.store(seq, std::memory_order_relaxed); }

  /// Says that a guard has ended, whose work is numbered `seq`.
  void note_results(std::uint64_t seq) noexcept { results_.store(seq, std::memory_order_relaxed); }
  /// Call this before enqueuing work that can fail by itself, such as a copy or a wait. It records
  /// an event if a guard has ended since the last one. Otherwise the guard's work and the new work
  /// would share a sequence number, and a failure of the new work would lose the guard's results
  /// too.
  void protect_results() {
    if (results_.load(std::memory_order_relaxed) > marked_.load()) record_after_results();
  }

  /// Keeps the stream from closing, so that a caller with no handle to it can enqueue on it.
  using Visit = std::unique_lock<Mutex>;
  /// Starts a visit, if the stream is usable and the core knows of no work on it after `seq`. Work
  /// enqueued during the visit gets a later number than `seq`.
  std::optional<Visit> visit_after(std::uint64_t seq);

  /// Starts the backend's capture, for work that is enqueued directly on the backend's stream.
  /// First records an event for all work so far, because none can be recorded during the capture.
  void begin_capture(ICapturing& backend);

  void enqueue(std::function<void()> function);
  /// Holds this stream's later work until `stamp`. The calling thread's timeline blocks.
  void wait(const Stamp& stamp, Need need);
  void synchronize();

  Progress poll(std::uint64_t seq);
  void mark(std::uint64_t seq);
  void try_mark(std::uint64_t seq) noexcept;
  void host_wait(std::uint64_t seq, Need need);
  /// What `host_wait` would wait for, once the point is marked.
  std::vector<std::shared_ptr<IEvent>> events_covering(std::uint64_t seq);

  /// Records a final event and destroys the backend's stream.
  void close() noexcept;
  bool closed() const noexcept { return closed_.load(); }
  /// Closes, waits, and lets go of every backend object, for a device that is going away.
  void retire() noexcept;

  /// `failed` says whether a failure has been seen, and `reported` whether it has been thrown.
  bool failed() const noexcept { return failed_.load(); }
  bool reported() const noexcept { return reported_.load(std::memory_order_acquire); }
  /// Counts the failure as reported. For an internal stream whose failed work has been done again.
  void excuse_failure() noexcept { reported_ = true; }
  /// Throws the failure that has been seen.
  [[noreturn]] void report();

  /// Whether the calling thread is running, or destroying, a function of some stream.
  static bool inside_function() noexcept;

 private:
  /// A recorded event, which covers all work numbered up to `seq`.
  struct Marker {
    std::uint64_t seq = 0;
    // Set only in the copy that `find_marker` returns, because a device must outlive its events.
    std::shared_ptr<IDevice> device;
    std::shared_ptr<IEvent> event;
    // The same point on `helper_`. Set only if that stream had unfinished or failed work.
    std::shared_ptr<IEvent> helper_event;
  };
  class Function;

  /// The first marker that covers `seq`. Empty if there is none, or the work has succeeded.
  /// `holder` is a device that the caller keeps alive, and that the result therefore need not own.
  std::optional<Marker> find_marker(std::uint64_t seq, const IDevice* holder = nullptr);
  void record_after_results();
  std::uint64_t record_locked(bool cheaply = false);
  bool try_record_locked() noexcept;
  void thin_markers();
  void remember_source(Timeline& source);
  void mark_reported();
  Progress observe(const Marker& marker, bool block);
  void succeed(std::uint64_t seq) noexcept;
  void fail(std::uint64_t seq, std::exception_ptr failure) noexcept;
  void refuse_own_function(std::uint64_t seq) const;
  HostStream& helper_locked();
  bool wait_locked(Marker& marker, Need need, bool source_failed);
  bool bridge_locked(const std::shared_ptr<IEvent>& event);

  const IDevice* const device_key_;
  const std::string device_name_;
  const std::uint64_t id_;
  const bool is_inline_;
  const bool recording_;

  // Held around calls that enqueue, so that markers are in the stream's order.
  Mutex submit_mutex_;
  std::unique_ptr<IStream> stream_;
  IHostFunctions* functions_ = nullptr;
  IGates* gates_ = nullptr;
  IStreamCheck* usable_ = nullptr;
  ICheapEvents* cheap_events_ = nullptr;
  // While a gate pauses the backend's stream, this runs the host function, or waits for the other
  // backend's event, and then opens the gate.
  std::unique_ptr<HostStream> helper_;
  std::uint64_t last_wait_id_ = 0;
  std::uint64_t last_wait_seq_ = 0;
  std::size_t marker_limit_ = 64;
  std::size_t markers_at_last_record_ = 0;

  SpinLock lock_;
  std::shared_ptr<IDevice> device_;
  std::deque<Marker> markers_;
  // The timelines whose failure this one would inherit.
  std::vector<std::pair<std::uint64_t, std::weak_ptr<Timeline>>> sources_;
  std::exception_ptr failure_;
  std::uint64_t first_failed_ = UINT64_MAX;

  std::atomic<std::uint64_t> next_{1};
  std::atomic<std::uint64_t> touched_{0};
  std::atomic<std::uint64_t> results_{0};
  std::atomic<std::uint64_t> marked_{0};  // An event was recorded here.
  std::atomic<std::uint64_t> done_{0};    // All work up to here succeeded.
  std::atomic<std::uint64_t> ended_{0};   // All work up to here has stopped.
  std::atomic<bool> failed_{false};
  std::atomic<bool> failure_located_{false};
  std::atomic<bool> reported_{false};
  std::atomic<bool> closed_{false};
};

inline bool Stamp::done() const noexcept { return !timeline || timeline->done(seq); }

inline bool Stamp::failed() const noexcept { return timeline && timeline->doomed(seq); }

}  // namespace ferry::detail
