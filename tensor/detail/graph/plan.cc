#include "ferry/tensor/detail/graph/plan.h"

#include "ferry/tensor/detail/graph/absences.h"
#include "ferry/tensor/detail/graph/usage.h"

namespace ferry::detail {
namespace {

Layout choose_layout(const Recording& recording, DeviceState& device, std::size_t room) {
  Layout coarse(recording, device, room, Layout::Joins::kNeighbours);
  if (coarse.size() <= room) return coarse;
  const auto first_too_large = [&](const Layout& layout) {
    std::size_t step = 0;
    while (step < recording.steps.size() && layout.size_for(step) <= room) ++step;
    return step;
  };
  Layout fine(recording, device, room, Layout::Joins::kOverlaps);
  if (first_too_large(fine) == recording.steps.size()) return fine;
  Layout finest(recording, device, room, Layout::Joins::kEquals);
  const std::size_t step = first_too_large(finest);
  if (step == recording.steps.size()) return finest;
  throw Error(ErrorCode::kOutOfMemory,
              "the call captured at " + recording.steps[step].line + " needs " +
                  std::to_string(finest.size_for(step)) + " bytes at once, and " + device.name() +
                  " has room for " + std::to_string(room) +
                  "; raise the budget, or capture smaller calls (an operation splits itself if the "
                  "budget is set before the capture)");
}

/// Finds steps that cannot be in one part, because one writes bytes through one item and the other
/// uses the same bytes through another item. A transfer between the items must come in between.
/// That includes two storages that wrap the same memory.
class Rivalry {
 public:
  bool conflicts(const StepOperand& operand, std::size_t item) const {
    const auto found = all_.find(key_of(operand));
    if (found == all_.end()) return false;
    const Footprint bytes = addresses_of(operand);
    const auto among = [&](const FootprintIndex& index) {
      return index.find(
          bytes,
          [&](FootprintIndex::Id id) {
            return seen_[id].item != item && seen_[id].bytes.overlaps(bytes);
          },
          item + 1);
    };
    return among(found->second.written) || (operand.writes() && among(found->second.read));
  }

  void note(const StepOperand& operand, std::size_t item) {
    Indexes& indexes = all_[key_of(operand)];
    seen_.push_back({addresses_of(operand), item});
    (operand.writes() ? indexes.written : indexes.read)
        .insert(seen_.back().bytes, seen_.size() - 1, item + 1);
  }

  void clear() {
    all_.clear();
    seen_.clear();
  }

 private:
  struct Seen {
    Footprint bytes;
    std::size_t item;
  };
  struct Indexes {
    FootprintIndex read;
    FootprintIndex written;
  };

  static const Storage* key_of(const StepOperand& operand) {
    return operand.storage->is_borrowed() ? nullptr : operand.storage;
  }
  static Footprint addresses_of(const StepOperand& operand) {
    return operand.bytes.at(operand.storage->borrowed_address() + operand.bytes.offset());
  }

