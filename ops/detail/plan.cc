#include "ferry/ops/detail/plan.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

namespace ferry::ops::detail {
namespace {

// A part ends once it has reached one of these. That leaves room below `kMostOperands` and
// `kMostValues` for the step that reaches it, and for a fold with what follows it.
constexpr std::size_t kEnoughOperands = 10;
constexpr std::size_t kEnoughNumbers = 16;
constexpr std::size_t kEnoughSteps = 64;

class Cutter {
 public:
  explicit Cutter(const Program& whole)
      : whole_(whole), last_use_(whole.values.size()), temporary_(whole.values.size(), -1) {
    const auto count = static_cast<std::int32_t>(whole.values.size());
    for (std::int32_t i = 0; i < count; ++i) {
      const Value& value = whole.values[i];
      for (int k = 0; k < arity(value.op); ++k) last_use_[value.operands[k]] = i;
    }
    for (const Program::Output& output : whole.outputs) last_use_[output.value] = count;
  }

  Plan cut() && {
    // Ferry's own formulas are short, so only a user's can need cutting. A user's formula has one
    // output, and at most one fold, which comes at the end.
    bool may_cut = whole_.outputs.size() == 1 &&
                   (whole_.stages == 0 || (whole_.stages == 1 && whole_.outputs[0].is_per_row));
    for (std::int32_t i = 0; i < std::ssize(whole_.values); ++i) {
      const Value& value = whole_.values[i];
      if (arity(value.op) == 0) continue;
      if (may_cut && is_full()) end_part();
      may_cut &= value.stage == 0;
      add(i);
      for (int k = 0; k < arity(value.op); ++k) {
        if (last_use_[value.operands[k]] == i) awaited_.erase(value.operands[k]);
      }
      awaited_.insert(i);
      ++steps_;
    }
    for (Program::Output output : whole_.outputs) {
      output.value = local(output.value);
      part_.outputs.push_back({static_cast<std::int32_t>(part_.outputs.size()), false});
      part_.program.outputs.push_back(output);
    }
    awaited_.clear();
    end_part();
    return std::move(plan_);
  }

 private:
  bool is_full() const {
    return part_.inputs.size() + awaited_.size() >= kEnoughOperands ||
           part_.numbers.size() >= kEnoughNumbers || steps_ >= kEnoughSteps;
  }

  std::int32_t input_slot(Plan::Source source) {
    const auto known = std::ranges::find_if(part_.inputs, [&](const Plan::Source& other) {
      return other.index == source.index && other.is_temporary == source.is_temporary;
    });
    if (known != part_.inputs.end()) return static_cast<std::int32_t>(known - part_.inputs.begin());
    part_.inputs.push_back(source);
    return static_cast<std::int32_t>(part_.inputs.size()) - 1;
  }

  /// A leaf is loaded by each part that needs it. A step of an earlier part is in a temporary.
  std::int32_t local(std::int32_t index) {
    const auto known = locals_.find(index);
    return known == locals_.end() ? add(index) : known->second;
  }

  std::int32_t add(std::int32_t index) {
    Value value = whole_.values[index];
    if (const std::int32_t temporary = temporary_[index]; temporary >= 0) {
      plan_.temporaries[temporary].last_part = plan_.parts.size();
      value = {.op = Op::kTensor,
               .type = value.type,
               .stored = stored_of(value.type),
               .slot = input_slot({temporary, true})};
    } else if (value.reads_input()) {
      value.slot = input_slot({value.slot, false});
    } else if (value.op == Op::kNumber) {
      part_.numbers.push_back(value.slot);
      value.slot = static_cast<std::int32_t>(part_.numbers.size()) - 1;
    }
    for (int k = 0; k < arity(value.op); ++k) value.operands[k] = local(value.operands[k]);
    part_.program.values.push_back(value);
    return locals_[index] = static_cast<std::int32_t>(part_.program.values.size()) - 1;
  }

  void end_part() {
    for (const std::int32_t index : awaited_) {
      const Stored stored = stored_of(whole_.values[index].type);
      temporary_[index] = static_cast<std::int32_t>(plan_.temporaries.size());
      plan_.temporaries.push_back({stored, 0});
      part_.outputs.push_back({temporary_[index], true});
      part_.program.outputs.push_back({locals_[index], stored, false, type_of(stored)});
    }
    if (part_.inputs.size() + part_.outputs.size() > kMostOperands ||
        part_.program.values.size() > kMostValues)
      throw Error(ErrorCode::kUnsupported, "a formula is too long for one kernel, and has no cut");
    part_.program.summarise();
    plan_.parts.push_back(std::exchange(part_, {}));
    locals_.clear();
    awaited_.clear();
    steps_ = 0;
  }

  const Program& whole_;
  std::vector<std::int32_t> last_use_, temporary_;
  Plan plan_;

  Plan::Part part_;
  std::map<std::int32_t, std::int32_t> locals_;
  std::set<std::int32_t> awaited_;  // This part's steps that still have uses to come.
  std::size_t steps_ = 0;
};

struct Cached {
  std::string key;
  Plan plan;
};

}  // namespace

std::shared_ptr<const Plan> plan_for(const Listing& listing) {
  // Entries are only ever added to the cache, so a lookup needs no lock and no reference count.
  // These limits bound its memory. A listing that they keep out is planned again at each call, in
  // time linear in its length.
  constexpr std::size_t kEntries = 4096, kProbes = 8, kLongest = 256;
  static constinit std::array<std::atomic<const Cached*>, kEntries> table{};
  const auto unowned = [](const Cached* entry) {
    return std::shared_ptr<const Plan>(std::shared_ptr<void>(), &entry->plan);
  };

  const std::string_view key = listing.key();
  const std::size_t hash = std::hash<std::string_view>()(key);
  for (std::size_t probe = 0; probe < kProbes && listing.steps.size() <= kLongest; ++probe) {
    std::atomic<const Cached*>& place = table[(hash + probe) % kEntries];
    const Cached* entry = place.load(std::memory_order_acquire);
    if (!entry) {
      auto made = std::make_unique<Cached>(Cached{std::string(key), Cutter(typed(listing)).cut()});
      if (place.compare_exchange_strong(entry, made.get())) return unowned(made.release());
    }
    if (entry->key == key) return unowned(entry);
  }
  return std::make_shared<Plan>(Cutter(typed(listing)).cut());
}

}  // namespace ferry::ops::detail
