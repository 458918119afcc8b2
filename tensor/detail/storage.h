// The bytes that tensor handles share: their copies, and the claims on them.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "ferry/framework/detail/spin_lock.h"
#include "ferry/framework/error.h"
#include "ferry/tensor/detail/claim.h"
#include "ferry/tensor/detail/copy.h"
#include "ferry/tensor/detail/visits.h"

namespace ferry::detail {

/// Predicts which releases another stream will wait for. An event recorded only when that stream
/// asks would also cover unrelated later work; one recorded at every release would slow the hot
/// path. So it learns how many releases come between one crossing and the next.
class Crossings {
 public:
  void crossed() noexcept {
    if (run_ == 0) return;
    if (run_ <= kLongestWindow) window_ = std::max(window_, run_);
    last_run_ = std::exchange(run_, 0);
  }
  /// Whether the access that is beginning should end with an event.
  bool accessed() noexcept {
    ++run_;
    return run_ <= window_ || run_ == last_run_;
  }

 private:
  static constexpr std::uint64_t kLongestWindow = 64;
  std::uint64_t run_ = 0;
  std::uint64_t window_ = 0;
  std::uint64_t last_run_ = 0;
};

/// `lock` guards all that changes, and is never held across a call that enqueues, allocates device
/// memory or blocks. Claims are what keep a range still meanwhile.
class Storage {
 public:
  using ClaimId = std::uint32_t;

  /// The storage lives until the last handle has gone and the last claim has ended.
  static std::shared_ptr<Storage> create(std::size_t size, std::string name);

  std::size_t size() const noexcept { return size_; }
  const std::string& name() const noexcept { return name_; }
  /// Such as "bytes [0, 16) of tensor 'x'".
  std::string describe(Range range) const;

  /// Finds or allocates a copy on `device` that covers `range`, for a caller with a claim on it.
  /// A new one is for all of the storage if that comes cheap, unless it must be `exact`.
  Copy& ensure_copy(DeviceState& device, Range range, Timeline& stream, bool exact = false);
  /// For a caller whose claim keeps others away from it.
  void remove(const Copy& copy);

  void require_writable() const;

  /// Adds `claim`, after waiting for those in its way. Throws `kAccessConflict`.
  ClaimId claim(const Claim& claim);
  /// Ends a claim, and publishes its work, which `seq` covers. May destroy the storage.
  void end_claim(ClaimId id, Ending ending, Timeline* timeline, std::uint64_t seq) noexcept {
    lock.lock();
    if (ending != Ending::kPublish || settled_.timeline != timeline->id() || settled_.seq != seq ||
        orphaned_ || waiters != 0) {
      return publish_and_unlock(id, ending, timeline, seq);
    }
    slots_[0].claim.intent = Intent::kNone;  // A repeat, with nothing new to say.
    open_ = 0;
    lock.unlock();
  }

  // The rest needs `lock`.

  Copy* find_copy(const DeviceState& device, Range range) const noexcept {
    for (const auto& copy : copies) {
      if (copy->device.get() == &device && copy->extent.contains(range) && !copy->misaligned)
        return copy.get();
    }
    return nullptr;
  }

  /// Calls `visitor(id, claim)` for the claims in the way of `claim`.
  template <class Visitor>
  void visit_conflicts(const Claim& claim, Visitor visitor) const {
    if (open_ == 0) return;
    for (ClaimId id = 0; id < slots_.size(); ++id) {
      const Slot& slot = slots_[id];
      if (!slot.unpublished && claim.conflicts_with(slot.claim)) visitor(id, slot.claim);
    }
  }

  template <class Visitor>
  void visit_claims(Visitor visitor) const {
    for (const Slot& slot : slots_) {
      if (slot.claim.intent != Intent::kNone) visitor(slot.claim);
    }
  }

  /// Whether its last handle and guard have gone, so that nobody can read it again.
  bool unowned() const noexcept;

  ClaimId add_claim(const Claim& claim) {
    ClaimId id = 0;
    while (id < slots_.size() && slots_[id].claim.intent != Intent::kNone) ++id;
    if (id == slots_.size()) slots_.emplace_back();
    slots_[id].claim = claim;
    alone_ = open_++ == 0;
    settled_.timeline = 0;
    return id;
  }

