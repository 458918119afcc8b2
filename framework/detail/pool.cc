#include "ferry/framework/detail/pool.h"

#include <algorithm>
#include <new>

#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

constexpr int kMostCandidates = 16;
// Waiting for another stream's block ties two streams together, so it is worth it only when
// several blocks and this much memory are already held up.
constexpr int kBusyBlocksWorthAWait = 4;
constexpr std::size_t kBusyBytesWorthAWait = std::size_t{64} << 20;
constexpr std::size_t kLeastCacheAllowance = std::size_t{256} << 20;

/// Whether the block's work has ended, apart from that on `stream`.
bool free_for(Block& block, const Timeline* stream) {
  const auto own = [&](const Stamp& stamp) { return stamp.timeline.get() == stream; };
  if (std::ranges::all_of(block.busy, own)) return true;
  block.busy.forget_ended();
  return std::ranges::all_of(block.busy, own);
}

void wait_for(const Block& block) {
  for (const Stamp& stamp : block.busy) stamp.host_wait(Need::kOrder);
}

}  // namespace

Block::~Block() {
  if (!anchor) return;
  // An evicted copy whose write-back has failed still needs the bytes.
  handovers.forget_settled();
  if (handovers.empty()) anchor->decommit();
}

Pool::Pool(IDevice& device, const Hardware& hardware, std::size_t cache_limit)
    : device_(device),
      capacity_(hardware.memory_bytes == 0 ? SIZE_MAX : hardware.memory_bytes),
      largest_block_(hardware.largest_allocation == 0 ? SIZE_MAX : hardware.largest_allocation),
      cache_limit_(cache_limit),
      addressing_(find_extension<IAddressing>(device)),
      poisoning_(find_extension<IPoisoning>(device)) {}

std::unique_ptr<Block> Pool::allocate(std::size_t bytes, Timeline& stream, std::string& refusal,
                                      const std::shared_ptr<Anchor>& anchor) {
  const std::size_t size = rounded(bytes);
  std::unique_ptr<Block> block = take(size, stream, Reuse::kIfCheap, anchor.get());
  if (!block) block = obtain(size, stream, refusal, anchor);
  if (!block || !std::exchange(block->needs_poison, false)) return block;
  block->handovers.forget_settled();
  if (!block->handovers.empty()) return block;
  try {
    block->busy.reserve(block->busy.size() + 1);
    for (const Stamp& stamp : block->busy) stream.wait(stamp, Need::kOrder);
    poisoning_->poison(block->memory, &stream.backend());
    block->busy.add(stream.now());
  } catch (...) {
    keep(std::move(block));
    throw;
  }
  return block;
}

std::unique_ptr<Block> Pool::obtain(std::size_t size, const Timeline& stream, std::string& refusal,
                                    const std::shared_ptr<Anchor>& anchor) {
  refusal.clear();
  if (!fits(size)) return nullptr;
  std::unique_lock lock(mutex_);
  // Sizes that never repeat would otherwise grow the cache for ever.
  const std::size_t allowance = std::max(2 * peak_, kLeastCacheAllowance);
  const bool excess = cached_ > allowance;
  const std::size_t peak = peak_;
  lock.unlock();
  if (backlog_.is_due(size, peak)) {
    limit_backlog(size, peak, stream);
    if (auto block = take(size, stream, Reuse::kIfCheap, anchor.get())) return block;
  }
  if (excess) release_idle_above(allowance, allowance / 2);

  for (const bool wait : {false, true}) {
    const std::uint64_t seen = releases_;
    if (auto block = create(size, refusal, anchor)) return block;
    if (auto block = take(size, stream, Reuse::kAnyway, anchor.get())) return block;
    if (!refusal.empty()) {
      release_cached();
      // Another thread may be the one that is giving the cache back.
      std::unique_lock{releasing_}.unlock();
      return releases_ != seen ? create(size, refusal, anchor) : nullptr;
    }
    make_room_in_cache(size, wait);
  }
  return create(size, refusal, anchor);
}

void Pool::limit_backlog(std::size_t size, std::size_t peak, const Timeline& stream) {
  std::vector<Backlog::Item> items;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [bytes, block] : cache_) {
      if (free_for(*block, &stream)) continue;
      const auto other = std::ranges::find_if(
          block->busy, [&](const Stamp& stamp) { return stamp.timeline.get() != &stream; });
      items.push_back({*other, Backlog::weight_of(bytes)});
    }
  }
  backlog_.limit(std::move(items), size, peak);
}

void Pool::make_room_in_cache(std::size_t size, bool wait) {
  const std::size_t room = budget() - std::min(budget(), allocated() + size);
  if (wait) {
    release_cached();
  } else {
    release_idle_above(room, room);
  }
}

void Pool::fit_cache_to_budget() {
  std::unique_lock lock(mutex_);
  const bool over = !fits(cached_);
  lock.unlock();
  if (over) release_cached();
}

