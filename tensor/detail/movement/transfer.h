// One batched transfer between two copies whose devices have a route: choosing its method and its
// stream.
#pragma once

#include "ferry/tensor/detail/movement/routes.h"
#include "ferry/tensor/detail/state/ordering.h"

namespace ferry::detail {

/// Makes the stream's later work wait for `dependencies`. For the calling thread's timeline, that
/// means blocking.
void wait_for(const Dependencies& dependencies, Timeline& stream);

/// Who is waiting for a transfer, which decides its stream.
struct Lead {
  enum class Kind {
    kStream,  // `stream` is waiting. The transfer runs on it, if its backend does the copying.
    kHost,    // The calling thread is waiting.
    kNobody,  // Nobody is waiting yet. The transfer runs on a stream of the core's.
  };

  static Lead of(Timeline& stream) noexcept {
    return {stream.is_inline() ? Kind::kHost : Kind::kStream, &stream};
  }
  static Lead host() { return of(calling_thread()); }
  static Lead nobody() noexcept { return {Kind::kNobody, nullptr}; }

  Kind kind;
  Timeline* stream;
  /// Another chunk follows on `stream` at once, so record no event after this one. An event between
  /// two uploads leaves NVIDIA's OpenCL idle for about 20 microseconds.
  bool has_more = false;
};

struct Transfer {
  enum class Purpose {
    kCopy,      // Fails if the work that wrote the source's bytes fails.
    kSave,      // Runs even if that work fails. Only a fault of the source's device can fail it.
    kEviction,  // A save that is tried a second time if it fails.
  };

  /// What has been enqueued.
  struct Outcome {
    /// How much was enqueued. With `kNone`, the backend refused the first call. The target's bytes
    /// then count as unchanged, but a later write must still wait for `written`, as it would for a
    /// read.
    enum class Extent { kAll, kSome, kNone } extent;
    /// After these, the source has been read and the target written.
    Point read;
    Point written;
  };

  /// Enqueues the transfer, and calls `note` to record the outcome in the cells, even if it then
  /// throws. The caller's claims keep writers and other transfers away from the bytes.
  void run(FunctionRef<void(const Outcome&)> note);

  Copy& source;
  Copy& target;
  Regions regions;
  /// The work that writes the source's bytes, and the work that is using the target's.
  const Dependencies& source_work;
  const Dependencies& target_work;
  /// Where the bytes lie in the source's storage, for the trace.
  Range label;
  Lead lead;
  Purpose purpose = Purpose::kCopy;
};

}  // namespace ferry::detail
