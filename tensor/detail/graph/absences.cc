// Between two visits to a tenant lies a gap, in which the tenant may stay on the device or leave.
// The planner is greedy: it goes through the gaps in order of preference, and the tenant stays if
// every step of the gap still has room for it. Some room is kept free, so that an upload can always
// be under way while earlier steps run.
#include "ferry/tensor/detail/graph/absences.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <tuple>

namespace ferry::detail {
namespace {

/// The bytes on the device at each step: a segment tree, with additions kept at its inner nodes.
class Load {
 public:
  explicit Load(std::size_t steps)
      : width_(std::bit_ceil(steps)), added_(2 * width_), most_(2 * width_) {}

  /// `add` adds bytes to each of the steps [begin, end), and `most` gives their largest load.
  void add(std::size_t begin, std::size_t end, std::size_t bytes) {
    add(1, 0, width_, begin, end, bytes);
  }
  std::size_t most(std::size_t begin, std::size_t end) const {
    return most(1, 0, width_, begin, end);
  }

 private:
  void add(std::size_t node, std::size_t low, std::size_t high, std::size_t begin, std::size_t end,
           std::size_t bytes) {
    if (std::max(low, begin) >= std::min(high, end)) return;
    if (begin <= low && high <= end) {
      added_[node] += bytes;
      most_[node] += bytes;
      return;
    }
    add(2 * node, low, (low + high) / 2, begin, end, bytes);
    add(2 * node + 1, (low + high) / 2, high, begin, end, bytes);
    most_[node] = added_[node] + std::max(most_[2 * node], most_[2 * node + 1]);
  }

  std::size_t most(std::size_t node, std::size_t low, std::size_t high, std::size_t begin,
                   std::size_t end) const {
    if (std::max(low, begin) >= std::min(high, end)) return 0;
    if (begin <= low && high <= end) return most_[node];
    return added_[node] + std::max(most(2 * node, low, (low + high) / 2, begin, end),
                                   most(2 * node + 1, (low + high) / 2, high, begin, end));
  }

  std::size_t width_;
  std::vector<std::size_t> added_;
  std::vector<std::size_t> most_;
};

struct Gap {
  bool wraps() const noexcept { return absence.needed_at <= absence.leaves_after; }

  Absence absence;
  std::size_t size;
  std::size_t length;  // In steps.
  /// The bytes that leaving would move.
  std::size_t cost;
  /// The total size of all tenants that have this size.
  std::size_t bytes_of_its_size;
  /// Breaks ties between gaps: the lowest stay. The numbers are bit-reversed counts, so the gaps
  /// that stay are spread evenly over the graph.
  std::uint32_t turn = 0;
};

std::uint32_t reversed_bits(std::uint32_t value) {
  std::uint32_t result = 0;
  for (int bit = 0; bit < 32; ++bit) result = result << 1 | (value >> bit & 1);
  return result;
}

class Planner {
 public:
  Planner(std::span<const Tenant> tenants, std::size_t steps, std::size_t room)
      : steps_(steps), room_(room), in_use_(steps) {
    std::map<std::size_t, std::size_t> bytes_by_size;
    for (const Tenant& tenant : tenants) bytes_by_size[tenant.size] += tenant.size;
    for (std::size_t t = 0; t < tenants.size(); ++t) {
      const auto& [size, visits, is_saved] = tenants[t];
      for (std::size_t i = 0; size != 0 && i < visits.size(); ++i) {
        const Tenant::Visit &from = visits[i], &to = visits[(i + 1) % visits.size()];
        in_use_.add(from.step, from.step + 1, size);
        const std::size_t length = (to.step + steps - from.step - 1) % steps;
        const std::size_t trips = to.reads + (is_saved || (to.reads && from.writes));
        if (length != 0) {
          gaps_.push_back({{t, from.step, to.step, to.step, to.reads},
                           size,
                           length,
                           trips * size,
                           bytes_by_size[size]});
        }
      }
    }
    std::ranges::stable_sort(gaps_, {}, [](const Gap& gap) { return gap.absence.needed_at; });
    std::map<std::size_t, std::uint32_t> counts;
    for (Gap& gap : gaps_) gap.turn = reversed_bits(counts[gap.size]++);
  }

