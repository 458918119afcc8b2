#include "ferry/tensor/detail/storage.h"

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

// Open claims stand in for a reference count, which would cost the hot path two atomics.
void Storage::orphan(Storage* storage) noexcept {
  std::unique_lock held(storage->lock);
  storage->orphaned_ = true;
  if (storage->open_ != 0) return;
  held.unlock();
  delete storage;
}

Storage::~Storage() {
  for (const Slot& slot : slots_) slot.stamp.wait_quietly();
}

std::string Storage::describe(Range range) const {
  return "bytes [" + std::to_string(range.begin) + ", " + std::to_string(range.end) + ") of " +
         (name_.empty() ? "an unnamed tensor" : "tensor '" + name_ + "'");
}

Copy& Storage::ensure_copy(DeviceState& device, Range range, Timeline& stream) {
  {
    const std::lock_guard held(lock);
    if (Copy* copy = find_copy(device, range)) return *copy;
  }
  auto fresh = std::make_unique<Copy>(device, Range{0, size_}, stream);
  const std::lock_guard held(lock);
  if (Copy* copy = find_copy(device, range)) return *copy;
  copies.reserve(copies.size() + 1);
  return *copies.emplace_back(std::move(fresh));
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
  const bool last_user = --open_ == 0 && orphaned_;
  const bool awaited = waiters != 0;
  lock.unlock();
  if (awaited) wake_waiters();
  for (const Stamp& stamp : to_mark) stamp.try_mark();
  if (last_user) delete this;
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
