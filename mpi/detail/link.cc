#include "ferry/mpi/detail/link.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>
#include <utility>

#include "ferry/mpi/detail/check.h"
#include "ferry/mpi/detail/hash.h"
#include "ferry/mpi/detail/runtime.h"

namespace ferry::mpi::detail {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// None of these is a time limit: a rank may be as late as it likes.
constexpr std::chrono::microseconds kBeforeYielding{100};
constexpr milliseconds kBetweenLooks{2};
constexpr milliseconds kBeforeAsking{50};
/// A *stray* is a message whose tag matches no receive, which shows that the ranks' calls differ.
/// The other rank's notice would also name the calls, so it gets time to arrive first.
constexpr milliseconds kBeforeLookingForStrays{1000};
/// A rank that is about to fail first lets its messages to and from healthy ranks end.
constexpr milliseconds kGrace{250};

constexpr int kRankBits = 24;
constexpr std::size_t kExcerptBytes = 4096;

}  // namespace

Link::Link(MPI_Comm parent) {
  start_mpi();
  int is_inter = 0;
  if (parent == MPI_COMM_NULL || (MPI_Comm_test_inter(parent, &is_inter), is_inter != 0))
    throw Error(ErrorCode::kInvalidArgument, "the communicator is null, or an intercommunicator");
  // Keep answering questions during the wait: a rank that has not got here yet may be waiting for
  // this rank's answer on another communicator.
  MPI_Request request = MPI_REQUEST_NULL;
  check(MPI_Comm_idup(parent, &data_, &request), "MPI_Comm_idup");
  for (int is_done = 0; is_done == 0; std::this_thread::yield()) {
    attend_to_all();
    check(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), "MPI_Test");
  }
  MPI_Comm_set_errhandler(data_, MPI_ERRORS_RETURN);
  MPI_Comm_rank(data_, &rank_);
  MPI_Comm_size(data_, &size_);
  int* highest_tag = nullptr;
  int has_tag = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&highest_tag), &has_tag);
  tags_ = *highest_tag;
  MPI_Comm control = MPI_COMM_NULL;
  check(MPI_Comm_dup(data_, &control), "MPI_Comm_dup");
  watch_ = std::make_shared<Watch>(data_, control);
  enlist(watch_);
}

void Link::exchange(const Step& step, const Buffers& sends, const Buffers& receives) {
  watch_->post(step, sends, receives);
  // The tag is a hash of every call so far, so a message from a rank that has made different calls
  // matches no receive.
  const auto tag = static_cast<int>(mix(step.hash, step.round) % tags_);
  requests_.assign(sends.size() + receives.size(), MPI_REQUEST_NULL);
  pending_.resize(requests_.size());
  try {
    std::size_t i = 0;
    for (const auto& [peer, data, size] : receives) {
      pending_[i] = {peer, true};
      check(MPI_Irecv(data, static_cast<int>(size), MPI_BYTE, peer, tag, data_, &requests_[i++]),
            "MPI_Irecv");
    }
    for (const auto& [peer, data, size] : sends) {
      pending_[i] = {peer, false};
      check(MPI_Isend(data, static_cast<int>(size), MPI_BYTE, peer, tag, data_, &requests_[i++]),
            "MPI_Isend");
    }
  } catch (...) {
    give_up(step, current_failure(rank_));
  }
  wait(step);
  // Once this rank has failed, its peers abandon their sends and may overwrite the buffers. So what
  // has arrived cannot be trusted.
  if (const std::optional<Error> error = watch_->own_failure(step)) throw Error(*error);
}

void Link::collective(const Step& step, const Collective& start) {
  watch_->post_collective(step);
  agree(step);
  if (start) run(step, start);
}

void Link::agree(const Step& step) {
  // Each rank contributes the hash of its calls, with its rank in the lowest bits. One MPI_MAX over
  // that number and its negative finds the largest and the smallest. If their hashes differ, their
  // low bits name two ranks that disagree. The numbers are signed because some MPIs compare even
  // unsigned integers as signed.
  struct Buffers {
    std::array<std::int64_t, 2> extremes;
    std::array<std::string, 2> excerpts;
  };
  const auto buffers = std::make_shared<Buffers>();
  auto& [extremes, excerpts] = *buffers;
  const auto own = static_cast<std::int64_t>(step.hash << kRankBits >> 1) >> kRankBits << kRankBits;
  extremes = {own + rank_, -(own + rank_)};
  std::array<int, 2> ranks{};
  try {
    run(step, [data = extremes.data()](MPI_Comm all, MPI_Request* request) {
      return MPI_Iallreduce(MPI_IN_PLACE, data, 2, MPI_INT64_T, MPI_MAX, all, request);
    });
    if (extremes[0] >> kRankBits == -extremes[1] >> kRankBits) return;
    for (std::size_t i = 0; i < 2; ++i) {
      ranks[i] = static_cast<int>(std::abs(extremes[i]) % (1 << kRankBits));
      (excerpts[i] = watch_->excerpt(step)).resize(kExcerptBytes);
      run(step, [data = excerpts[i].data(), root = ranks[i]](MPI_Comm all, MPI_Request* request) {
        return MPI_Ibcast(data, kExcerptBytes, MPI_CHAR, root, all, request);
      });
    }
  } catch (...) {
    watch_->keep(buffers);
    throw;
  }
  give_up(step, {ErrorCode::kInvalidArgument,
                 Journal::difference(ranks[0], excerpts[0], ranks[1], excerpts[1])});
}

