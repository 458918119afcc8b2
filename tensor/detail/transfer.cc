#include "ferry/tensor/detail/transfer.h"

#include "ferry/backends/native/pages.h"
#include "ferry/tensor/detail/ordering.h"
#include "ferry/tensor/detail/routes.h"
#include "ferry/tensor/detail/staging.h"

namespace ferry::detail {
namespace {

// Up to here, hopping to another stream would cost more than the copy.
constexpr std::size_t kSmallCopy = std::size_t{64} << 10;

constexpr std::size_t kManyFragments = 32;

enum class Method { kDirect, kPinned, kStaged };

bool has_ended(const Stamps& stamps) {
  return std::ranges::all_of(stamps,
                             [](const Stamp& stamp) { return stamp.poll() != Progress::kPending; });
}

class Transfer {
 public:
  Transfer(const Site& source, const Site& target, const Ranges& ranges, Timeline* preferred)
      : source_(source),
        target_(target),
        ranges_(ranges),
        route_(find_route(source.copy, target.copy)),
        runner_(runner_of(route_, source.copy, target.copy)),
        host_waits_(preferred && preferred->is_inline()),
        stream_(preferred && preferred->device() == &runner_.backend() ? preferred : nullptr) {
    if (route_ == Route::kNone) throw_no_route(*source.copy.device, *target.copy.device);
    regions_.reserve(ranges.size());
    for (const Range range : ranges) {
      regions_.push_back({source.place(range).begin - source.copy.extent.begin,
                          target.place(range).begin - target.copy.extent.begin, range.size()});
      bytes_ += range.size();
    }
  }

  void run() {
    gather();
    method_ = choose_method();
    if (method_ == Method::kStaged) {
      run_staged();
    } else if (!try_on_writers_stream()) {
      if (!stream_)
        borrow_stream(host_waits_ ? Lane::kExpress : is_upload() ? Lane::kIn : Lane::kOut);
      dependencies_.enqueue_on(*stream_);
      stamping([&] {
        const std::optional<Span> span = observe(stream_);
        call();
      });
    }
    DeviceState::count_transfer(*source_.copy.device, *target_.copy.device, bytes_);
  }

 private:
  bool is_upload() const noexcept { return route_ == Route::kTargetPulls; }
  std::span<const Region> regions() const noexcept { return {regions_.data(), regions_.size()}; }
  const Copy& far_side() const noexcept { return (is_upload() ? source_ : target_).copy; }

  const native::FlatBox& host_box() const {
    return *boost::unsafe_any_cast<native::FlatBox>(&far_side().block->memory);
  }

  void gather() {
    // The calling thread's timeline has waited for nothing, like a stream not yet chosen.
    const Timeline& waiter = stream_ ? *stream_ : calling_thread();
    dependencies_ = {};
    for (const Site* site : {&source_, &target_}) {
      const bool reads = site == &source_;
      const std::lock_guard held(site->storage.lock);
      if (reads && source_is_at_rest()) continue;
      for (const Range range : ranges_) {
        if (dependencies_.add(site->copy, site->place(range), waiter, reads, !reads) || !reads)
          continue;
        throw Error(ErrorCode::kDevice, "the transfer to " + site->copy.device->name() + " failed");
      }
      if (!dependencies_.empty()) site->storage.crossings.crossed();
    }
  }

  /// Whether there are many fragments, and they and their gaps are current and finished in the
  /// source. Needs its lock.
  bool source_is_at_rest() const {
    return ranges_.size() >= kManyFragments &&
           source_.copy.cells.all(source_.place(hull(ranges_)), [](const Cell& cell) {
             return cell.current && cell.write.done();
           });
  }

  /// Pinning costs more than one staged trip, so it is for memory that travels again, and for
  /// copies that would otherwise block the caller until other work has ended.
  Method choose_method() {
    if (!runner_.pinning() || !far_side().device->is_host()) return Method::kDirect;
    Pages* const pages = Pages::of(host_box());
    if (pages && pages->is_pinned(*runner_.pinning())) return Method::kPinned;
    if (is_upload() && stream_) {
      // What staging on another stream would wait for.
      Timeline* const preferred = std::exchange(stream_, nullptr);
      gather();
      stream_ = preferred;
    }
    const bool must_not_block =
        is_upload() ? !has_ended(dependencies_.data) || !has_ended(dependencies_.order)
                    : !host_waits_;
    if (pages && (pages->travels_again(bytes_) || must_not_block) && pages->pin(*runner_.pinning()))
      return Method::kPinned;
    if (is_upload()) return Method::kStaged;
    // Failing that, the backend blocks or not, as it can.
    return host_waits_ && (bytes_ > kSmallCopy || regions_.size() > 1) ? Method::kStaged
                                                                       : Method::kDirect;
  }

  void borrow_stream(Lane lane) {
    borrowed_ = runner_.transfer_streams().choose(lane, dependencies_.data, dependencies_.order);
    stream_ = borrowed_->timeline.get();
  }

  void run_staged() {
    borrow_stream(Lane::kExpress);
    // The host touches its side itself, so it must wait for that side's work.
    for (const Stamp& stamp : is_upload() ? dependencies_.data : dependencies_.order) {
      stamp.host_wait(is_upload() ? Need::kData : Need::kOrder);
    }
    dependencies_.enqueue_on(*stream_);
    const Staging staging{runner_, (is_upload() ? target_ : source_).copy.block->memory, *stream_};
    stamping([&] {
      const std::optional<Span> span = observe(stream_);
      is_upload() ? staging.upload(host_box().data(), regions())
                  : staging.download(host_box().data(), regions());
    });
  }

