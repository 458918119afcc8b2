#include "ferry/tensor/detail/movement/transfer.h"

#include "ferry/framework/detail/interruption.h"
#include "ferry/tensor/detail/movement/pinning.h"
#include "ferry/tensor/detail/movement/staging.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {
namespace {

using Outcome = Transfer::Outcome;

// A relay has only one worker thread. Above this size, it is faster to wait for the source and then
// stage on several threads.
constexpr std::size_t kLargestRelayedUpload = std::size_t{16} << 20;

enum class Method { kDirect, kPinned, kStaged, kRelayed };

bool has_ended(const Stamps& stamps) {
  return std::ranges::all_of(stamps,
                             [](const Stamp& stamp) { return stamp.poll() != Progress::kPending; });
}

/// One call of `Transfer::run`.
class Runner {
 public:
  Runner(Transfer& transfer, FunctionRef<void(const Outcome&)> note)
      : job_(transfer),
        note_(note),
        link_(link_between(transfer.source, transfer.target)),
        runner_(link_.runner()) {}

  void run() {
    method_ = choose_method();
    // A download to memory that is not pinned may block inside the driver, where Ctrl-C cannot
    // interrupt it. So wait for the source here first.
    if (host_waits() && method_ != Method::kPinned && Interruption::is_possible())
      wait_for({{}, job_.source_work.data}, calling_thread());
    if (method_ == Method::kStaged) {
      run_staged();
    } else if (method_ == Method::kRelayed) {
      run_relayed();
    } else if (!try_on_writers_stream()) {
      run_plain();
    }
    DeviceState::count_transfer(link_.from, link_.to, job_.regions.bytes());
  }

 private:
  bool is_upload() const noexcept { return link_.route == Route::kTargetPulls; }
  bool host_waits() const noexcept { return job_.lead.kind == Lead::Kind::kHost; }
  bool is_save() const noexcept { return job_.purpose != Transfer::Purpose::kCopy; }
  bool is_small() const noexcept { return job_.regions.bytes() <= kLeastWorthAStream; }
  const Copy& far_side() const noexcept { return is_upload() ? job_.source : job_.target; }
  const Copy& near_side() const noexcept { return is_upload() ? job_.target : job_.source; }
  const native::FlatBox& host_box() const {
    return *boost::unsafe_any_cast<native::FlatBox>(&far_side().block->memory);
  }

  /// Memory is pinned if it is transferred repeatedly, or if staging would block the caller until
  /// other work has ended.
  Method choose_method() {
    if (!far_side().device->is_host() || runner_.is_host()) return Method::kDirect;
    const HostEnd host{host_box(), is_upload() ? Side::kSource : Side::kTarget, job_.regions};
    IPinning* const pinning = runner_.pinning();
    if (!pinning) {
      // This backend does not pin, but may share its driver with one that does, and so cannot cross
      // that backend's pins either.
      host.split_at_pins();
      return Method::kDirect;
    }
    if (host.is_in_one_pin(*pinning)) return Method::kPinned;
    const bool data_is_late = is_upload() && !has_ended(job_.source_work.data);
    const bool must_not_block = is_upload() ? data_is_late || !has_ended(job_.target_work.order) ||
                                                  !has_ended(job_.target_work.data)
                                            : !host_waits();
    if (host.try_to_pin(*pinning, must_not_block)) {
      host.split_at_pins();
      return Method::kPinned;
    }
    // The driver stages a small download as fast by itself. It must lie in one chunk, because
    // another thread may be pinning a neighbouring chunk just now.
    if (!is_upload() && host_waits() && is_small() && job_.regions.rows() == 1 &&
        host.is_in_one_chunk())
      return Method::kDirect;
    const bool relays = is_upload() ? data_is_late && job_.regions.bytes() <= kLargestRelayedUpload
                                    : must_not_block;
    return relays ? Method::kRelayed : Method::kStaged;
  }

  /// What the copying stream must wait for on the source's side. A save waits only for order, so
  /// that it does not fail with the source's writer.
  Dependencies source_waits() const {
    return is_save() ? Dependencies{{}, job_.source_work.data} : job_.source_work;
  }
  Dependencies all_waits() const {
    Dependencies all = source_waits();
    all.add(job_.target_work);
    return all;
  }

  Lane lane() const noexcept {
    if (is_save()) return Lane::kSave;
    return host_waits() ? Lane::kExpress : is_upload() ? Lane::kIn : Lane::kOut;
  }
  void borrow_stream(Lane lane, const Dependencies& waits) {
    borrowed_ =
        runner_.transfer_streams().choose(lane, waits.data, waits.order, job_.target.storage.id());
    stream_ = borrowed_->timeline.get();
  }

  void run_plain() {
    const Dependencies waits = all_waits();
    stream_ = job_.lead.stream;
    if (!stream_ || stream_->device() != &runner_.backend()) borrow_stream(lane(), waits);
    stream_->protect_results();
    wait_for(waits, *stream_);
    noting([&] {
      {
        const std::optional<Span> span = observe();
        call(stream_->backend());
      }
      // Only where a stream runs host code can it decide by itself to try again.
      if (job_.purpose == Transfer::Purpose::kEviction &&
          find_extension<IHostFunctions>(stream_->backend()))
        follow_with_retry(waits);
    });
  }

