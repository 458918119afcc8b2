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

/// The mutable state of a storage. It can be reached only through `Storage::Locked`.
struct Ledger {
  /// Whether the storage's last handle and guard have gone, so that nobody can read it again.
  bool is_unowned() const noexcept {
    return orphaned && claims.count(ClaimTable::Kind::kReader) == 0 &&
           claims.count(ClaimTable::Kind::kWriter) == 0;
  }

  /// Makes the open claim `id` keep `copy` from being evicted, and releases the copy that it kept
  /// before.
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

  /// Publishes the work of claims that ended while the host was out of memory (see
  /// `ClaimTable::Leftover`). Call it before relying on the cells.
  void catch_up() {
    if (leftovers != 0) [[unlikely]]
      publish_leftovers();
  }
  void publish_leftovers();
  void forget_leftover(ClaimId id) noexcept;

  std::uint32_t leftovers = 0;
  /// `waiters` counts the requests to wake when a claim ends. `precedences` counts those that a new
  /// claim may have to queue behind.
  std::uint32_t waiters = 0;
  std::uint32_t precedences = 0;
  /// The process's `generation` when the storage became unowned. If a fork has changed that since,
  /// the thread that was freeing the storage is gone.
  std::uint32_t unowned_in = 0;
  /// Whether another storage wraps, or recently wrapped, some of the same memory. If so, no access
  /// takes the hot path.
  bool is_aliased = false;
  bool orphaned = false;  // Its last handle has gone.
  Crossings crossings;
  /// The device of the last access. It is only compared, never dereferenced.
  const DeviceState* last_device = nullptr;
  CopyTable copies;
  ClaimTable claims;
  Visits visits;
  /// The anchors that graphs have for this storage. Graphs share them, because otherwise the bytes
  /// would move each time that a different graph was launched.
  std::vector<KnownAnchor> anchors;
};

class Storage {
 public:
  /// Holds the storage's lock, which is for bookkeeping only: never call a backend, wait, or
  /// destroy a copy under it. While it is released, claims keep other threads away from the bytes.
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

  /// Unique in the process, and never zero.
  std::uint64_t id() const noexcept { return id_; }
  std::size_t size() const noexcept { return size_; }
  std::size_t element_size() const noexcept { return element_size_; }
  const std::string& name() const noexcept { return name_; }
  /// Such as "bytes [0, 16) of tensor 'x'".
  std::string describe(const Footprint& bytes) const;

  bool is_read_only() const noexcept { return read_only_; }
  bool is_borrowed() const noexcept { return borrowed_address_ != 0; }
  /// The address of the user's memory, or zero if the storage is not borrowed.
  std::uintptr_t borrowed_address() const noexcept { return borrowed_address_; }
  /// Call before any other thread has the storage.
  void make_borrowed(const void* address, bool read_only) noexcept {
    borrowed_address_ = reinterpret_cast<std::uintptr_t>(address);
    read_only_ = read_only;
  }
  void require_writable() const;

  /// Opens `claim`, after waiting for those in its way. Throws `kAccessConflict`.
  ClaimId claim(const Claim& claim);
  /// Opens `claim` only if nothing is in its way. Pass `has_turn` after a `ClaimWait` has returned,
  /// so that the claim does not queue behind waiting requests again.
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
  /// Ends a claim that has no work to publish. May destroy the storage.
  void cancel_claim(ClaimId id) noexcept;

 private:
  Storage(std::size_t size, std::size_t element_size, std::string name)
      : size_(size), element_size_(element_size), name_(std::move(name)) {}
  ~Storage();

  void publish_and_unlock(ClaimId id, Ending ending, Timeline& stream, std::uint64_t seq) noexcept;
  /// Closes the claim and frees its slot, unless the slot holds a `Leftover`. May destroy the
  /// storage.
  void close_and_unlock(ClaimId id, const Stamps& to_settle) noexcept;

  // Called when the last handle has gone. It and the functions below are in claims/lifetime.cc.
  static void orphan(Storage* storage) noexcept;
  /// Whether the storage is unowned and the caller must call `shed` after unlocking. If so, the
  /// storage lives until then.
  bool begin_shedding() noexcept;
  /// Frees the copies that no claim needs, and destroys the storage if no claim is left. `as_owner`
  /// says that the caller ended the last handle or guard, and so may wait.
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
  /// Takes over a claim that is already open.
  ScopedClaim(Storage& storage, ClaimId id) noexcept : storage_(storage), id_(id) {}
  ~ScopedClaim() { storage_.cancel_claim(id_); }
  ScopedClaim(const ScopedClaim&) = delete;
  ScopedClaim& operator=(const ScopedClaim&) = delete;

  ClaimId id() const noexcept { return id_; }

 private:
  Storage& storage_;
  ClaimId id_;
};

/// Asks the backends whether these reads have ended, so that `note_read` can forget them later.
/// Call it without a lock.
void settle(const Stamps& readers) noexcept;

/// What is being done, for messages and the trace.
struct Doing {
  const char* verb;
  const DeviceState* device = nullptr;  // The device to name in messages, or null.
  const CallSite* site = nullptr;       // If null, the trace uses the line of the enclosing call.
};

/// Runs `action`, and labels its trace spans and any `Error` from it with what was being done to
/// which bytes, as in "cannot read bytes [0, 16) of tensor 'x' on cuda:0: ...".
void explaining(const Doing& doing, const Storage& storage, const Footprint& bytes,
                FunctionRef<void()> action);

}  // namespace ferry::detail
