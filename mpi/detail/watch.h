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

/// Identifies one round of messages in one collective call. A rank takes its steps in order.
struct Step {
  std::uint64_t call = 0;
  std::uint64_t round = 0;
  /// The combined hash of all calls up to and including `call`.
  std::uint64_t hash = 0;

  bool is_after(const Step& other) const noexcept {
    return call != other.call ? call > other.call : round > other.round;
  }
};

/// Detects failed, departed and diverged ranks for one communicator. It sends nothing while no rank
/// waits for long. A rank that has waited for a while sends a *question* to the rank that it waits
/// for, which stays silent if it is only late. A rank that fails, or finds that the two have made
/// different calls, sends a *notice* with the error. Questions and notices are both *notes*, and
/// travel on the `control` communicator, apart from the tensors' elements on `data`.
///
/// Any thread may call its functions, if MPI's thread level allows.
class Watch {
 public:
  /// Takes over both communicators, and frees them once every rank has left.
  Watch(MPI_Comm data, MPI_Comm control);

  // This rank reports its own progress through these.

  /// Numbers a call and returns its first step. Throws if this rank has failed or left. Call
  /// `release` when the call returns.
  Step begin_call(const Signature& call);
  /// Counts a step that a call has enqueued on a stream as unfinished, until `release`.
  void hold() noexcept;
  void release() noexcept;
  /// Call this just before posting the step's messages. Throws if this rank has failed by `step`.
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
    kQuietly,     // Tell only the ranks that ask.
    kAloud,       // Send notices unasked, because this rank may not be able to answer later.
    kByException  // Like `kAloud`, and the notice says that an exception was the cause.
  };
  /// Declares that this rank makes no more calls. The steps that it has enqueued still run.
  void leave(Leaving how) noexcept;
  /// Whether every call has returned and every enqueued step has ended.
  bool is_idle() const noexcept;
  /// Never frees `memory`, because an MPI request that could not be cancelled may still use it.
  void keep(std::shared_ptr<void> memory);

  // These are for a rank that is waiting.

  /// Sends `peer` a question about `step`. An answer, if any, shows up in `bad_news`.
  void ask(int peer, const Step& step);
  /// Why `peer` will not do its part in `step`, if that is known. With no peer, any rank counts.
  std::optional<Error> bad_news(std::optional<int> peer, const Step& step) const;
  /// This rank's own error, if it has failed in `step` or earlier.
  std::optional<Error> own_failure(const Step& step) const;
  std::string excerpt(const Step& step) const;
  /// Ranks at distances of 1, 2, 4 and so on, through which news reaches all in a few hops.
  std::vector<int> partners() const;

  /// Receives notes, answers questions, and sends notices of a new failure, without waiting.
  /// Returns false once every rank has left and the watch is closed.
  bool attend() noexcept;
  /// Whether MPI may still use memory that this object owns. If so, it must never be destroyed.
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
  /// Sends `peer` a notice if something is wrong. Returns false if the question must be kept and
  /// looked at again.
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
  /// The hash of all calls, its complement, and whether a call failed, each ORed over the ranks.
  /// The first two stay complements only if all ranks have the same hash.
  std::array<std::uint64_t, 3> last_words_{};
  bool is_closed_ = false;
  std::atomic<bool> has_leftovers_{false};
};

}  // namespace ferry::mpi::detail