  /// For a small download that the host is waiting for, if the writer has nothing else to do.
  bool try_on_writers_stream() {
    if (!host_waits_ || method_ != Method::kPinned || bytes_ > kSmallCopy || runner_.observed() ||
        dependencies_.data.size() != 1) {
      return false;
    }
    const Stamp& write = dependencies_.data.front();
    const auto before_write = [&](const Stamp& stamp) {
      return stamp.timeline == write.timeline && stamp.seq <= write.seq;
    };
    if (write.timeline->device() != &runner_.backend() ||
        !std::ranges::all_of(dependencies_.order, before_write)) {
      return false;
    }
    std::optional<Timeline::Visit> visit = write.timeline->visit_after(write.seq);
    if (!visit) return false;
    stream_ = write.timeline.get();
    stamping([&] { call(); }, &visit);
    return true;
  }

  void call() const {
    if (call_route(route_, source_.copy, target_.copy, regions(), stream_->backend()) !=
        SyncResult::kEnqueued) {
      throw_no_route(*source_.copy.device, *target_.copy.device);
    }
  }

  std::optional<Span> observe(Timeline* stream) const {
    if (!runner_.observed()) return std::nullopt;
    constexpr std::array kMethods{"direct", "pinned", "staged"};
    const Range range = source_.place(hull(ranges_));
    const Cause cause(source_.storage.name(), range.begin, range.end, nullptr);
    return std::optional<Span>(
        std::in_place,
        Activity{Activity::Kind::kTransfer,
                 source_.copy.device->name() + " -> " + target_.copy.device->name(), bytes_,
                 kMethods[static_cast<std::size_t>(method_)]},
        &runner_, stream);
  }

  template <class Enqueue>
  void stamping(Enqueue enqueue, std::optional<Timeline::Visit>* visit = nullptr) {
    const auto finish = [&](Write write) {
      const std::uint64_t seq = stream_->seq();
      if (visit) visit->reset();
      stamp(seq, write);
    };
    try {
      enqueue();
    } catch (...) {
      finish(Write::kSpoiled);  // Some regions may be on their way.
      throw;
    }
    finish(&source_.storage == &target_.storage ? Write::kFetched : Write::kNew);
  }

  void stamp(std::uint64_t seq, Write write) {
    // Someone is about to wait for this, and must not wait for what is enqueued after it.
    if (!stream_->is_inline()) stream_->try_mark(seq);
    const bool host_is_done = method_ == Method::kStaged;
    Stamps to_mark;
    try {
      const bool one_span =
          stamp_source(host_is_done && is_upload() ? calling_thread() : *stream_, seq, to_mark);
      stamp_target(host_is_done && !is_upload() ? calling_thread() : *stream_, seq, write,
                   one_span);
    } catch (const std::bad_alloc&) {
      // Work that nothing remembers must not be left running.
      Stamp{stream_->shared_from_this(), seq}.wait_quietly();
      throw;
    }
    for (const Stamp& point : to_mark) point.try_mark();
  }

  // Stamping many fragments one by one takes longer than copying them. Where the gaps between them
  // are current on both sides and have no work on them, the whole span is stamped as if copied.

  /// Returns whether it stamped the span.
  bool stamp_source(Timeline& reader, std::uint64_t seq, Stamps& to_mark) {
    const Range span = source_.place(hull(ranges_));
    const std::lock_guard held(source_.storage.lock);
    if (source_is_at_rest()) {
      note_read(source_.copy, span, reader, seq, to_mark);
      return true;
    }
    for (const Range range : ranges_)
      note_read(source_.copy, source_.place(range), reader, seq, to_mark);
    return false;
  }

  void stamp_target(Timeline& writer, std::uint64_t seq, Write write, bool one_span) {
    const Stamp stamp = writer.is_inline() ? Stamp{} : Stamp{writer.shared_from_this(), seq};
    Copy& copy = target_.copy;
    const std::lock_guard held(target_.storage.lock);
    if (write == Write::kFetched) {
      copy.fetches.forget_done();
      copy.fetches.add(stamp);
      if (one_span && gaps_are_ready(writer))
        return copy.cells.assign(hull(ranges_), {true, true, stamp});
    }
    for (const Range range : ranges_) note_write(copy, target_.place(range), writer, seq, write);
  }

  bool gaps_are_ready(const Timeline& writer) const {
    for (std::size_t i = 1; i < ranges_.size(); ++i) {
      if (!is_ready(target_.copy, {ranges_[i - 1].end, ranges_[i].begin}, writer, true, true))
        return false;
    }
    return true;
  }

  const Site& source_;
  const Site& target_;
  const Ranges& ranges_;
  const Route route_;
  DeviceState& runner_;
  const bool host_waits_;
  Timeline* stream_;
  std::shared_ptr<StreamState> borrowed_;
  boost::container::small_vector<Region, 2> regions_;
  std::size_t bytes_ = 0;
  Dependencies dependencies_;
  Method method_ = Method::kDirect;
};

}  // namespace

void transfer(const Site& source, const Site& target, const Ranges& ranges, Timeline* preferred) {
  Transfer(source, target, ranges, preferred).run();
}

}  // namespace ferry::detail
