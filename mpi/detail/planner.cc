#include "ferry/mpi/detail/planner.h"

#include <algorithm>

#include "ferry/mpi/detail/hash.h"

namespace ferry::mpi::detail {
namespace {

constexpr std::size_t kMostRemembered = 128;
/// The most history entries and patches, together, that a remembered state may have.
constexpr std::size_t kLargestRememberedState = 128;

/// Calls `add(piece, message)` for the pieces of `area`, with the chunk that each belongs to.
template <class Add>
void fill_chunks(const Area& area, int peer, std::int64_t chunk, Plan& plan,
                 std::vector<Plan::Message> Plan::Round::* direction, Add add) {
  std::size_t rounds = 0;
  Plan::Message* message = nullptr;
  for (const Tile& tile : area.tiles()) {
    for (const Tile& piece : cut(tile, chunk)) {
      if (!message || message->size + size_of(piece) > chunk) {
        if (plan.rounds.size() == rounds) plan.rounds.emplace_back();
        message = &(plan.rounds[rounds++].*direction).emplace_back(Plan::Message{peer});
      }
      add(piece, *message);
    }
  }
}

}  // namespace

Planner::Planner(int rank, const Shape& shape, std::size_t element_size)
    : rank_(rank),
      chunk_(static_cast<std::int64_t>(std::max<std::size_t>(kChunkBytes / element_size, 1))),
      state_(std::make_shared<State>(State{History(shape), Patches(shape, element_size), 0})) {}

std::shared_ptr<const Plan> Planner::plan(const SharedDistribution& layout, Mode mode) {
  const bool had_hash = state_->hash.has_value();
  const std::uint64_t key = mix(state_->hash.value_or(0), layout->hash(), mode);
  if (const auto found = known_.find(key); had_hash && found != known_.end()) {
    state_ = found->second.next;
    return found->second.plan;
  }
  if (mode != Mode::kRead) layout->require_writable();

  State& state = state_to_change();
  auto plan = std::make_shared<const Plan>(advance(state, layout, mode));
  seal(state);
  if (!had_hash || !state.hash) return plan;
  if (known_.size() == kMostRemembered) known_.clear();
  known_.emplace(key, Transition{plan, state_});
  return plan;
}

Plan Planner::forget_copies() {
  State& state = state_to_change();
  state.history.forget_reads();
  Plan plan;
  const auto own = [&](const Tile& tile, const Area& current) {
    return state.history.of(hull(tile, tile)).last_written_by(rank_, current);
  };
  state.patches.keep_only(own, plan);
  seal(state);
  return plan;
}

Planner::State& Planner::state_to_change() {
  if (state_.use_count() > 1) state_ = std::make_shared<State>(*state_);
  return *state_;
}

void Planner::seal(State& state) {
  state.hash.reset();
  if (state.history.length() + state.patches.count() <= kLargestRememberedState)
    state.hash = mix(state.history.hash(), state.patches.hash());
}

Plan Planner::advance(State& state, const SharedDistribution& layout, Mode mode) const {
  Plan plan;
  Patches& patches = state.patches;
  const Share share = layout->share_of(rank_);
  const bool has_view = !is_empty(share.frame);
  std::optional<std::size_t> target;
  if (mode != Mode::kWriteOnly) {
    const Past past = state.history.of(layout->bounds());
    past.require_written(*layout);  // First, so that a refused read leaves `state` as it was.
    if (has_view) target = patches.place_read(share, plan);
    plan_messages(past, patches, *layout, target, plan);
    if (target) patches.fill(*target, share, plan);
  }
  if (mode != Mode::kRead) {
    patches.forget(*layout);
    if (has_view && !target) target = patches.place_write(share, plan);
    if (target) patches.note_write(*target, share);
  }
  state.history.add(layout, mode != Mode::kRead);
  if (target) plan.result = patches.place_of(*target, share.frame);
  plan.result_shape = shape_of(share.frame);
  patches.tidy(layout->bounds(), target, plan);
  return plan;
}

void Planner::plan_messages(const Past& past, Patches& patches, const Distribution& read,
                            std::optional<std::size_t> target, Plan& plan) const {
  // Each rank starts with the next one up, so that they do not all begin with rank 0.
  std::vector<int> receivers = past.receivers_from(rank_, read);
  std::ranges::rotate(receivers, std::ranges::upper_bound(receivers, rank_));
  for (const int peer : receivers) {
    fill_chunks(past.between(rank_, peer, read), peer, chunk_, plan, &Plan::Round::sends,
                [&](const Tile& piece, Plan::Message& to) { patches.pack(piece, to); });
  }
  for (const int peer : past.senders_to(rank_, read)) {
    fill_chunks(
        past.between(peer, rank_, read), peer, chunk_, plan, &Plan::Round::receives,
        [&](const Tile& piece, Plan::Message& from) { patches.unpack(piece, *target, from); });
  }
}

}  // namespace ferry::mpi::detail
