#include "ferry/backends/native/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "ferry/framework/detail/environment.h"
#include "ferry/framework/detail/parallel.h"
#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

// A trip is dense if it moves at least 1/`kDenseShare` of the chunks that it touches. A sparse
// trip, such as a column's, would pin far more than it moves, so it must be repeated several times
// first.
constexpr std::size_t kDenseShare = 16;
constexpr unsigned kSparseTripsWorthAPin = 5;

/// Null if there is no room.
std::shared_ptr<std::byte> allocate(std::size_t size) {
  if (size < kHugePage) {
    // Align by hand. `aligned_alloc` hands the padding around its result to small objects. Once the
    // result is freed, the gap between those objects is too short for the next aligned request of
    // the same size, and so the heap grows without end.
    std::size_t room = size + whole_pages(1);
    void* const base = std::malloc(room);
    void* start = base;
    if (!base) return nullptr;
    std::align(whole_pages(1), size, start, room);
    return {static_cast<std::byte*>(start), [base](std::byte*) { std::free(base); }};
  }
  if (size > SIZE_MAX / 2) return nullptr;
  // Huge pages halve the cost of touching and of pinning, and need an aligned start.
  const std::size_t mapped = size + kHugePage;
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) return nullptr;
  void* start = base;
  std::size_t room = mapped;
  std::align(kHugePage, size, start, room);
  madvise(start, size, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [=](std::byte*) { munmap(base, mapped); }};
}

std::atomic<std::size_t> pinned_bytes{0};

bool reserve_pinned(std::size_t bytes) {
  const std::size_t limit = once([] {
    return size_from_environment(
        "FERRY_PINNED_LIMIT",
        whole_pages(1) * static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) / 4);
  });
  if (pinned_bytes.fetch_add(bytes) + bytes <= limit) return true;
  pinned_bytes -= bytes;
  return false;
}

/// Faults the pages in on several threads, which is faster than leaving it to the call that pins
/// them.
void populate(std::byte* start, std::size_t size) {
  constexpr int kPopulateForWriting = 23;  // Linux before 5.14 refuses it, which is harmless.
  std::atomic<std::size_t> next{0};
  in_parallel(size / 4, [&] {
    for (std::size_t at = 0; (at = next.fetch_add(kHugePage)) < size;) {
      if (madvise(start + at, std::min(kHugePage, size - at), kPopulateForWriting) != 0) return;
    }
  });
}

}  // namespace

std::size_t whole_pages(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(getpagesize());
  return bytes > SIZE_MAX / 2 ? bytes : (bytes + page - 1) / page * page;
}

Pages::Pages(std::size_t bytes, bool shared)
    : size_(whole_pages(bytes)), memory_(allocate(size_)), is_shared_(shared) {
  if (!memory_) {
    throw Error(ErrorCode::kOutOfMemory,
                "the system refused " + std::to_string(bytes) + " bytes of host memory");
  }
}

Pages::Pages(std::shared_ptr<std::byte> memory, std::size_t size) noexcept
    : size_(size), memory_(std::move(memory)) {}

Pages::~Pages() { pinned_bytes -= counted_; }

void Pages::let_go() noexcept {
  const std::lock_guard lock(mutex_);
  one_pin_for_ = nullptr;
  stretches_.clear();
  memory_.reset();
}

void Pages::decommit() noexcept {
  const std::lock_guard lock(mutex_);
  if (!is_shared_ && stretches_.empty()) madvise(data(), size_, MADV_DONTNEED);
}

const Pages::Stretch* Pages::stretch_at(std::size_t chunk) const noexcept {
  const auto next = stretches_.upper_bound(chunk);
  return next != stretches_.end() && next->second.first <= chunk ? &next->second : nullptr;
}

std::size_t Pages::size_of(std::size_t chunk) const noexcept {
  return std::min(kChunk, size_ - chunk * kChunk);
}

bool Pages::is_in_one_pin(const IPinning& pinning, std::size_t begin, std::size_t end) {
  const std::lock_guard lock(mutex_);
  const Stretch* const stretch = stretch_at(begin / kChunk);
  return stretch && end <= stretch->last * kChunk && stretch->pins.contains(pinning.pin_domain());
}

