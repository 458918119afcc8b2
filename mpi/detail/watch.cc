#include "ferry/mpi/detail/watch.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ferry/mpi/detail/check.h"
#include "ferry/mpi/detail/sorted.h"

namespace ferry::mpi::detail {
namespace {

/// A rank that fails sends notices to this many ranks above and below its own number, which in a
/// small job is every rank. It also tells its `partners` and those it has exchanged messages with.
constexpr int kToldOnEachSide = 32;
constexpr std::size_t kLongestNote = 3500;

}  // namespace

Watch::Watch(MPI_Comm data, MPI_Comm control) : data_(data), control_(control) {
  MPI_Comm_rank(control_, &rank_);
  MPI_Comm_size(control_, &size_);
  counts_.resize(size_);
}

Step Watch::begin_call(const Signature& call) {
  const std::lock_guard lock(mutex_);
  if (has_left_) throw Error(ErrorCode::kInvalidArgument, "MPI has been finalised");
  if (failure_)
    throw Error(failure_->error.code(),
                std::string("the communicator has failed: ") + failure_->error.what());

  journal_.add(call);
  ++unfinished_;
  return {journal_.calls(), 0, *journal_.hash_at(journal_.calls())};
}

void Watch::hold() noexcept {
  const std::lock_guard lock(mutex_);
  ++unfinished_;
}

void Watch::release() noexcept {
  const std::lock_guard lock(mutex_);
  if (--unfinished_ == 0) posted_ = {journal_.calls(), UINT64_MAX};
}

bool Watch::has_failed_by(const Step& step) const noexcept {
  return failure_ && !failure_->step.is_after(step);
}

void Watch::reach(const Step& step) {
  if (has_failed_by(step)) throw Error(failure_->error);
  posted_ = step;
}

void Watch::post_collective(const Step& step) {
  const std::lock_guard lock(mutex_);
  reach(step);
  ++collectives_;
}

void Watch::fail(const Step& step, const Error& error) noexcept {
  const std::lock_guard lock(mutex_);
  set_failure(step, error);
}

void Watch::set_failure(const Step& step, const Error& error) {
  if (has_failed_by(step)) return;
  failure_.emplace(Failure{step, error});
  has_spread_failure_ = false;
}

void Watch::leave(Leaving how) noexcept {
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_left_, true) || how == Leaving::kQuietly) return;
  const std::string reason = how == Leaving::kByException ? ", because of an exception" : "";
  set_failure({journal_.calls() + 1}, {ErrorCode::kDevice, farewell().what() + reason});
}

Error Watch::farewell() const {
  return {ErrorCode::kDevice, "rank " + std::to_string(rank_) +
                                  " left the communicator before call " +
                                  std::to_string(journal_.calls() + 1)};
}

bool Watch::is_idle() const noexcept {
  const std::lock_guard lock(mutex_);
  return unfinished_ == 0;
}

void Watch::keep(std::shared_ptr<void> memory) {
  const std::lock_guard lock(mutex_);
  has_leftovers_ = true;
  kept_.push_back(std::move(memory));
}

void Watch::ask(int peer, const Step& step) {
  const std::lock_guard lock(mutex_);
  send(peer, Kind::kQuestion, step, {}, journal_.excerpt(step.call));
}

std::optional<Error> Watch::bad_news(std::optional<int> peer, const Step& step) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [from, notice] : notices_) {
    if (from == peer.value_or(from) && !notice.header.step.is_after(step))
      return Error(notice.header.code, notice.text);
  }
  return std::nullopt;
}

std::optional<Error> Watch::own_failure(const Step& step) const {
  const std::lock_guard lock(mutex_);
  if (!has_failed_by(step)) return std::nullopt;
  return failure_->error;
}

std::string Watch::excerpt(const Step& step) const {
  const std::lock_guard lock(mutex_);
  return journal_.excerpt(step.call);
}

std::vector<int> Watch::partners() const {
  std::vector<int> found;
  for (std::int64_t distance = 1; distance < size_; distance *= 2) {
    found.push_back(static_cast<int>((rank_ + distance) % size_));
    found.push_back(static_cast<int>((rank_ + size_ - distance) % size_));
  }
  return sorted_unique(std::move(found));
}

bool Watch::attend() noexcept {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return false;
  try {
    receive_all();
    std::erase_if(questions_, [&](const auto& each) { return answer(each.first, each.second); });
    if (failure_ && !std::exchange(has_spread_failure_, true)) spread_failure();
    outgoing_.remove_if([](Outgoing& note) {
      int is_sent = 0;
      check(MPI_Test(&note.request, &is_sent, MPI_STATUS_IGNORE), "MPI_Test");
      return is_sent != 0;
    });
    is_closed_ = has_left_ && unfinished_ == 0 && try_to_close();
  } catch (...) {
    set_failure({}, current_failure(rank_));
    has_leftovers_ = true;
    is_closed_ = has_left_ && unfinished_ == 0;
  }
  return !is_closed_;
}

