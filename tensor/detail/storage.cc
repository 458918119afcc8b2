#include "ferry/tensor/detail/storage.h"

#include <bit>

#include "ferry/tensor/detail/ordering.h"
#include "ferry/tensor/detail/waiting.h"

namespace ferry::detail {
namespace {

/// Doing this twice is the same as doing it once.
void publish(Storage& storage, const Claim& claim, Ending ending, Timeline& timeline,
             std::uint64_t seq, Stamps& to_mark) {
  if (!claim.writes()) return note_read(*claim.copy, claim.range, timeline, seq, to_mark);
  const bool complete = ending == Ending::kPublish;
  note_write(*claim.copy, claim.range, timeline, seq, complete ? Write::kNew : Write::kSpoiled);
  if (!complete) return;
  for (const auto& copy : storage.copies) {
    if (copy.get() != claim.copy) note_stale(*copy, claim.range);
  }
}

}  // namespace

std::shared_ptr<Storage> Storage::create(std::size_t size, std::string name) {
  return {new Storage(size, std::move(name)), orphan};
}

std::string Storage::describe(Range range) const {
  return "bytes [" + std::to_string(range.begin) + ", " + std::to_string(range.end) + ") of " +
         (name_.empty() ? "an unnamed tensor" : "tensor '" + name_ + "'");
}

void Storage::require_writable() const {
  if (read_only) throw Error(ErrorCode::kInvalidArgument, describe({0, size_}) + " are read-only");
}

Range Storage::extent_for(DeviceState& device, Range range) const {
  const Pool& pool = device.pool();
  const std::size_t room = pool.limit() - std::min(pool.limit(), pool.allocated());
  // The host commits pages only as they are touched, and is where evicted bytes go.
  const bool unbounded = device.is_host() && pool.budget() == SIZE_MAX && size_ <= pool.limit();
  const bool has_windows = std::ranges::any_of(
      copies, [&](const auto& copy) { return copy->device.get() == &device && !copy->borrowed; });
  const bool cheap = unbounded || size_ <= pool.limit() / 8 || (size_ <= room && !has_windows);
  if (cheap && size_ <= pool.largest_block()) return {0, size_};
  // Tiny slices share a window, which keeps the windows few.
  const std::size_t least = std::bit_floor(std::max<std::size_t>(pool.limit() / 256, 1));
  if (range.size() >= least) return range;
  return {range.begin / least * least, std::min(size_, (range.end + least - 1) / least * least)};
}

Copy& Storage::ensure_copy(DeviceState& device, Range range, Timeline& stream, bool exact) {
  std::unique_lock held(lock);
  if (Copy* copy = find_copy(device, range)) return *copy;
  const Range extent = exact ? range : extent_for(device, range);
  Residents::Search search{visits.take(device, extent)};
  held.unlock();

  std::unique_ptr<Copy> fresh;
  try {
    fresh = std::make_unique<Copy>(*this, device, extent, stream, search);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory || extent == range) throw;
    fresh = std::make_unique<Copy>(*this, device, range, stream, search);
  }
  Copy* found = nullptr;
  {
    const std::lock_guard adding(lock);
    if (Copy* copy = find_copy(device, range)) return *copy;
    copies.reserve(copies.size() + 1);
    found = copies.emplace_back(std::move(fresh)).get();
  }
  device.pool().residents().add(*found, search);
  return *found;
}

void Storage::remove(const Copy& copy) {
  std::unique_ptr<Copy> freed;  // After the lock is released.
  const std::lock_guard held(lock);
  catch_up();
  const auto it = std::ranges::find(copies, &copy, &std::unique_ptr<Copy>::get);
  freed = std::move(*it);
  copies.erase(it);
}

Storage::ClaimId Storage::claim(const Claim& claim) {
  for (;;) {
    {
      const std::lock_guard held(lock);
      catch_up();
      bool clear = true;
      visit_conflicts(claim, [&](ClaimId, const Claim&) { clear = false; });
      if (clear) return add_claim(claim);
    }
    wait_until_clear(*this, claim);
  }
}

void Storage::publish_and_unlock(ClaimId id, Ending ending, Timeline* timeline,
                                 std::uint64_t seq) noexcept {
  Stamps to_mark;
  Slot& slot = slots_[id];
  const bool was_guard = slot.claim.intent < Intent::kFetch;
  settled_.timeline = 0;
  try {
    if (ending != Ending::kCancel) {
      last_device = slot.claim.device;
      publish(*this, slot.claim, ending, *timeline, seq, to_mark);
    }
    if (ending == Ending::kPublish && id == 0 && alone_ && unpublished_ == 0) {
      settled_ = {timeline->id(), seq, slot.claim.intent};
    }
    slot.claim.intent = Intent::kNone;
  } catch (const std::bad_alloc&) {
    slot.unpublished = true;
    slot.ending = ending;
    slot.stamp = {timeline->shared_from_this(), seq};
    ++unpublished_;
  }
  --open_;
  const bool sheds = orphaned_ && begin_shedding();
  const bool awaited = waiters != 0;
  lock.unlock();
  if (awaited) wake_waiters();
  for (const Stamp& stamp : to_mark) stamp.try_mark();
  if (sheds) shed(was_guard);
}

void Storage::publish_leftovers() {
  for (Slot& slot : slots_) {
    if (!slot.unpublished) continue;
    Stamps to_mark;
    publish(*this, slot.claim, slot.ending, *slot.stamp.timeline, slot.stamp.seq, to_mark);
    slot = {};
    --unpublished_;
  }
}

}  // namespace ferry::detail