/// The stretches that the backend must pin for the trip. A stretch that another backend has pinned
/// is taken whole, and the chunks between those form new stretches.
std::vector<Pages::Stretch> Pages::unpinned_for(const IPinning& pinning, const Trip& trip) const {
  std::vector<Stretch> found;
  for (const std::size_t chunk : trip.chunks) {
    if (!found.empty() && chunk < found.back().last) continue;
    if (const Stretch* const known = stretch_at(chunk)) {
      if (!known->pins.contains(pinning.pin_domain())) found.push_back({known->first, known->last});
    } else if (!found.empty() && found.back().last == chunk && !stretch_at(chunk - 1)) {
      ++found.back().last;
    } else {
      found.push_back({chunk, chunk + 1});
    }
  }
  return found;
}

bool Pages::pin_for(IPinning& pinning, const Trip& trip) {
  const std::lock_guard lock(mutex_);
  const std::vector<Stretch> wanted = unpinned_for(pinning, trip);
  if (wanted.empty()) return true;
  if (refusing_domains_.contains(pinning.pin_domain())) return false;
  std::vector<std::size_t> unpinned;
  for (const Stretch& stretch : wanted) {
    for (std::size_t chunk = stretch.first; chunk < stretch.last; ++chunk)
      unpinned.push_back(chunk);
  }
  return count_trip(trip, unpinned) && count_as_pinned(unpinned) &&
         std::ranges::all_of(wanted, [&](const Stretch& stretch) { return pin(pinning, stretch); });
}

/// Returns whether the trip makes it worth pinning those of its chunks that are not.
bool Pages::count_trip(const Trip& trip, const std::vector<std::size_t>& unpinned) {
  chunks_.resize((size_ + kChunk - 1) / kChunk);
  std::size_t cost = 0;
  for (const std::size_t chunk : unpinned) cost += size_of(chunk);
  const bool is_dense = trip.bytes >= cost / kDenseShare;
  std::size_t earned = 0;
  for (const std::size_t index : unpinned) {
    Chunk& chunk = chunks_[index];
    // Being touched twice does not show that a chunk is reused, since the tiles of a single sweep
    // each touch a different part of it. Count it as reused if the trip starts where the last one
    // did, or if nearly all of the chunk has already been transferred.
    const bool is_back =
        chunk.last_start == trip.start || chunk.travelled >= size_of(index) / 8 * 7;
    if (is_dense ? is_back : chunk.trips >= kSparseTripsWorthAPin) earned += size_of(index);
    chunk.travelled += trip.bytes / std::max(trip.chunks.size(), unpinned.size());
    chunk.last_start = trip.start;
    chunk.trips += !is_dense;
  }
  return is_shared_ || earned >= cost - cost / 2 ||
         (trip.is_urgent && (is_dense || unpinned.size() <= 2));
}

bool Pages::count_as_pinned(const std::vector<std::size_t>& chunks) {
  std::size_t bytes = 0;
  for (const std::size_t chunk : chunks) bytes += chunks_[chunk].is_counted ? 0 : size_of(chunk);
  if (!reserve_pinned(bytes)) return false;
  counted_ += bytes;
  for (const std::size_t chunk : chunks) chunks_[chunk].is_counted = true;
  return true;
}

bool Pages::pin(IPinning& pinning, const Stretch& stretch) {
  std::byte* const start = data() + stretch.first * kChunk;
  const std::size_t size = std::min(size_, stretch.last * kChunk) - stretch.first * kChunk;
  if (size > kHugePage && !stretch_at(stretch.first)) populate(start, size);
  std::shared_ptr<void> held = pinning.pin({memory_, start}, size);
  if (!held) {
    refusing_domains_.insert(pinning.pin_domain());
    return false;
  }
  stretches_.emplace(stretch.last, stretch).first->second.pins[pinning.pin_domain()] =
      std::move(held);
  if (size == size_) {
    one_pin_for_.store(pinning.pin_domain(), std::memory_order_release);
  } else {
    has_edges_.store(true, std::memory_order_release);
  }
  return true;
}

std::vector<std::size_t> Pages::edges(std::size_t begin, std::size_t end) {
  std::vector<std::size_t> found;
  const std::lock_guard lock(mutex_);
  for (auto at = stretches_.upper_bound(begin / kChunk);
       at != stretches_.end() && at->second.first * kChunk < end; ++at) {
    for (const std::size_t edge : {at->second.first * kChunk, at->second.last * kChunk}) {
      if (edge > (found.empty() ? begin : found.back()) && edge < end) found.push_back(edge);
    }
  }
  return found;
}

}  // namespace ferry::detail
