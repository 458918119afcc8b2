// The bytes that tensor handles share: their copies, and the claims on them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "ferry/framework/detail/checks.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/error.h"
#include "ferry/tensor/detail/claims/claim_table.h"
#include "ferry/tensor/detail/residency/copy_table.h"
#include "ferry/tensor/detail/residency/frame.h"
#include "ferry/tensor/detail/residency/visits.h"
#include "ferry/tensor/detail/state/crossings.h"

namespace ferry::detail {

/// All that changes about a storage. Only `Storage::Locked` gives it out.
struct Ledger {
  /// Whether its last handle and guard have gone, so that nobody can read it again.
  bool is_unowned() const noexcept {
    return orphaned && claims.count(ClaimTable::Kind::kReader) == 0 &&
           claims.count(ClaimTable::Kind::kWriter) == 0;
  }

  /// Makes an open claim keep `copy` from being evicted, in place of any that it kept.
  void bind(ClaimId id, Copy& copy) noexcept {
    unbind(id);
    claims[id].claim.copy = &copy;
    ++copy.users;
  }
  void unbind(ClaimId id) noexcept {
    claims[id].ready = {};
    if (Copy* const copy = std::exchange(claims[id].claim.copy, nullptr)) --copy->users;
  }

  bool admits(const Claim& claim, bool has_turn) const {
    return (precedences == 0 || has_turn) && !claims.has_conflict(claim);
  }

  /// Publishes what `Storage::end_claim` had no memory for. Call it before trusting the cells.
  void catch_up() {
    if (leftovers != 0) [[unlikely]]
      publish_leftovers();
  }
  void publish_leftovers();
  void forget_leftover(ClaimId id) noexcept;

  std::uint32_t leftovers = 0;
  /// The requests that a claim's end must wake, and those that a new claim may have to give way to.
  std::uint32_t waiters = 0;
  std::uint32_t precedences = 0;
  /// The `generation` in which it became unowned.
  std::uint32_t unowned_in = 0;
  /// Another storage wraps some of the same memory, or did. No access then takes the hot path.
  bool is_aliased = false;
  bool orphaned = false;  // Its last handle has gone.
  Crossings crossings;
  /// Where it was last accessed. Only ever compared.
  const DeviceState* last_device = nullptr;
  CopyTable copies;
  ClaimTable claims;
  Visits visits;
  /// Graphs share these, or the bytes would move from one graph's addresses to another's.
  std::vector<KnownAnchor> anchors;
};

class Storage {
 public:
  /// Holds the storage's lock, which is for bookkeeping only: never call a backend, wait, or
  /// destroy a copy under it. Claims are what keep bytes still while it is released.
  class Locked {
   public:
    explicit Locked(Storage& storage) noexcept : storage_(storage) { storage_.lock_.lock(); }
    ~Locked() {
      if (held_) storage_.lock_.unlock();
    }
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;

    Ledger& operator*() const noexcept {
      FERRY_CHECK_THAT(held_, "the ledger is used only under its lock");
      return storage_.ledger_;
    }
    Ledger* operator->() const noexcept { return &**this; }

    void unlock() noexcept {
      held_ = false;
      storage_.lock_.unlock();
    }
    void lock() noexcept {
      storage_.lock_.lock();
      held_ = true;
    }

   private:
    Storage& storage_;
    bool held_ = true;
  };

  /// The storage lives until the last handle has gone and the last claim has ended.
  static std::shared_ptr<Storage> create(std::size_t size, std::size_t element_size,
                                         std::string name);

  /// Never zero, and never used again.
  std::uint64_t id() const noexcept { return id_; }
  std::size_t size() const noexcept { return size_; }
  std::size_t element_size() const noexcept { return element_size_; }
  const std::string& name() const noexcept { return name_; }
  /// Such as "bytes [0, 16) of tensor 'x'".
  std::string describe(const Footprint& bytes) const;

