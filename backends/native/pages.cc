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

// A trip of fewer bytes costs about as much as one of this many.
constexpr std::size_t kLeastTrip = std::size_t{64} << 10;

std::size_t whole_pages(std::size_t bytes) {
  static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return bytes > SIZE_MAX / 2 ? bytes : (bytes + page - 1) / page * page;
}

/// Null if there is no room.
std::shared_ptr<std::byte> allocate(std::size_t size) {
  if (size < kHugePage) {
    return {static_cast<std::byte*>(std::aligned_alloc(whole_pages(1), size)), std::free};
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

bool count_as_pinned(std::size_t bytes) {
  static const std::size_t limit = size_from_environment(
      "FERRY_PINNED_LIMIT", whole_pages(1) * static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) / 4);
  if (pinned_bytes.fetch_add(bytes) + bytes <= limit) return true;
  pinned_bytes -= bytes;
  return false;
}

/// Pinning would fault the pages in one by one.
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

Pages::Pages(std::size_t bytes, bool shared)
    : size_(whole_pages(bytes)), memory_(allocate(size_)), travelled_(shared ? size_ : 0) {
  if (!memory_) {
    throw Error(ErrorCode::kOutOfMemory,
                "the system refused " + std::to_string(bytes) + " bytes of host memory");
  }
}

Pages::~Pages() {
  if (counted_) pinned_bytes -= size_;
}

bool Pages::is_pinned(const IPinning& pinning) {
  if (last_pinned_for_.load(std::memory_order_acquire) == pinning.pin_domain()) return true;
  const std::lock_guard lock(mutex_);
  const auto found = pins_.find(pinning.pin_domain());
  return found != pins_.end() && found->second;
}

bool Pages::travels_again(std::size_t bytes) noexcept {
  // A block may be an eighth larger than its tensor.
  return travelled_.fetch_add(std::max(bytes, kLeastTrip)) >= size_ / 8 * 7 - whole_pages(1);
}

bool Pages::pin(IPinning& pinning) {
  const std::lock_guard lock(mutex_);
  const void* const domain = pinning.pin_domain();
  if (!pins_.contains(domain)) {
    counted_ = counted_ || count_as_pinned(size_);
    if (!counted_) return false;
    if (size_ > kHugePage) populate(data(), size_);
    pins_.emplace(domain, pinning.pin(memory_, size_));
  }
  if (!pins_[domain]) return false;
  last_pinned_for_.store(domain, std::memory_order_release);
  return true;
}

}  // namespace ferry::detail
