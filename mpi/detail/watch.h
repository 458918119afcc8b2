// How ranks find out that a message they wait for will never come.
#pragma once

#include <mpi.h>

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "ferry/framework/error.h"
#include "ferry/mpi/detail/journal.h"

namespace ferry::mpi::detail {

/// One round of messages in one call. Each rank goes through them in order.
struct Step {
  std::uint64_t call = 0;
  std::uint64_t round = 0;
  /// Of all calls up to this one.
  std::uint64_t hash = 0;

  bool is_after(const Step& other) const noexcept {
    return call != other.call ? call > other.call : round > other.round;
  }
};

/// Nothing is sent while all goes well. A rank that has waited for a while *asks* the rank that it
/// waits for, which stays silent if it is only late. A rank that fails, or finds that the two have
/// made different calls, sends a *notice*. Both go through a communicator of their own.
///
/// Any thread may call this, if MPI's thread level allows.
class Watch {
 public:
  /// Takes over both communicators, and frees them once every rank has left.
  Watch(MPI_Comm data, MPI_Comm control);

  // These follow this rank's progress.

  /// Throws if this rank has failed. Call `release` when the call has returned.
  Step begin_call(const Signature& call);
  /// For work that a call leaves to a stream.
  void hold() noexcept;
  void release() noexcept;
  /// The step's messages are about to be posted. Throws if this rank has failed before it.
  template <class Buffers>
  void post(const Step& step, const Buffers& sends, const Buffers& receives) {
    const std::lock_guard lock(mutex_);
    reach(step);
    for (const auto& buffer : sends) ++counts_[buffer.peer].sent;
    for (const auto& buffer : receives) ++counts_[buffer.peer].received;
  }
  void post_collective(const Step& step);
  /// This rank takes no part in `step` or anything after it. `error` is for other ranks to throw.
  void fail(const Step& step, const Error& error) noexcept;
  enum class Leaving {
    kQuietly,     // Only ranks that ask are told.
    kAloud,       // For a rank that may not be there to answer.
    kByException  // The same, with that reason.
  };
  /// It makes no more calls. The work that it has enqueued goes on.
  void leave(Leaving how) noexcept;
  /// Whether none of that work is left.
  bool is_idle() const noexcept;
  /// Keeps memory for good, which a request that could not be cancelled may still use.
  void keep(std::shared_ptr<void> memory);

  // These are for a rank that is waiting.

  void ask(int peer, const Step& step);
  /// Why `peer` will not do its part in `step`, if that is known. With no peer, any rank counts.
  std::optional<Error> bad_news(std::optional<int> peer, const Step& step) const;
  /// The same for this rank.
  std::optional<Error> own_failure(const Step& step) const;
  std::string excerpt(const Step& step) const;
  /// Ranks at distances of 1, 2, 4 and so on, through which news reaches all in a few hops.
  std::vector<int> partners() const;

  /// Sends, receives and answers what is due. Returns false once every rank has left.
  bool attend() noexcept;
  /// Whether MPI may still have requests or messages of this, so that it must never be destroyed.
  bool has_leftovers() const noexcept { return has_leftovers_; }

 private:
  /// Messages to and from one rank that have been posted.
  struct Counts {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };
  enum class Kind : int { kQuestion, kNotice };
  struct Header {
    Kind kind;
    ErrorCode code;
    Step step;
    Counts counts;
    std::uint64_t collectives;
  };
  struct Note {
    Header header;
    std::string text;
  };
  struct Outgoing {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  struct Failure {
    Step step;
    Error error;
  };

  // The mutex is held in all of these.
  /// Whether this rank has failed in `step` or in an earlier one.
  bool has_failed_by(const Step& step) const noexcept;
  void reach(const Step& step);
  void set_failure(const Step& step, const Error& error);
  void send(int peer, Kind kind, const Step& step, ErrorCode code, const std::string& text);
  /// Tells `peer` of `failure_`, which must be set.
  void send_notice(int peer);
  void receive_all();
  /// Returns whether the question is settled.
  bool answer(int peer, const Note& question);
  void spread_failure();
  Error farewell() const;
  bool try_to_close();

  MPI_Comm data_;
  MPI_Comm control_;
  int rank_ = 0;
  int size_ = 0;

  mutable std::mutex mutex_;
  Journal journal_;
  std::vector<Counts> counts_;
  std::uint64_t collectives_ = 0;
  Step posted_;
  int unfinished_ = 0;
  std::optional<Failure> failure_;
  bool has_spread_failure_ = false;
  bool has_left_ = false;
  std::map<int, Note> questions_;
  std::map<int, Note> notices_;
  std::list<Outgoing> outgoing_;
  std::vector<std::shared_ptr<void>> kept_;
  enum class Phase { kOpen, kAwaitingAll, kCountingNotes };
  Phase phase_ = Phase::kOpen;
  MPI_Request closing_ = MPI_REQUEST_NULL;
  std::int64_t notes_sent_less_received_ = 0;
  std::int64_t notes_in_flight_ = 0;
  std::array<std::uint64_t, 3> last_words_{};
  bool is_closed_ = false;
  std::atomic<bool> has_leftovers_{false};
};

}  // namespace ferry::mpi::detail
