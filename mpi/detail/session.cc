#include "ferry/mpi/detail/session.h"

#include <thread>

#include "ferry/backends/native/host.h"
#include "ferry/backends/native/threads.h"
#include "ferry/framework/capturing.h"
#include "ferry/mpi/detail/check.h"
#include "ferry/mpi/detail/machine.h"
#include "ferry/mpi/detail/runtime.h"

namespace ferry::mpi::detail {
namespace {

/// One step in the wire's queue. If a kernel or download that the step depends on fails, the wire
/// destroys the ticket without running it. The destructor then tells the other ranks the error.
class Ticket {
 public:
  Ticket(std::shared_ptr<Link> link, const Step& step, const Event& ready,
         std::shared_ptr<void> memory, Call::Work work)
      : link_(std::move(link)),
        step_(step),
        ready_(ready),
        memory_(std::move(memory)),
        work_(std::move(work)) {
    link_->watch().hold();
  }
  ~Ticket() {
    if (work_) report_skipped();
    link_->watch().release();
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;

  void run() {
    try {
      std::exchange(work_, nullptr)(*link_, step_);
    } catch (...) {
      link_->report(step_);
      link_->watch().keep(memory_);
      throw;
    }
  }

 private:
  void report_skipped() noexcept {
    try {
      if (link_->watch().own_failure(step_)) return;
      ready_.query();  // Throws the error of the work that came before the step.
      throw Error(ErrorCode::kDevice, "a stream refused its messages");
    } catch (...) {
      link_->report(step_);
    }
  }

  std::shared_ptr<Link> link_;
  Step step_;
  Event ready_;
  std::shared_ptr<void> memory_;
  Call::Work work_;
};

}  // namespace

Session::Session(MPI_Comm parent) : link_(std::make_shared<Link>(parent)) {
  try {
    local_rank_ = share_machine(link_->communicator());
    has_direct_cuda_ = uses_direct_cuda();
  } catch (...) {
    link_->report({});
    link_->watch().leave(Watch::Leaving::kByException);
    throw;
  }
}

Session::~Session() {
  if (is_forked_child()) return;
  // Tell the other ranks now if this rank may be unable to answer their questions later: an
  // exception may end in MPI_Abort, and with no background thread it answers only inside Ferry.
  using enum Watch::Leaving;
  const bool is_unwinding = std::uncaught_exceptions() > exceptions_at_birth_;
  link_->watch().leave(is_unwinding ? kByException : may_use_threads() ? kQuietly : kAloud);
  attend_to_all();
}

Traffic Session::traffic() const noexcept {
  return {bytes_sent_, bytes_received_, messages_sent_, messages_received_};
}

void* Guards::read(const AnyView& view) {
  return const_cast<std::byte*>(reads_.emplace_back(view.read(stream_)).data());
}

void* Guards::write_only(const AnyView& view) {
  return writes_.emplace_back(view.write_only(stream_)).data();
}

void* Guards::read_write(const AnyView& view) {
  return writes_.emplace_back(view.read_write(stream_)).data();
}

std::shared_ptr<void> Guards::retain() const {
  const auto all = std::make_shared<std::vector<std::shared_ptr<void>>>();
  for (const auto& access : reads_) all->push_back(access.retain());
  for (const auto& access : writes_) all->push_back(access.retain());
  return all;
}

Call::Call(Session& session, const Stream& stream, const char* name)
    : session_(session), lock_(session.mutex_), stream_(stream), carrier_(host().default_stream()) {
  require_thread_level();
  ferry::detail::refuse_if_captured(stream, name);
  if (stream == carrier_ || !may_use_threads()) return;
  if (!session.wire_) session.wire_ = host().new_stream();
  carrier_ = *session.wire_;
  blocks_ = false;
}

Call::~Call() {
  if (step_.call != 0) session_.link_->watch().release();
}

void Call::begin(const Signature& signature) {
  step_ = session_.link_->watch().begin_call(signature);
}

void Call::block() {
  carrier_ = host().default_stream();
  blocks_ = true;
}

Stream Call::upload_stream() {
  const Device device = stream_.device();
  if (device.is_host()) return carrier_;
  for (const Stream& stream : session_.upload_streams_) {
    if (stream.device() == device) return stream;
  }
  return session_.upload_streams_.emplace_back(device.new_stream());
}

void Call::run(const Guards& guards, Work work) {
  if (blocks_) return run_now(guards, work);
  const auto ticket = std::make_shared<Ticket>(session_.link_, step_, carrier_.record(),
                                               guards.retain(), std::move(work));
  session_.wire_has_work_ = true;
  if (const Device device = stream_.device(); device != session_.last_device_) {
    finish_before_exit(device.hardware().backend);
    session_.last_device_ = device;
  }
  carrier_.enqueue([ticket] { ticket->run(); });
  ++step_.round;
  // With one core, the wire's thread cannot run until the caller's time slice ends. Yield, so that
  // earlier messages, and the device that waits for them, are not held up for that long.
  if (native::thread_count() == 1) std::this_thread::yield();
}

void Call::finish_earlier_calls() {
  if (!session_.wire_has_work_) return;
  session_.wire_->synchronize();
  session_.wire_has_work_ = false;
}

void Call::agree() {
  guarded([&] {
    run_now(Guards(carrier_), [](Link& link, const Step& step) { link.collective(step, {}); });
  });
}

void Call::agree_once(std::uint64_t key) {
  constexpr std::size_t kMostRemembered = 4096;
  if (session_.agreed_.contains(key)) return;
  agree();
  if (session_.agreed_.size() == kMostRemembered) session_.agreed_.clear();
  session_.agreed_.insert(key);
}

void Call::count(const Traffic& traffic) noexcept {
  // The lock makes this the only writer, so it needs no atomic addition.
  const auto add = [](std::atomic<std::uint64_t>& sum, std::uint64_t amount) {
    sum.store(sum.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  };
  add(session_.bytes_sent_, traffic.bytes_sent);
  add(session_.bytes_received_, traffic.bytes_received);
  add(session_.messages_sent_, traffic.messages_sent);
  add(session_.messages_received_, traffic.messages_received);
}

}  // namespace ferry::mpi::detail