  /// If the next owner of the block waited for the save itself, a failed save would fail it too,
  /// though it has no use for the bytes. So a second stream checks the outcome and repeats a failed
  /// save, and the next owner waits for that stream instead.
  void follow_with_retry(const Dependencies& waits) {
    const Stamp first = stream_->now();
    first.mark();
    Dependencies after = waits;
    after.order.add(first);
    const std::shared_ptr<StreamState> follower = runner_.transfer_streams().choose(
        Lane::kFollow, after.data, after.order, job_.target.storage.id());
    wait_for(after, *follower->timeline);
    follower->timeline->enqueue([first, link = link_, source = job_.source.block->memory,
                                 target = job_.target.block->memory, regions = job_.regions] {
      if (first.poll() == Progress::kDone) return;
      const std::unique_ptr<IStream> stream = link.runner().backend().create_stream();
      link.enqueue(source, target, regions, *stream);
      stream->synchronize();
      first.timeline->excuse_failure();
    });
    borrowed_ = follower;
    stream_ = follower->timeline.get();
  }

  void run_staged() {
    // The calling thread touches the host's side itself, so it must wait for that side's work.
    const Dependencies& device_work = is_upload() ? job_.target_work : job_.source_work;
    wait_for(is_upload() ? job_.source_work : job_.target_work, calling_thread());
    borrow_stream(Lane::kExpress, device_work);
    wait_for(device_work, *stream_);
    noting([&] {
      const std::optional<Span> span = observe();
      is_upload() ? staging().upload(host_box().data()) : staging().download(host_box().data());
    });
  }

  void run_relayed() {
    // An upload's stream waits for the worker, and so in effect for the source too.
    borrow_stream(lane(), is_upload() ? all_waits() : source_waits());
    wait_for(is_upload() ? job_.target_work : source_waits(), *stream_);
    noting([&] {
      const std::optional<Span> span = observe();
      is_upload() ? staging().relay_upload(host_box().data(), job_.source_work, worker_)
                  : staging().relay_download(host_box().data(), job_.target_work, worker_);
    });
  }

  Staging staging() {
    return {link_, near_side().block->memory, job_.regions, *stream_, has_begun_};
  }

  /// Puts a small download that the host is waiting for on the stream that wrote the bytes, which
  /// saves a wait between streams. Returns false unless that stream has no later work.
  bool try_on_writers_stream() {
    const Stamps& data = job_.source_work.data;
    if (!host_waits() || method_ != Method::kPinned || !is_small() || runner_.observed() ||
        data.size() != 1) {
      return false;
    }
    const Stamp& write = data.front();
    const auto is_before_write = [&](const Stamp& stamp) {
      return stamp.timeline == write.timeline && stamp.seq <= write.seq;
    };
    if (write.timeline->device() != &runner_.backend() ||
        !std::ranges::all_of(job_.target_work.order, is_before_write)) {
      return false;
    }
    visit_ = write.timeline->visit_after(write.seq);
    if (!visit_) return false;
    stream_ = write.timeline.get();
    noting([&] { call(stream_->backend()); });
    return true;
  }

  void call(IStream& stream) const {
    link_.enqueue(job_.source.block->memory, job_.target.block->memory, job_.regions, stream);
  }

  std::optional<Span> observe() const {
    if (!runner_.observed()) return std::nullopt;
    constexpr std::array kMethods{"direct", "pinned", "staged", "relayed"};
    const Cause cause(job_.source.storage.name(), job_.label.begin, job_.label.end, nullptr);
    return std::optional<Span>(
        std::in_place,
        Activity{Activity::Kind::kTransfer, link_.from.name() + " -> " + link_.to.name(),
                 job_.regions.bytes(), kMethods[static_cast<std::size_t>(method_)]},
        &runner_, stream_);
  }

  template <class Enqueue>
  void noting(Enqueue enqueue) {
    try {
      enqueue();
    } catch (...) {
      const bool has_begun = has_begun_ || (!is_upload() && worker_.timeline);
      finish(has_begun ? Outcome::Extent::kSome : Outcome::Extent::kNone);
      throw;
    }
    finish(Outcome::Extent::kAll);
  }

  void finish(Outcome::Extent extent) {
    const std::uint64_t seq = stream_->seq();
    visit_.reset();
    // Record an event now. Someone is about to wait for this transfer, and must not wait for later
    // work too.
    if (!stream_->is_inline() && (borrowed_ || !job_.lead.has_more)) stream_->try_mark(seq);
    const Point on_device(*stream_, seq);
    Point on_host = on_device;
    if (method_ == Method::kStaged || method_ == Method::kRelayed)
      on_host = {worker_.timeline ? *worker_.timeline : calling_thread(), worker_.seq};
    try {
      note_({extent, is_upload() ? on_host : on_device, is_upload() ? on_device : on_host});
    } catch (const std::bad_alloc&) {
      // The cells could not record the transfer, so nobody would wait for it later. Wait for it
      // here.
      on_device.stamp().wait_quietly();
      worker_.wait_quietly();
      throw;
    }
  }

  Transfer& job_;
  FunctionRef<void(const Outcome&)> note_;
  const Link link_;
  DeviceState& runner_;
  Method method_ = Method::kDirect;
  Timeline* stream_ = nullptr;
  std::shared_ptr<StreamState> borrowed_;
  std::optional<Timeline::Visit> visit_;
  Stamp worker_;
  std::atomic<bool> has_begun_{false};
};

}  // namespace

void wait_for(const Dependencies& dependencies, Timeline& stream) {
  for (const Stamp& stamp : dependencies.data) stream.wait(stamp, Need::kData);
  for (const Stamp& stamp : dependencies.order) stream.wait(stamp, Need::kOrder);
}

void Transfer::run(FunctionRef<void(const Outcome&)> note) { Runner(*this, note).run(); }

}  // namespace ferry::detail