std::unique_ptr<Block> Pool::take(std::size_t size, const Timeline& stream, Reuse reuse,
                                  const Anchor* anchor) {
  Stamps unmarked;
  {
    const std::lock_guard lock(mutex_);
    auto first_busy = cache_.end();
    auto chosen = cache_.end();
    int busy_blocks = 0;
    // Under a budget, slack in one block could leave no room for the next.
    const std::size_t largest = budget() == SIZE_MAX ? size + size / 8 : size;
    for (auto it = cache_.lower_bound(size);
         it != cache_.end() && it->first <= largest && fits(it->first); ++it) {
      if (it->second->anchor.get() != anchor) continue;
      if (free_for(*it->second, &stream)) {
        chosen = it;
        break;
      }
      for (const Stamp& stamp : it->second->busy) unmarked.add(stamp);
      if (busy_blocks == 0) first_busy = it;
      if (++busy_blocks == kMostCandidates) break;
    }
    // A stream's own function could be what the block is waiting for.
    const bool wait = reuse == Reuse::kAnyway ||
                      (busy_blocks >= kBusyBlocksWorthAWait && !Timeline::inside_function() &&
                       size >= kBusyBytesWorthAWait / busy_blocks);
    if (chosen == cache_.end() && wait) chosen = first_busy;
    if (chosen != cache_.end()) {
      std::unique_ptr<Block> block = std::move(chosen->second);
      spare_node_ = cache_.extract(chosen);
      cached_ -= block->size;
      set_allocated_locked(allocated() + block->size);
      peak_ = std::max(peak_, allocated() - creating_);
      return block;
    }
  }
  // Without an event, these blocks would look busy for ever.
  for (const Stamp& stamp : unmarked) stamp.try_mark();
  return nullptr;
}

std::unique_ptr<Block> Pool::create(std::size_t size, std::string& refusal,
                                    const std::shared_ptr<Anchor>& anchor) {
  auto block = std::make_unique<Block>();
  std::unique_lock lock(mutex_);
  if (!fits(size) || !fits(size + cached_)) return nullptr;
  // Only the anchor's previous block records which work still uses those addresses, so no other
  // block will do.
  const auto [first, last] =
      anchor ? cache_.equal_range(size) : std::pair(cache_.end(), cache_.end());
  if (std::any_of(first, last, [&](const auto& entry) { return entry.second->anchor == anchor; }))
    return nullptr;
  set_allocated_locked(allocated() + size);
  creating_ += size;
  lock.unlock();
  std::exception_ptr failure;
  try {
    block->memory = anchor ? anchor->memory() : device_.alloc_memory(size);
    block->address = addressing_ ? addressing_->address(block->memory) : nullptr;
    block->size = size;
    if (anchor) anchor->commit();
    block->anchor = anchor;
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  creating_ -= size;
  if (failure) set_allocated_locked(allocated() - size);
  peak_ = std::max(peak_, allocated() - creating_);
  lock.unlock();
  try {
    if (failure) std::rethrow_exception(failure);
    return block;
  } catch (const std::bad_alloc&) {
    refusal = "the host is out of memory";
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
    refusal = *error.what() != '\0' ? error.what() : "it is full";
  }
  return nullptr;
}

void Pool::free(std::unique_ptr<Block> block) noexcept {
  const std::shared_ptr<Anchor> anchor = block->anchor;
  keep(std::move(block));
  if (anchor) anchor->give_back();
}

void Pool::keep(std::unique_ptr<Block> block) noexcept {
  std::unique_lock lock(mutex_);
  set_allocated_locked(allocated() - block->size);
  frees_.store(frees() + 1, std::memory_order_relaxed);
  try {
    if (poisoning_) {
      block->needs_poison = !free_for(*block, nullptr) || !block->handovers.empty();
      if (!block->needs_poison) poisoning_->poison(block->memory, nullptr);
    }
    if (spare_node_) spare_node_.key() = block->size;
    const auto slot =
        spare_node_ ? cache_.insert(std::move(spare_node_)) : cache_.emplace(block->size, nullptr);
    cached_ += block->size;
    slot->second = std::move(block);
    if (cached_ <= cache_limit_) return;
    lock.unlock();
    // Going well below the limit keeps this scan rare.
    release_idle_above(cache_limit_, cache_limit_ / 2);
  } catch (...) {
    if (lock) lock.unlock();
    try {
      if (block) wait_for(*block);
    } catch (...) {
      // Leaking is the only safe end for memory that work may still touch.
      [[maybe_unused]] const Block* leaked = block.release();
    }
  }
}

void Pool::release_idle_above(std::size_t limit, std::size_t goal) {
  Stamps unmarked;
  {
    const std::lock_guard releasing(releasing_);
    Cache idle;  // Destroyed after the next lock is released: freeing can be slow.
    const std::lock_guard lock(mutex_);
    if (cached_ <= limit) return;
    for (auto it = cache_.end(); it != cache_.begin() && cached_ > goal;) {
      const auto largest = std::prev(it);
      if (free_for(*largest->second, nullptr)) {
        cached_ -= largest->first;
        idle.insert(cache_.extract(largest));
        ++releases_;
      } else {
        for (const Stamp& stamp : largest->second->busy) unmarked.add(stamp);
        it = largest;
      }
    }
  }
  for (const Stamp& stamp : unmarked) stamp.try_mark();
}

void Pool::release_cached() {
  Stamps busy;
  {
    const std::lock_guard lock(mutex_);
    if (cache_.empty()) return;
    for (const auto& [size, block] : cache_) {
      for (const Stamp& stamp : block->busy) busy.add(stamp);
    }
  }
  for (const Stamp& stamp : busy) stamp.host_wait(Need::kOrder);
  release_idle_above(0, 0);
}

void Pool::add_to(Stats& stats) {
  const std::lock_guard lock(mutex_);
  stats.allocated_bytes = allocated() - creating_;
  stats.peak_bytes = peak_;
  stats.cached_bytes = cached_;
}

}  // namespace ferry::detail
