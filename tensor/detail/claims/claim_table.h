// The open claims on one storage.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "ferry/framework/detail/timeline.h"
#include "ferry/tensor/detail/claims/claim.h"
#include "ferry/tensor/detail/state/footprint_index.h"

namespace ferry::detail {

using ClaimId = std::uint32_t;

/// The claims on a storage. While there are few it searches them one by one, and otherwise through
/// an index.
class ClaimTable {
  static constexpr ClaimId kNoSlot = UINT32_MAX;

 public:
  /// Claims are searched by kind, so that a new reader never has to look at the other readers. A
  /// chore is Ferry's own work: a discard, a copy out, a fetch or a drop.
  enum class Kind : std::uint8_t { kReader, kWriter, kChore, kRetainer };

  /// Remembers that a claim needs no transfer and no wait on the stream with the id `timeline`.
  /// That holds for as long as `CopyTable::version` equals `version`.
  struct Readiness {
    static constexpr std::uint64_t kNone = 0;

    std::uint64_t version = kNone;
    std::uint64_t timeline = 0;
    /// If the claim's work has this sequence number, the cells already record it.
    std::uint64_t noted = kNone;
  };

  /// The work of a claim that has ended but is not yet published, because the host was out of
  /// memory then.
  struct Leftover {
    Ending ending = Ending::kCancel;
    Stamp stamp;
  };

  struct Slot {
    Claim claim;
    Readiness ready;
    enum class State : std::uint8_t { kFree, kOpen, kLeftover } state = State::kFree;
    ClaimId next_free = kNoSlot;
    Leftover leftover;
  };

  Slot& operator[](ClaimId id) noexcept { return id == 0 ? first_ : *others_[id - 1]; }
  const Slot& operator[](ClaimId id) const noexcept { return id == 0 ? first_ : *others_[id - 1]; }

  bool empty() const noexcept { return open_ == 0; }
  std::uint32_t count(Kind kind) const noexcept { return counts_[static_cast<std::size_t>(kind)]; }

  /// The slot that `open` will take. It still holds the claim that ended last, with its readiness,
  /// which lets a repeated access skip its look at the cells.
  Slot& next() {
    if (first_free_ == kNoSlot) [[unlikely]]
      grow();
    return (*this)[first_free_];
  }
  /// Opens the claim that the caller has put in `next`.
  ClaimId open() {
    const ClaimId id = first_free_;
    Slot& slot = (*this)[id];
    if (indexes_) [[unlikely]]
      index(*indexes_, id);
    first_free_ = slot.next_free;
    slot.state = Slot::State::kOpen;
    ++open_;
    ++counts_[static_cast<std::size_t>(kind_of(slot.claim.intent))];
    return id;
  }
  ClaimId open(const Claim& claim);

  /// Takes the claim out of other claims' way. Its slot is kept until `free`.
  void close(ClaimId id) noexcept {
    Slot& slot = (*this)[id];
    const auto kind = static_cast<std::size_t>(kind_of(slot.claim.intent));
    if (indexes_) [[unlikely]]
      (*indexes_)[kind].erase(slot.claim.bytes, id);
    slot.state = Slot::State::kLeftover;
    --open_;
    --counts_[kind];
  }
  void free(ClaimId id) noexcept {
    (*this)[id].state = Slot::State::kFree;
    (*this)[id].next_free = std::exchange(first_free_, id);
    if (indexes_ && open_ == 0) shrink();
  }

  /// Calls `found` for the open claims of `kind` that overlap `bytes`, until it returns true.
  /// Returns whether it did. Those of request `except` are left out.
  bool find(Kind kind, const Footprint& bytes, FunctionRef<bool(const Claim&)> found,
            std::uint64_t except = FootprintIndex::kNoGroup) const;
  /// As `find`, for the open claims that `claim` would have to wait for.
  bool find_conflicts(const Claim& claim, FunctionRef<bool(const Claim&)> found) const;
  bool has_conflict(const Claim& claim) const { return !empty() && finds_a_conflict(claim); }

  /// Calls `visitor(id)` for each slot that is closed but not yet free. The visitor may free the
  /// slot.
  template <class Visitor>
  void visit_leftovers(Visitor visitor) {
    for (ClaimId id = 0; id <= others_.size(); ++id) {
      if ((*this)[id].state == Slot::State::kLeftover) visitor(id);
    }
  }

  static constexpr Kind kind_of(Intent intent) noexcept {
    if (intent == Intent::kRead) return Kind::kReader;
    if (intent == Intent::kReadWrite || intent == Intent::kWriteOnly) return Kind::kWriter;
    return intent == Intent::kRetain ? Kind::kRetainer : Kind::kChore;
  }

 private:
  static constexpr std::size_t kKinds = 4;
  using Indexes = std::array<FootprintIndex, kKinds>;

  bool finds_a_conflict(const Claim& claim) const;
  void grow();
  [[gnu::cold]] void shrink() noexcept;
  void index(Indexes& indexes, ClaimId id) const;

  ClaimId first_free_ = 0;
  std::uint32_t open_ = 0;
  std::array<std::uint32_t, kKinds> counts_{};
  std::unique_ptr<Indexes> indexes_;
  // Slots never move, so the indexes can refer to them.
  Slot first_;
  std::vector<std::unique_ptr<Slot>> others_;
};

}  // namespace ferry::detail
