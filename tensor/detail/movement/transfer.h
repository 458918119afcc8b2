// One batched copy between two copies whose devices have a route: its method and its stream.
#pragma once

#include "ferry/tensor/detail/movement/routes.h"
#include "ferry/tensor/detail/state/ordering.h"

namespace ferry::detail {

/// Makes the stream's later work wait. The calling thread's timeline blocks.
void wait_for(const Dependencies& dependencies, Timeline& stream);

/// Who is waiting for a transfer, which decides its stream.
struct Lead {
  enum class Kind {
    kStream,  // `stream` is. The transfer runs on it, if its backend is the one that copies.
    kHost,    // The calling thread is.
    kNobody,  // It runs beside the work, on a stream of the core's.
  };

  static Lead of(Timeline& stream) noexcept {
    return {stream.is_inline() ? Kind::kHost : Kind::kStream, &stream};
  }
  static Lead host() { return of(calling_thread()); }
  static Lead nobody() noexcept { return {Kind::kNobody, nullptr}; }

  Kind kind;
  Timeline* stream;
  /// Another chunk follows on `stream` at once, and the event after it will do for both. An event
  /// between two uploads leaves NVIDIA's OpenCL idle for about 20 microseconds.
  bool has_more = false;
};

struct Transfer {
  enum class Purpose {
    kCopy,      // It fails if the work that made the source's bytes does.
    kSave,      // It runs even then, and only a fault of the source's device can fail it.
    kEviction,  // The same, and it is tried a second time if it fails.
  };

  /// What has been enqueued.
  struct Outcome {
    /// With `kNone`, the backend refused the first call. The target's bytes count as unchanged, but
    /// later work must still come after `written`, as after a read.
    enum class Extent { kAll, kSome, kNone } extent;
    /// After these, the source has been read and the target written.
    Point read;
    Point written;
  };

  /// Enqueues it, and calls `note` to put the outcome in the cells, also before it throws. The
  /// caller's claims keep writers and other transfers away from the bytes.
  void run(FunctionRef<void(const Outcome&)> note);

  Copy& source;
  Copy& target;
  Regions regions;
  /// What the source's bytes depend on, and what is using the target's.
  const Dependencies& source_work;
  const Dependencies& target_work;
  /// Where the bytes lie in the source's storage, for the trace.
  Range label;
  Lead lead;
  Purpose purpose = Purpose::kCopy;
};

}  // namespace ferry::detail
