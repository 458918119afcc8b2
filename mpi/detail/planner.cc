#include "ferry/mpi/detail/planner.h"

#include <algorithm>

#include "ferry/mpi/detail/hash.h"

namespace ferry::mpi::detail {
namespace {

constexpr std::size_t kMostRemembered = 128;
/// In layouts and patches.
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

Planner::Planner(int rank, std::size_t element_size)
    : rank_(rank),
      chunk_(static_cast<std::int64_t>(std::max<std::size_t>(kChunkBytes / element_size, 1))),
      state_(std::make_shared<State>(State{{}, Patches(element_size), 0})) {}

std::shared_ptr<const Plan> Planner::plan(const SharedDistribution& layout, Mode mode) {
  const bool had_hash = state_->hash.has_value();
  const std::uint64_t key = mix(state_->hash.value_or(0), layout->hash(), mode);
  if (const auto found = known_.find(key); had_hash && found != known_.end()) {
    state_ = found->second.next;
    return found->second.plan;
  }
  if (mode != Mode::kRead) layout->require_disjoint();
  if (mode != Mode::kWriteOnly) state_->history.require_written(*layout);

  if (state_.use_count() > 1) state_ = std::make_shared<State>(*state_);
  State& state = *state_;
  auto plan = std::make_shared<const Plan>(advance(state, layout, mode));
  state.hash.reset();
  if (state.history.length() + state.patches.count() > kLargestRememberedState) return plan;
  state.hash = mix(state.history.hash(), state.patches.hash());
  if (known_.size() == kMostRemembered) known_.clear();
  if (had_hash) known_.emplace(key, Transition{plan, state_});
  return plan;
}

Plan Planner::advance(State& state, const SharedDistribution& layout, Mode mode) const {
  Plan plan;
  Patches& patches = state.patches;
  const Share share = layout->share_of(rank_);
  const bool has_view = !is_empty(share.frame);
  std::optional<std::size_t> target;
  if (mode != Mode::kWriteOnly) {
    if (has_view) target = patches.place_read(share, plan);
    plan_messages(state, *layout, target, plan);
    if (target) patches.fill(*target, share.used, plan);
  }
  if (mode != Mode::kRead) {
    patches.forget(*layout);
    if (has_view && !target) target = patches.place_write(share, plan);
    if (target) patches.note_write(*target, share);
  }
  state.history.add(layout, mode != Mode::kRead);
  if (target) plan.result = patches.place_of(*target, share.frame);
  plan.result_shape = shape_of(share.frame);
  patches.tidy(target, plan);
  return plan;
}

void Planner::plan_messages(State& state, const Distribution& read,
                            std::optional<std::size_t> target, Plan& plan) const {
  const History& history = state.history;
  // Each rank starts with the next one up, so that they do not all begin with rank 0.
  std::vector<int> receivers = history.receivers_from(rank_, read);
  std::ranges::rotate(receivers, std::ranges::upper_bound(receivers, rank_));
  for (const int peer : receivers) {
    fill_chunks(history.between(rank_, peer, read), peer, chunk_, plan, &Plan::Round::sends,
                [&](const Tile& piece, Plan::Message& to) { state.patches.pack(piece, to); });
  }
  for (const int peer : history.senders_to(rank_, read)) {
    fill_chunks(history.between(peer, rank_, read), peer, chunk_, plan, &Plan::Round::receives,
                [&](const Tile& piece, Plan::Message& from) {
                  state.patches.unpack(piece, *target, from);
                });
  }
}

}  // namespace ferry::mpi::detail
