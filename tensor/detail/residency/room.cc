#include "ferry/tensor/detail/residency/room.h"

#include "ferry/tensor/detail/movement/routes.h"
#include "ferry/tensor/detail/residency/eviction.h"
#include "ferry/tensor/detail/residency/room_wait.h"

namespace ferry::detail {
namespace {

// About a minute of pauses. The limit is needed because another thread's copying may be waiting for
// a stream that never goes on.
constexpr int kMostPauses = 400'000;

/// Evicts one copy at a time for a search.
class Evictor {
 public:
  Evictor(DeviceState& device, Search& search)
      : device_(device), pool_(device.pool()), residents_(Residents::of(device)), search_(search) {}
  ~Evictor() { end_pauses(); }
  Evictor(const Evictor&) = delete;
  Evictor& operator=(const Evictor&) = delete;

  /// Returns whether it is worth asking the pool again. If `taken` is given, a victim's block that
  /// suits the search goes there instead of to the pool.
  bool step(std::unique_ptr<Block>* taken) {
    const Residents::Choice choice = residents_.choose(search_);
    if (!choice.victim) return pause(choice);
    end_pauses();
    try {
      evict_chosen(choice, taken);
    } catch (...) {
      residents_.end_eviction();
      throw;
    }
    residents_.end_eviction();
    return true;
  }

  /// Call before asking the pool.
  void note_frees() noexcept { search_.frees = pool_.frees(); }

 private:
  void evict_chosen(const Residents::Choice& choice, std::unique_ptr<Block>* taken) {
    std::unique_ptr<Block> block;
    try {
      block = evict(*choice.victim, choice.claim, search_.requester);
    } catch (const Error&) {
      if (!search_.failure) search_.failure = std::current_exception();
    }
    if (!block) {
      search_.tried.push_back(choice.victim);
      return;
    }
    search_.displaced_idle |= choice.is_idle;
    if (taken && !block->anchor && residents_.can_hand_over(block->size, search_)) {
      *taken = std::move(block);
    } else {
      pool_.free(std::move(block));
    }
  }

  bool pause(const Residents::Choice& choice) {
    if (++pauses_ >= kMostPauses) return false;
    if (!choice.may_change && choice.awaited.empty()) return pool_.frees() != search_.frees;
    is_pausing_ = true;
    return RoomWait::current().pause(device_, choice.awaited, choice.may_change, pauses_);
  }

  void end_pauses() noexcept {
    if (std::exchange(is_pausing_, false)) RoomWait::current().end_pauses();
  }

  DeviceState& device_;
  Pool& pool_;
  Residents& residents_;
  Search& search_;
  bool is_pausing_ = false;
  int pauses_ = 0;
};

}  // namespace

std::unique_ptr<Block> obtain_block(DeviceState& device, Search& search) {
  Pool& pool = device.pool();
  const bool could_fit = search.size <= pool.block_limit();
  Evictor evictor(device, search);
  std::string refusal;
  std::unique_ptr<Block> block;
  do {
    evictor.note_frees();
    if (!block) block = pool.allocate(search.size, search.requester.stream, refusal, search.anchor);
    if (block) return block;
  } while (could_fit && evictor.step(&block));

  if (could_fit) RoomWait::current().note(Residents::of(device).outlook(search));
  if (search.failure) std::rethrow_exception(search.failure);
  throw Error(
      ErrorCode::kOutOfMemory,
      device.name() + " has no room for " + std::to_string(search.size) + " bytes, with " +
          std::to_string(pool.allocated()) + " held by tensors" +
          (refusal.empty() ? " and a budget of " + std::to_string(pool.budget()) : ": " + refusal) +
          Residents::of(device).describe_largest());
}

void evict_to_budget(DeviceState& device) {
  with_room(host_state(), [&] {
    const Requester requester{calling_thread()};
    Search search{requester, 0};
    Evictor evictor(device, search);
    do {
      evictor.note_frees();
    } while (device.pool().is_over_budget() && evictor.step(nullptr));
    if (device.pool().is_over_budget() && search.failure) std::rethrow_exception(search.failure);
  });
}

}  // namespace ferry::detail
