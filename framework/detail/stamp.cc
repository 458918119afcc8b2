#include <algorithm>

#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

Progress Stamp::poll() const { return done() ? Progress::kDone : timeline->poll(seq); }

Progress Stamp::refresh() const {
  const Progress progress = poll();
  if (progress != Progress::kDone && timeline->failed()) timeline->locate_failure();
  return progress;
}

void Stamp::mark() const {
  if (!done()) timeline->mark(seq);
}

void Stamp::try_mark() const noexcept {
  if (!done()) timeline->try_mark(seq);
}

void Stamp::host_wait(Need need) const {
  if (!done() && !timeline->is_inline()) timeline->host_wait(seq, need);
}

void Stamp::wait_quietly() const noexcept {
  // A failure to record an event can pass, as when the host is short of memory for a moment.
  for (int tries = 0; tries < 3; ++tries) {
    try {
      return host_wait(Need::kOrder);
    } catch (...) {  // Ignored: tried again.
    }
  }
}

void Stamps::add(const Stamp& stamp) {
  if (stamp.done()) return;
  for (Stamp& known : *this) {
    if (known.timeline == stamp.timeline) {
      known.seq = std::max(known.seq, stamp.seq);
      return;
    }
  }
  push_back(stamp);
}

void Stamps::forget_ended() {
  erase(std::remove_if(begin(), end(),
                       [](const Stamp& stamp) { return stamp.poll() != Progress::kPending; }),
        end());
}

void Stamps::forget_known_ended() noexcept {
  erase(std::remove_if(
            begin(), end(),
            [](const Stamp& stamp) { return stamp.done() || stamp.timeline->ended(stamp.seq); }),
        end());
}

}  // namespace ferry::detail