  std::vector<Absence> plan() const {
    // Try two orders. If only tenants of the commonest size leave, each arrival can take over a
    // block as it is. Keeping the largest tenants first is better if one is much larger than the
    // rest.
    Outcome by_rarity = with_room_ahead([](const Gap& gap) { return gap.bytes_of_its_size; });
    Outcome by_size = with_room_ahead([](const Gap& gap) { return SIZE_MAX - gap.size; });
    Outcome& best = by_size.cost + by_size.cost / 16 < by_rarity.cost ? by_size : by_rarity;
    return with_arrivals(best);
  }

 private:
  using Rank = std::size_t (*)(const Gap&);

  struct Outcome {
    Load load;
    std::vector<Gap> away = {};
    std::size_t cost = 0;
  };

  /// Packs with some room left free for uploads that run ahead. Each size that comes and goes needs
  /// two blocks, one of which a step is using. The sizes depend on the packing, so this repeats a
  /// few times.
  Outcome with_room_ahead(Rank rank) const {
    std::size_t ahead = 0;
    for (int round = 0;; ++round) {
      Outcome outcome = pack(rank, room_ - ahead);
      std::map<std::size_t, std::size_t> uploads;
      for (const Gap& gap : outcome.away) uploads[gap.size] += gap.absence.is_uploaded;
      std::size_t blocks = 0, in_use = 0;
      for (const auto& [size, count] : uploads) {
        if (count == 0 || size > room_ / 4) continue;
        blocks += std::min<std::size_t>(count, 2) * size;
        in_use = size;
      }
      const std::size_t wanted = std::min(blocks - in_use, room_ / 4);
      if (wanted <= ahead || round == 3) return outcome;
      ahead = wanted;
    }
  }

  Outcome pack(Rank rank, std::size_t limit) const {
    std::vector<Gap> gaps = gaps_;
    std::ranges::sort(gaps, {}, [&](const Gap& gap) {
      // Tiny tenants stay first, because they take little room but nearly as long as large ones to
      // bring back. Lengths are rounded to a power of two, so that the gaps of a sweep all compare
      // equal.
      const bool is_tiny = gap.size <= room_ / 1024;
      return std::tuple(!is_tiny, gap.cost == 0,
                        std::bit_width(gap.length * gap.size / std::max(gap.cost, gap.size)),
                        rank(gap), gap.size, gap.turn);
    });
    Outcome outcome{in_use_};
    for (const Gap& gap : gaps) {
      const std::size_t begin = gap.absence.leaves_after + 1;
      const std::size_t end = gap.wraps() ? steps_ : gap.absence.needed_at;
      const std::size_t end_in_next_launch = gap.wraps() ? gap.absence.needed_at : 0;
      const std::size_t most =
          std::max(outcome.load.most(begin, end), outcome.load.most(0, end_in_next_launch));
      if (most + gap.size <= limit) {
        outcome.load.add(begin, end, gap.size);
        outcome.load.add(0, end_in_next_launch, gap.size);
      } else {
        outcome.away.push_back(gap);
        outcome.cost += gap.cost;
      }
    }
    return outcome;
  }

  /// Starts each upload as early as the room allows, and not before one that is needed sooner.
  std::vector<Absence> with_arrivals(Outcome& outcome) const {
    std::ranges::sort(outcome.away, {}, [](const Gap& gap) {
      return std::pair(gap.absence.needed_at, gap.absence.tenant);
    });
    std::vector<Absence> absences;
    std::size_t last_start = 0;
    for (const Gap& gap : outcome.away) {
      Absence& absence = absences.emplace_back(gap.absence);
      if (!absence.is_uploaded) continue;
      std::size_t low = std::max(last_start, gap.wraps() ? 0 : absence.leaves_after + 1);
      while (low < absence.arrives_before) {
        const std::size_t middle = (low + absence.arrives_before) / 2;
        if (outcome.load.most(middle, absence.needed_at) + gap.size <= room_) {
          absence.arrives_before = middle;
        } else {
          low = middle + 1;
        }
      }
      outcome.load.add(absence.arrives_before, absence.needed_at, gap.size);
      last_start = absence.arrives_before;
    }
    return absences;
  }

  const std::size_t steps_;
  const std::size_t room_;
  Load in_use_;
  std::vector<Gap> gaps_;
};

}  // namespace

std::vector<Absence> plan_absences(std::span<const Tenant> tenants, std::size_t steps,
                                   std::size_t room) {
  return Planner(tenants, steps, room).plan();
}

}  // namespace ferry::detail