  /// Opens claim 0 again if the last thing that happened to the storage was this same access. The
  /// cells are then as it needs them, so the hot path does not look at them.
  bool repeat_claim(Range range, Intent intent, const Timeline& timeline) noexcept {
    if (settled_.timeline != timeline.id() || settled_.intent != intent || open_ != 0) return false;
    Claim& claim = slots_[0].claim;
    if (claim.range != range) return false;
    claim.intent = intent;
    claim.thread = this_thread();
    open_ = 1;
    return true;
  }
  Claim& claim_at(ClaimId id) noexcept { return slots_[id].claim; }

  /// Finishes publishing what `end_claim` had no memory for. Call it before trusting the cells.
  void catch_up() {
    if (unpublished_ != 0) publish_leftovers();
  }

  SpinLock lock;
  boost::container::small_vector<std::unique_ptr<Copy>, 2> copies;
  Crossings crossings;
  Visits visits;
  /// Only ever compared.
  const DeviceState* last_device = nullptr;
  int waiters = 0;
  /// Set before the storage is shared.
  bool read_only = false;

 private:
  struct Slot {
    Claim claim;
    bool unpublished = false;
    Ending ending = Ending::kCancel;
    Stamp stamp;
  };

  Storage(std::size_t size, std::string name) : size_(size), name_(std::move(name)) {}
  ~Storage();
  static void orphan(Storage* storage) noexcept;
  template <class Test>
  bool any_open(Test test) const noexcept;
  /// Whether the caller must call `shed`, once it has unlocked. The storage lives until then.
  bool begin_shedding() noexcept;
  /// Frees what no claim needs. May destroy the storage. Only the last handle or guard waits for
  /// evictions: two of those could wait for each other.
  void shed(bool as_owner) noexcept;
  void free_unretained(std::unique_lock<SpinLock>& held) noexcept;
  void keep_only_retained(std::unique_lock<SpinLock>& held) noexcept;
  void publish_and_unlock(ClaimId id, Ending ending, Timeline* timeline,
                          std::uint64_t seq) noexcept;
  void publish_leftovers();
  Range extent_for(DeviceState& device, Range range) const;

  const std::size_t size_;
  const std::string name_;
  boost::container::small_vector<Slot, 2> slots_;
  // What claim 0 published, if no other claim has been open since.
  struct {
    std::uint64_t timeline = 0;
    std::uint64_t seq = 0;
    Intent intent = Intent::kNone;
  } settled_;
  std::uint32_t open_ = 0;
  std::uint32_t unpublished_ = 0;
  bool alone_ = false;  // The newest claim found no other open.
  bool orphaned_ = false;
  bool shedding_ = false;
};

/// A claim for the length of a scope, with no work of its own to publish.
class ScopedClaim {
 public:
  ScopedClaim(Storage& storage, const Claim& claim)
      : storage_(storage), id_(storage.claim(claim)) {}
  /// Takes over one that is open.
  ScopedClaim(Storage& storage, Storage::ClaimId id) noexcept : storage_(storage), id_(id) {}
  ~ScopedClaim() { storage_.end_claim(id_, Ending::kCancel, nullptr, 0); }
  ScopedClaim(const ScopedClaim&) = delete;
  ScopedClaim& operator=(const ScopedClaim&) = delete;

 private:
  Storage& storage_;
  Storage::ClaimId id_;
};

/// Runs `action`, and makes its spans and any `Error` from it say what was being done, to what, and
/// where.
template <class Action>
void explaining(const char* verb, const Storage& storage, Range range, const DeviceState* device,
                const CallSite* site, Action action) {
  const Cause cause(storage.name(), range.begin, range.end, site);
  try {
    action();
  } catch (const Error& error) {
    throw Error(error.code(), std::string("cannot ") + verb + " " + storage.describe(range) +
                                  (device ? " on " + device->name() : "") + ": " + error.what());
  }
}

}  // namespace ferry::detail
