// What a communicator's handles share, and how a call's work is ordered with streams.
#pragma once

#include <atomic>
#include <boost/container/small_vector.hpp>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>
#include <vector>

#include "ferry/mpi/communicator.h"
#include "ferry/mpi/detail/link.h"
#include "ferry/tensor/view.h"

namespace ferry::mpi::detail {

/// The state behind a `Communicator`.
class Session {
 public:
  explicit Session(MPI_Comm parent);
  /// Does not wait for other ranks.
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  static Session& of(const Communicator& communicator) noexcept {
    return *ferry::detail::Handles::state(communicator);
  }

  int rank() const noexcept { return link_->rank(); }
  int size() const noexcept { return link_->size(); }
  int local_rank() const noexcept { return local_rank_; }
  bool has_direct_cuda() const noexcept { return has_direct_cuda_; }
  Traffic traffic() const noexcept;

 private:
  friend class Call;

  const std::shared_ptr<Link> link_;
  int local_rank_ = 0;
  bool has_direct_cuda_ = false;
  const int exceptions_at_birth_ = std::uncaught_exceptions();
  std::atomic<std::uint64_t> bytes_sent_{0}, bytes_received_{0};
  std::atomic<std::uint64_t> messages_sent_{0}, messages_received_{0};

  std::mutex mutex_;  // Guards the members below. A `Call` holds it for its lifetime.
  /// The *wire*: a host stream that makes the MPI calls, in order, for calls that do not block.
  std::optional<Stream> wire_;
  bool wire_has_work_ = false;
  std::optional<Device> last_device_;  // Of the latest call that used the wire.
  /// A stream for each device that uploads received elements, so the user's streams need not wait.
  std::vector<Stream> upload_streams_;
  std::unordered_set<std::uint64_t> agreed_;  // The keys that `Call::agree_once` has checked.
};

/// Holds open the accesses to the buffers of one step, and gives their addresses.
class Guards {
 public:
  explicit Guards(const Stream& stream) : stream_(stream) {}

  /// The pointer is not const, because `Link::Buffer` serves for both sends and receives.
  void* read(const AnyView& view);
  void* write_only(const AnyView& view);
  void* read_write(const AnyView& view);
  /// Keeps the memory from being freed or reused.
  std::shared_ptr<void> retain() const;

 private:
  const Stream& stream_;
  boost::container::small_vector<Access<const std::byte>, 8> reads_;
  boost::container::small_vector<Access<std::byte>, 8> writes_;
};

/// One collective call in progress. Its steps run on the *carrier*: the host's default stream (the
/// calling thread) if the call blocks, and otherwise the session's wire.
class Call {
 public:
  using Work = std::function<void(Link&, const Step&)>;

  /// Takes the session's lock. Throws if the thread may not call MPI, or `stream` is being
  /// captured.
  Call(Session& session, const Stream& stream, const char* name);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// Gives the call its number. Throws if the communicator has failed.
  void begin(const Signature& signature);
  /// Runs `body`. If that throws, the communicator fails, and other ranks hear why.
  template <class Body>
  auto guarded(Body body) {
    try {
      return body();
    } catch (...) {
      session_.link_->report(step_);
      throw;
    }
  }

  std::uint64_t number() const noexcept { return step_.call; }
  const Stream& stream() const noexcept { return stream_; }
  /// The host stream on which the call's buffers are to be accessed.
  const Stream& carrier() const noexcept { return carrier_; }
  /// Whether the carrier is the calling thread.
  bool blocks() const noexcept { return blocks_; }
  /// Makes the calling thread the carrier for the rest of this call.
  void block();
  /// A stream on the call's device that has none of the user's work. For the host, the carrier.
  Stream upload_stream();

  /// Runs `work` on the carrier as the call's next step. `guards` must cover the memory it uses.
  void run(const Guards& guards, Work work);
  /// Runs the next step on the calling thread, after waiting for the steps on the wire.
  template <class Function>
  void run_now(const Guards& guards, const Function& function) {
    finish_earlier_calls();
    try {
      function(*session_.link_, step_);
    } catch (...) {
      session_.link_->watch().keep(guards.retain());
      throw;
    }
    ++step_.round;
  }
  /// Blocks until every rank has made the same calls as this one, or throws.
  void agree();
  /// Calls `agree`, unless the ranks have agreed on a call with this key before.
  void agree_once(std::uint64_t key);

  void count(const Traffic& traffic) noexcept;

 private:
  void finish_earlier_calls();

  Session& session_;
  const std::lock_guard<std::mutex> lock_;
  const Stream& stream_;
  Stream carrier_;
  bool blocks_ = true;
  Step step_;
};

}  // namespace ferry::mpi::detail