void Watch::send(int peer, Kind kind, const Step& step, ErrorCode code, const std::string& text) {
  if (phase_ == Phase::kCountingNotes) return;
  ++notes_sent_less_received_;
  const Header header{kind, code, step, counts_[peer], collectives_};
  Outgoing& note = outgoing_.emplace_back();
  note.bytes.assign(reinterpret_cast<const char*>(&header), sizeof header) +=
      text.substr(0, kLongestNote);
  check(MPI_Isend(note.bytes.data(), static_cast<int>(note.bytes.size()), MPI_BYTE, peer, 0,
                  control_, &note.request),
        "MPI_Isend");
}

void Watch::send_notice(int peer) {
  send(peer, Kind::kNotice, failure_->step, failure_->error.code(), failure_->error.what());
}

void Watch::receive_all() {
  for (;;) {
    int has_one = 0, size = 0;
    MPI_Status status;
    check(MPI_Iprobe(MPI_ANY_SOURCE, 0, control_, &has_one, &status), "MPI_Iprobe");
    if (has_one == 0) return;
    MPI_Get_count(&status, MPI_BYTE, &size);
    std::string bytes(size, '\0');
    check(MPI_Recv(bytes.data(), size, MPI_BYTE, status.MPI_SOURCE, 0, control_, MPI_STATUS_IGNORE),
          "MPI_Recv");
    Header header{};
    std::memcpy(&header, bytes.data(), std::min(bytes.size(), sizeof header));
    --notes_sent_less_received_;
    (header.kind == Kind::kNotice ? notices_ : questions_)[status.MPI_SOURCE] = {
        header, bytes.substr(sizeof header)};
  }
}

bool Watch::answer(int peer, const Note& question) {
  const Header& asked = question.header;
  const std::uint64_t call = asked.step.call;
  const bool has_failed = has_failed_by(asked.step);
  const bool has_posted = !asked.step.is_after(posted_);
  // If this rank is so far ahead that its journal has dropped the call, the hashes cannot be
  // compared. Having posted fewer messages than the peer expects still shows that the calls differ.
  const bool is_short = counts_[peer].sent < asked.counts.received ||
                        counts_[peer].received < asked.counts.sent ||
                        collectives_ < asked.collectives;
  if (journal_.hash_at(call).value_or(asked.step.hash) != asked.step.hash ||
      (!has_failed && has_posted && is_short)) {
    set_failure(asked.step,
                {ErrorCode::kInvalidArgument,
                 Journal::difference(rank_, journal_.excerpt(call), peer, question.text)});
  } else if (has_left_ && call > journal_.calls()) {
    set_failure({journal_.calls() + 1}, farewell());
  } else if (!has_failed) {
    // Keep the question until this rank is past that step, because it may yet fail in the step.
    return posted_.is_after(asked.step);
  }
  send_notice(peer);
  return true;
}

void Watch::spread_failure() {
  const std::vector<int> far = partners();
  for (int peer = 0; peer < size_; ++peer) {
    const int distance = std::min(std::abs(peer - rank_), size_ - std::abs(peer - rank_));
    const bool is_told = distance <= kToldOnEachSide || counts_[peer].sent != 0 ||
                         counts_[peer].received != 0 || std::ranges::binary_search(far, peer);
    if (is_told && peer != rank_) send_notice(peer);
  }
}

// MPI reuses the context of a freed communicator. A note that is still in flight could then arrive
// on a new communicator, perhaps one of the user's. So the ranks first wait until all have left,
// then stop sending notes, and sum their counts of notes sent less received until the sum is 0.
bool Watch::try_to_close() {
  if (phase_ == Phase::kOpen) {
    const std::uint64_t hash = *journal_.hash_at(journal_.calls());
    last_words_ = {hash, ~hash, failure_ && failure_->step.call <= journal_.calls()};
    check(MPI_Iallreduce(MPI_IN_PLACE, last_words_.data(), 3, MPI_UINT64_T, MPI_BOR, control_,
                         &closing_),
          "MPI_Iallreduce");
    phase_ = Phase::kAwaitingAll;
  }
  int has_ended = 0;
  check(MPI_Test(&closing_, &has_ended, MPI_STATUS_IGNORE), "MPI_Test");
  if (has_ended == 0) return false;
  if (std::exchange(phase_, Phase::kCountingNotes) == Phase::kAwaitingAll ||
      notes_in_flight_ != 0) {
    notes_in_flight_ = notes_sent_less_received_;
    check(MPI_Iallreduce(MPI_IN_PLACE, &notes_in_flight_, 1, MPI_INT64_T, MPI_SUM, control_,
                         &closing_),
          "MPI_Iallreduce");
    return false;
  }
  if (!outgoing_.empty()) return false;
  MPI_Comm_free(&control_);
  // If a call failed or the ranks' calls differ, `data_` may hold messages that nobody will
  // receive. It is then leaked, for the same reason.
  if (last_words_[0] == ~last_words_[1] && last_words_[2] == 0) MPI_Comm_free(&data_);
  return true;
}

}  // namespace ferry::mpi::detail
