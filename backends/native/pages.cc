#include "ferry/backends/native/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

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

}  // namespace

Pages::Pages(std::size_t bytes) : size_(whole_pages(bytes)), memory_(allocate(size_)) {
  if (!memory_) {
    throw Error(ErrorCode::kOutOfMemory,
                "the system refused " + std::to_string(bytes) + " bytes of host memory");
  }
}

bool Pages::pin(IPinning& pinning) {
  const std::lock_guard lock(mutex_);
  auto found = pins_.find(pinning.pin_domain());
  if (found == pins_.end())
    found = pins_.emplace(pinning.pin_domain(), pinning.pin(memory_, size_)).first;
  return found->second != nullptr;
}

}  // namespace ferry::detail
