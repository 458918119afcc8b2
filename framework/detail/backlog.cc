#include "ferry/framework/detail/backlog.h"

#include <thread>

#include "ferry/framework/detail/span.h"
#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kLeastAllowance = std::size_t{128} << 20;
// Enough for a pipeline to upload one block, work on another and download a third.
constexpr std::size_t kBlocksAllowed = 4;
constexpr std::chrono::milliseconds kPatience{900};
// `limit` stops waiting after this long. Waiting for more blocks would only delay its next call.
constexpr std::chrono::milliseconds kLongEnough{50};

std::size_t usual_allowance(std::size_t size, std::size_t peak) {
  return std::max({kLeastAllowance, kBlocksAllowed * size, peak});
}

/// Returns false if the work has not ended in time, or cannot be asked about.
bool wait_for(const Stamp& work) {
  try {
    work.mark();
  } catch (const Error&) {
    return false;
  }
  const Clock::time_point start = Clock::now();
  while (work.poll() == Progress::kPending) {
    const Clock::duration waited = Clock::now() - start;
    if (waited > kPatience) return false;
    std::this_thread::sleep_for(
        std::min<Clock::duration>(waited / 8, std::chrono::milliseconds(1)));
  }
  return true;
}

}  // namespace

bool Backlog::is_due(std::size_t size, std::size_t peak) noexcept {
  const std::size_t allowance = std::max(usual_allowance(0, peak), raised_allowance_.load());
  const std::size_t made = made_ += weight_of(size);
  if (made < allowance / 8) return false;
  made_ = 0;
  return !Timeline::inside_function();  // A stream's own function could be what it would wait for.
}

void Backlog::limit(std::vector<Item> items, std::size_t size, std::size_t peak) {
  std::size_t total = 0;
  for (const Item& item : items) total += item.weight;
  if (total < usual_allowance(size, peak)) {
    raised_allowance_ = 0;
    standstills_ = 0;
    return;
  }
  if (total < raised_allowance_) return;

  // Of each stream's blocks, the oldest end first. The stream that holds the most is waited for.
  std::ranges::sort(items, {}, [](const Item& item) {
    return std::pair(item.work.timeline->id(), item.work.seq);
  });
  std::span<const Item> heaviest;
  std::size_t most = 0;
  for (auto first = items.begin(), last = first; first != items.end(); first = last) {
    std::size_t weight = 0;
    for (; last != items.end() && last->work.timeline == first->work.timeline; ++last)
      weight += last->weight;
    if (weight > most) heaviest = {first, last};
    most = std::max(most, weight);
  }

  std::optional<Span> span;
  if (recording())
    span.emplace(Activity{Activity::Kind::kWait, heaviest.front().work.timeline->device_name()});
  std::size_t ended = 0;
  const Clock::time_point start = Clock::now();
  for (const Item& item : heaviest) {
    if (!wait_for(item.work)) {
      // The wait timed out, so allow more. Raise the allowance a little at first, in case the
      // stream is only slow, and by more with each further timeout.
      raised_allowance_ = total + (total / 128 << 2 * std::min(standstills_++, 5));
      return;
    }
    ended += item.weight;
    if (ended >= total / 4 || Clock::now() - start > kLongEnough) break;
  }
  made_ = SIZE_MAX / 2;  // No more blocks are made without another look.
}

}  // namespace ferry::detail