  bool is_read_only() const noexcept { return read_only_; }
  bool is_borrowed() const noexcept { return borrowed_address_ != 0; }
  /// Zero if it is not.
  std::uintptr_t borrowed_address() const noexcept { return borrowed_address_; }
  /// Before the storage is shared.
  void make_borrowed(const void* address, bool read_only) noexcept {
    borrowed_address_ = reinterpret_cast<std::uintptr_t>(address);
    read_only_ = read_only;
  }
  void require_writable() const;

  /// Opens `claim`, after waiting for those in its way. Throws `kAccessConflict`.
  ClaimId claim(const Claim& claim);
  /// Opens it only if nothing is in its way. After a `ClaimWait`, it `has_turn`.
  std::optional<ClaimId> try_claim(const Claim& claim, bool has_turn);

  /// Ends a claim, and publishes its work, which is on `stream` and numbered `seq`. May destroy the
  /// storage.
  [[gnu::always_inline]] void end_claim(ClaimId id, Ending ending, Timeline& stream,
                                        std::uint64_t seq) noexcept {
    lock_.lock();
    ClaimTable::Slot& slot = ledger_.claims[id];
    if (ending != Ending::kPublish || slot.ready.noted != seq ||
        slot.ready.version != ledger_.copies.version() || ledger_.orphaned ||
        ledger_.waiters != 0) {
      return publish_and_unlock(id, ending, stream, seq);
    }
    --slot.claim.copy->users;
    ledger_.claims.close(id);
    ledger_.claims.free(id);
    lock_.unlock();
  }
  /// The same for a claim with no work of its own.
  void cancel_claim(ClaimId id) noexcept;

 private:
  Storage(std::size_t size, std::size_t element_size, std::string name)
      : size_(size), element_size_(element_size), name_(std::move(name)) {}
  ~Storage();

  void publish_and_unlock(ClaimId id, Ending ending, Timeline& stream, std::uint64_t seq) noexcept;
  /// Frees the claim's slot, unless it has a leftover. May destroy the storage.
  void close_and_unlock(ClaimId id, const Stamps& to_settle) noexcept;

  // These are in claims/lifetime.cc.
  static void orphan(Storage* storage) noexcept;
  /// Whether the caller must call `shed`, once it has unlocked. The storage lives until then.
  bool begin_shedding() noexcept;
  /// Frees what no claim needs. May destroy the storage.
  void shed(bool as_owner) noexcept;
  void keep_only_retained(Locked& ledger) noexcept;
  static void free_unused(Locked& ledger) noexcept;

  Ranked<SpinLock, LockRank::kStorage> lock_;
  bool read_only_ = false;
  bool shedding_ = false;
  bool has_shed_ = false;
  const std::size_t size_;
  const std::size_t element_size_;
  Ledger ledger_;
  const std::uint64_t id_ = Claimant::next().request;
  std::uintptr_t borrowed_address_ = 0;
  const std::string name_;
};

/// A claim for the length of a scope, with no work of its own to publish.
class ScopedClaim {
 public:
  ScopedClaim(Storage& storage, const Footprint& bytes, Intent intent, const DeviceState& device)
      : storage_(storage), id_(storage.claim({bytes, intent, &device, Claimant::next()})) {}
  /// Takes over one that is open.
  ScopedClaim(Storage& storage, ClaimId id) noexcept : storage_(storage), id_(id) {}
  ~ScopedClaim() { storage_.cancel_claim(id_); }
  ScopedClaim(const ScopedClaim&) = delete;
  ScopedClaim& operator=(const ScopedClaim&) = delete;

  ClaimId id() const noexcept { return id_; }

 private:
  Storage& storage_;
  ClaimId id_;
};

/// Asks the backends about readers that `note_read` would like to forget. Call it without a lock.
void settle(const Stamps& readers) noexcept;

/// What is being done, for messages and the trace.
struct Doing {
  const char* verb;
  const DeviceState* device = nullptr;  // Where, if that is worth saying.
  const CallSite* site = nullptr;       // By default, that of what it is a part of.
};

/// Runs `action`, and makes its spans and any `Error` from it say what was being done, and to what.
void explaining(const Doing& doing, const Storage& storage, const Footprint& bytes,
                FunctionRef<void()> action);

}  // namespace ferry::detail