void Link::run(const Step& step, const Collective& start) {
  requests_.assign(1, MPI_REQUEST_NULL);
  pending_.assign(1, {});
  check(start(data_, requests_.data()), "a collective of MPI's");
  wait(step);
}

bool Link::test() {
  int count = 0;
  completed_.resize(requests_.size());
  statuses_.resize(requests_.size());
  check(MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count,
                     completed_.data(), statuses_.data()),
        "MPI_Testsome");
  for (int i = 0; i < count; ++i) {
    const Pending& ended = pending_[completed_[i]];
    int is_cancelled = 0;
    if (ended.is_cancelling) MPI_Test_cancelled(&statuses_[i], &is_cancelled);
    if (is_cancelled != 0) cancelled_from_ = ended.peer;
  }
  return cancelled_from_ ||
         std::ranges::all_of(requests_, [](MPI_Request each) { return each == MPI_REQUEST_NULL; });
}

void Link::wait(const Step& step) {
  constexpr int kTestsBetweenClocks = 16;
  if (test()) return;
  for (const auto end = Clock::now() + kBeforeYielding; Clock::now() < end;) {
    for (int i = 0; i < kTestsBetweenClocks; ++i) {
      if (test()) return;
    }
  }
  wait_with_suspicion(step);
}

void Link::wait_with_suspicion(const Step& step) {
  const Clock::time_point start = Clock::now();
  Clock::time_point last_look = start, last_healthy = start;
  for (bool has_asked = false; !test(); std::this_thread::yield()) {
    const Clock::time_point now = Clock::now();
    if (now - last_look < kBetweenLooks) continue;
    last_look = now;
    attend_to_all();
    std::optional<Error> error = watch_->own_failure(step);
    bool has_hope = false;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      if (requests_[i] == MPI_REQUEST_NULL) continue;
      const std::optional<Error> news = watch_->bad_news(pending_[i].peer, step);
      has_hope |= !news;
      if (!error) error = news;
    }
    if (error && (!has_hope || now - last_healthy > kGrace)) give_up(step, *error);
    if (error) continue;
    last_healthy = now;
    if (now - start > kBeforeAsking && !std::exchange(has_asked, true)) ask_those_awaited(step);
    if (now - start > kBeforeLookingForStrays) cancel_behind_strays();
  }
  if (const std::optional<int> peer = std::exchange(cancelled_from_, std::nullopt))
    give_up(step, {ErrorCode::kInvalidArgument, Journal::difference(rank_, {}, *peer, {})});
}

void Link::ask_those_awaited(const Step& step) {
  std::set<int> peers;
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    if (requests_[i] == MPI_REQUEST_NULL) continue;
    // MPI does not say which rank a collective is waiting for. So each waiting rank asks its
    // partners, and every rank is some other rank's partner.
    const std::vector<int> some =
        pending_[i].peer ? std::vector{*pending_[i].peer} : watch_->partners();
    peers.insert(some.begin(), some.end());
  }
  for (const int peer : peers) watch_->ask(peer, step);
}

// A rank's messages arrive in order. So if a stray has arrived and the awaited message has not
// begun to, the awaited one was never sent. Cancelling the receive tests for this, because
// MPI_Cancel succeeds only if no message has matched it.
void Link::cancel_behind_strays() {
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    if (requests_[i] == MPI_REQUEST_NULL || !pending_[i].is_receive) continue;
    int has_stray = 0;
    check(MPI_Iprobe(*pending_[i].peer, MPI_ANY_TAG, data_, &has_stray, MPI_STATUS_IGNORE),
          "MPI_Iprobe");
    if (has_stray != 0) cancel(i);
  }
}

void Link::cancel(std::size_t request) {
  if (!std::exchange(pending_[request].is_cancelling, true)) MPI_Cancel(&requests_[request]);
}

// A send cannot be cancelled, and its memory is the user's to overwrite once this has thrown. A
// late rank would then get the new values with no error. So a transfer is abandoned only if the
// rank at its other end has failed too.
void Link::let_transfers_end(const Step& step) {
  const auto is_live = [&](std::size_t i) {
    return requests_[i] != MPI_REQUEST_NULL && pending_[i].peer;
  };
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    if (!is_live(i)) continue;
    pending_[i].is_receive ? cancel(i) : watch_->ask(*pending_[i].peer, step);
  }
  for (bool is_waiting = true; is_waiting; std::this_thread::yield()) {
    attend_to_all();
    test();
    is_waiting = false;
    for (std::size_t i = 0; i < requests_.size(); ++i)
      is_waiting |= is_live(i) && !watch_->bad_news(pending_[i].peer, step);
  }
  // MPI has no way to drop a collective, so that request is left as it is.
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    if (is_live(i)) MPI_Request_free(&requests_[i]);
  }
}

void Link::give_up(const Step& step, const Error& error) {
  watch_->fail(step, error);
  let_transfers_end(step);
  throw Error(error);
}

void Link::report(const Step& step) const noexcept {
  watch_->fail(step, current_failure(rank_));
  attend_to_all();
}

}  // namespace ferry::mpi::detail