  std::deque<Seen> seen_;
  std::map<const Storage*, Indexes> all_;
};

/// The steps at which a new part must begin, however much room there is.
std::set<std::size_t> necessary_cuts(const Recording& recording, const Layout& layout) {
  std::map<const Storage*, int> item_counts;
  for (const Item& item : layout.items) ++item_counts[item.storage];
  std::set<std::size_t> cuts{0, recording.steps.size()};
  Rivalry in_part;
  for (std::size_t i = 0; i < recording.steps.size(); ++i) {
    const Step& step = recording.steps[i];
    const auto for_contested = [&](auto action) {
      for (std::size_t k = 0; k < step.operands.size(); ++k) {
        const Storage* const storage = step.operands[k].storage;
        if (storage->is_borrowed() || item_counts[storage] > 1)
          action(step.operands[k], layout.item_of[i][k]);
      }
    };
    bool is_cut = i != 0 && step.device != recording.steps[i - 1].device;
    Rivalry in_step;
    for_contested([&](const StepOperand& operand, std::size_t item) {
      is_cut |= in_part.conflicts(operand, item);
      if (operand.storage->is_borrowed()) return;
      if (in_step.conflicts(operand, item)) {
        refuse_to_capture("the calls under the access at " + step.line,
                          "they need " + operand.storage->describe(operand.bytes) +
                              " in two layouts; end that access between them");
      }
      in_step.note(operand, item);
    });
    if (is_cut) {
      cuts.insert(i);
      in_part.clear();
    }
    for_contested(
        [&](const StepOperand& operand, std::size_t item) { in_part.note(operand, item); });
  }
  return cuts;
}

std::vector<Tenant> tenants_of(const Recording& recording, const Layout& layout) {
  std::vector<Tenant> tenants(layout.items.size());
  for (std::size_t i = 0; i < recording.steps.size(); ++i) {
    const Step& step = recording.steps[i];
    for (std::size_t k = 0; k < step.operands.size(); ++k) {
      const StepOperand& operand = step.operands[k];
      const Item& item = layout.items[layout.item_of[i][k]];
      auto& [size, visits, is_saved] = tenants[layout.item_of[i][k]];
      size = item.size;
      const bool is_new = visits.empty() || visits.back().step != i;
      // A write to a small part of an item counts as a read, because a later step may need the
      // rest. A temporary has nothing to read before its first visit.
      const bool is_unborn = recording.scratch.contains(operand.storage) && visits.empty();
      const bool reads =
          !is_unborn && (operand.reads() || operand.bytes.size() < item.frame.extent.size() / 2);
      if (is_new) visits.push_back({i, reads, false});
      visits.back().writes |= operand.writes();
      is_saved |= operand.writes() && !recording.scratch.contains(operand.storage);
    }
  }
  return tenants;
}

std::vector<GraphPlan::Use> uses_of(const Recording& recording) {
  std::map<Storage*, Usage> usages;
  for (const Step& step : recording.steps) {
    for (const StepOperand& operand : step.operands) {
      usages.try_emplace(operand.storage, operand.storage->size())
          .first->second.note(operand.bytes, operand.mode);
    }
  }
  std::vector<GraphPlan::Use> uses;
  for (const auto& [storage, usage] : usages) {
    for (const Mode mode : {Mode::kRead, Mode::kReadWrite, Mode::kWriteOnly}) {
      for (const Footprint& piece : usage.pieces(mode)) uses.push_back({storage, piece, mode});
    }
  }
  return uses;
}

}  // namespace

GraphPlan::GraphPlan(const Recording& recording, DeviceState& device, std::size_t room,
                     const std::string& name)
    : room(room),
      layout(choose_layout(recording, device, room)),
      uses(uses_of(recording)),
      stays(layout.items.size(), true),
      evicted_at_last_end(device.evicted_bytes()) {
  std::set<std::size_t> cuts = necessary_cuts(recording, layout);
  std::vector<Absence> absences;
  if (layout.size() > room)
    absences = plan_absences(tenants_of(recording, layout), recording.steps.size(), room);
  for (const Absence& absence : absences) {
    cuts.insert({absence.leaves_after + 1, absence.needed_at});
    if (absence.needed_at <= absence.leaves_after) stays[absence.tenant] = false;
  }

  const std::vector<std::size_t> starts(cuts.begin(), cuts.end());
  const std::size_t count = starts.size() - 1;
  for (std::size_t i = 0; i < count; ++i) {
    const std::string suffix = ", part " + std::to_string(i + 1) + " of " + std::to_string(count);
    stages.push_back({std::make_unique<Part>(recording, layout, starts[i], starts[i + 1],
                                             count == 1 ? name : name + suffix)});
  }
  // The first stage that starts at `step` or later.
  const auto stage_at = [&](std::size_t step) -> std::size_t {
    return std::ranges::lower_bound(starts, step) - starts.begin();
  };
  for (const Absence& absence : absences) {
    stages[stage_at(absence.leaves_after + 1) - 1].departures.push_back(absence.tenant);
    if (absence.is_uploaded) {
      stages[stage_at(absence.arrives_before)].arrivals.push_back(
          {absence.tenant, stage_at(absence.needed_at)});
    }
  }
  for (const Vacancy& vacancy : recording.vacancies) {
    const std::size_t next = stage_at(vacancy.first);
    if (starts[next] <= vacancy.last) stages[next - 1].vacancies.push_back(&vacancy);
  }
}

}  // namespace ferry::detail
