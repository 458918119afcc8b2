#include "ferry/tensor/detail/state/cell_map.h"

#include <map>
#include <numeric>
#include <utility>

namespace ferry::detail {
namespace {

using CellRuns = Runs<CellRef>;

// Beyond this, searching for the next piece is faster than walking to it.
constexpr std::size_t kMostRunsToSkip = 16;
// A pattern of fewer runs is copied faster than it is looked up.
constexpr std::size_t kLeastRunsWorthSharing = 4;

bool are_rising_ranges(std::span<const Footprint> pieces) noexcept {
  std::size_t end = 0;
  return std::ranges::all_of(pieces, [&](const Footprint& piece) {
    return piece.is_contiguous() && std::exchange(end, piece.hull().end) <= piece.offset();
  });
}

/// Says whether two neighbouring runs are equal, and so can be joined. Fragments mostly alternate
/// between two nodes, so it remembers the last pair that differed.
class Joins {
 public:
  bool operator()(const CellRef& a, const CellRef& b) noexcept {
    if (a == b) return true;
    const std::pair<const CellNode*, const CellNode*> both =
        std::minmax({a.get(), b.get()}, std::less());
    if (both == unlike_) return false;
    if (same_cells(a, b)) return true;
    unlike_ = both;
    return false;
  }

 private:
  std::pair<const CellNode*, const CellNode*> unlike_{};
};

/// Replaces a pattern of one run by that run's value, where that gives each byte the same cell.
void collapse(CellRef& node) noexcept {
  if (node->runs.size() != 1) return;
  CellRef only = node->runs.value({});
  if (only->is_uniform() || node->period() % only->period() == 0) node = std::move(only);
}

/// The least common multiple, or `SIZE_MAX` if that overflows.
std::size_t common_period(std::size_t a, std::size_t b) noexcept {
  std::size_t both = 0;
  return __builtin_mul_overflow(a / std::gcd(a, b), b, &both) ? SIZE_MAX : both;
}

void forget_finished_work(Cell& cell) noexcept {
  cell.reads.forget_known_ended();
  if (cell.producer.done()) cell.producer = {};
  if (!cell.write.done()) return;
  cell.write = {};
  if (cell.content != Content::kStale) cell.content = Content::kHeld;
}

/// Forgets finished work and joins the runs that become equal. It changes shared nodes in place,
/// which is safe because their meaning stays the same. Returns the number of runs.
std::size_t tidy_node(CellNode& node, std::uint64_t walk) noexcept {
  if (std::exchange(node.last_walk, walk) == walk) return 0;
  if (node.is_uniform()) {
    forget_finished_work(node.cell);
    return 0;
  }
  std::size_t nested = 0;
  node.runs.for_each([&](CellRuns::Run& run) {
    nested += tidy_node(*run.value, walk);
    collapse(run.value);
  });
  node.runs.join({0, node.period()}, Joins());
  return nested + node.runs.size();
}

void for_each_cell(CellNode& node, std::uint64_t walk, FunctionRef<void(const Cell&)> visitor) {
  if (std::exchange(node.last_walk, walk) == walk) return;
  if (node.is_uniform()) return visitor(node.cell);
  node.runs.for_each([&](const CellRuns::Run& run) { for_each_cell(*run.value, walk, visitor); });
}

std::size_t weight_of(CellNode& node, std::uint64_t walk) {
  if (std::exchange(node.last_walk, walk) == walk) return 0;
  std::size_t runs = node.runs.size();
  node.runs.for_each([&](const CellRuns::Run& run) { runs += weight_of(*run.value, walk); });
  return runs;
}

}  // namespace

/// One call of `update`.
class CellMap::Update {
 public:
  Update(CellMap& map, Test needs, Change change, bool has_many_pieces)
      : map_(map), needs_(needs), change_(change), has_many_pieces_(has_many_pieces) {}

  /// Changes `part`, which lies within `runs`. The caller joins the runs that have become equal,
  /// and `changed` is widened to cover them.
  void in_runs(CellRuns& runs, const Footprint& part, Range& changed) {
    if (part.is_contiguous()) return in_ranges(runs, {&part, 1}, changed);
    // Patterns start at multiples of their period, so a row may lie across two periods.
    const auto [count, stride] = part.repeats().back();
    const Footprint first_row = part.rows(0, 1);
    for (std::size_t base = part.offset() / stride * stride; base < first_row.hull().end;
         base += stride) {
      first_row.clip({base, base + stride},
                     [&, count = count, stride = stride](const Footprint& row) {
                       in_band(runs, row, {count, stride}, changed);
                     });
    }
  }

  /// As `in_runs`, for contiguous pieces in rising order. Most runs lie wholly inside or between
  /// the pieces and have a node that was seen before, so one pass deals with them.
  void in_ranges(CellRuns& runs, std::span<const Footprint> pieces, Range& changed) {
    for (Range wanted = pieces.front().hull();;) {
      const auto go_on_from = [&](std::size_t byte) {
        wanted.begin = byte;
        if (!wanted.empty()) return true;
        pieces = pieces.subspan(1);
        if (!pieces.empty()) wanted = pieces.front().hull();
        return !pieces.empty();
      };
      Range done = changed;
      std::size_t skipped = 0;
      const auto at = runs.advance(runs.find(wanted.begin), [&](Range run, CellRef& node) {
        if (run.end <= wanted.begin) return ++skipped < kMostRunsToSkip;
        if (!wanted.contains(run) || !is_known(node)) return false;
        skipped = 0;
        done = done.join(run);
        return go_on_from(run.end);
      });
      changed = done;
      if (pieces.empty()) return;
      const Range part = runs.range(at).clip(wanted);
      if (part.empty()) continue;
      in_run(runs, at, part, changed);
      if (!go_on_from(part.end)) return;
    }
  }

  /// Changes every byte that `node` gives a cell.
  void everywhere(CellRef& node) {
    if (is_known(node) || !is_needed(*node)) return;
    CellRef before = node->use_count() > 1 ? node : nullptr;
    if (!node->is_uniform()) {
      make_private(node);
      node->runs.for_each([&](CellRuns::Run& run) { everywhere(run.value); });
      node->runs.join({0, node->period()}, Joins());
      collapse(node);
    } else if (before) {
      node = changed_copy(node->cell);
    } else {
      change_(node->cell);
    }
    if (before) remember(std::move(before), node);
  }

  static constexpr Range kNothing{SIZE_MAX, 0};

 private:
  bool is_needed(CellNode& node) const {
    return node.is_uniform() ? needs_(node.cell) : is_needed(node, Range{0, node.period()});
  }
  bool is_needed(CellNode& node, const Footprint& part) const {
    return !all_cells(node, part, [&](const CellNode& uniform) { return !needs_(uniform.cell); });
  }

  /// If another run with this node has been dealt with already, gives it the same result.
  bool is_known(CellRef& node) noexcept {
    for (const auto& [before, after] : known_) {
      if (before != node) continue;
      if (after != node) node = after;
      return true;
    }
    return false;
  }

  void remember(CellRef before, const CellRef& after) noexcept {
    known_[known_count_++ % known_.size()] = {std::move(before), after};
  }

  void in_run(CellRuns& runs, CellRuns::Cursor at, Range part, Range& changed) {
    CellRef& node = runs.value(at);
    if (node->is_uniform() && !needs_(node->cell)) return remember(node, node);
    if (!node->is_uniform() && !is_needed(*node, part)) return;
    if (!node->is_uniform() && try_as_row(runs, at, part, changed)) return;
    at = isolate(runs, at, part, changed);
    simplify(runs.value(at), part);
    everywhere(runs.value(at));
  }

  /// When a column is given as many pieces, a piece in a single row arrives as a plain range. Apply
  /// it inside that row's pattern, so that the rows stay alike and can be joined again. Fragments
  /// that differ from row to row are cut out of the pattern instead, since each would need its own
  /// copy of it. Returns false for those.
  bool try_as_row(CellRuns& runs, CellRuns::Cursor at, Range part, Range& changed) {
    const CellNode& pattern = *runs.value(at);
    if (!has_many_pieces_ || pattern.runs.size() < kLeastRunsWorthSharing) return false;
    const std::size_t base = part.begin / pattern.period() * pattern.period();
    const Range in_period{part.begin - base, part.end - base};
    if (in_period.end > pattern.period() ||
        (patterns_.contains(&pattern) && !known_result(pattern, in_period)))
      return false;
    const Range row = runs.range(at).clip({base, base + pattern.period()});
    in_shared_pattern(runs.value(isolate(runs, at, row, changed)), in_period);
    return true;
  }

  /// Changes `row`, which lies in one period of the repeat's stride, and its repetitions.
  void in_band(CellRuns& runs, const Footprint& row, Repeat repeat, Range& changed) {
    const std::size_t stride = repeat.stride;
    const std::size_t base = row.offset() / stride * stride;
    Footprint all = row;
    all.repeat(repeat);
    const Range band{base, std::min(runs.end(), base + repeat.count * stride)};
    for (std::size_t byte = all.offset(); byte < all.hull().end;) {
      auto at = runs.find(byte);
      const Range part = runs.range(at).clip(band);
      byte = part.end < all.hull().end ? all.nth(all.count_before(part.end)) : part.end;

      CellNode& node = *runs.value(at);
      bool needed = false;
      all.clip(part, [&](const Footprint& piece) { needed = needed || is_needed(node, piece); });
      if (!needed) continue;
      const std::size_t period = node.is_uniform() ? stride : common_period(stride, node.period());
      const bool has_period = !node.is_uniform() && node.period() == period;
      if (!has_period && part.size() / 2 < period) {
        // The pattern would not repeat even twice, so change the rows one by one.
        for (std::size_t start = part.begin / stride * stride; start < part.end; start += stride) {
          row.at(start + row.offset() - base).clip(part, [&](const Footprint& piece) {
            in_runs(runs, piece, changed);
          });
        }
        continue;
      }
      Footprint in_period = row.at(row.offset() - base);
      in_period.repeat({period / stride, stride});
      CellRef& pattern = runs.value(isolate(runs, at, part, changed));
      if (!has_period) pattern = new CellNode(period, pattern);
      in_shared_pattern(pattern, in_period);
    }
  }

  /// If a matrix is used by rows and columns in turn, many runs share one pattern. They must go on
  /// sharing it after this change, or the map would grow as rows times columns.
  void in_shared_pattern(CellRef& pattern, const Footprint& part) {
    if (pattern->use_count() == 1 || pattern->runs.size() < kLeastRunsWorthSharing)
      return in_pattern(pattern, part);
    if (const CellRef* const after = known_result(*pattern, part)) {
      pattern = *after;
      return;
    }
    CellRef before = pattern;
    in_pattern(pattern, part);
    const CellNode* const key = before.get();
    patterns_.insert_or_assign(key, ChangedPattern{std::move(before), part, pattern});
  }

  const CellRef* known_result(const CellNode& pattern, const Footprint& part) const {
    const auto known = patterns_.find(&pattern);
    return known != patterns_.end() && known->second.part == part ? &known->second.after : nullptr;
  }

  void in_pattern(CellRef& pattern, const Footprint& part) {
    make_private(pattern);
    Range changed = kNothing;
    in_runs(pattern->runs, part, changed);
    if (!changed.empty()) pattern->runs.join(changed, Joins());
    collapse(pattern);
  }

  CellRuns::Cursor isolate(CellRuns& runs, CellRuns::Cursor at, Range part, Range& changed) {
    changed = changed.join(part);
    const std::size_t before = runs.size();
    at = runs.isolate(at, part);
    map_.allowance_ -= static_cast<std::ptrdiff_t>(runs.size() - before);
    return at;
  }

  /// If a short run covers only one cell of its pattern, replaces the pattern with that cell.
  static void simplify(CellRef& node, Range run) {
    if (node->is_uniform() || run.size() > node->period()) return;
    CellNode* only = nullptr;
    if (all_cells(*node, run, [&](CellNode& seen) { return !std::exchange(only, &seen); }))
      node = only;
  }

  void make_private(CellRef& pattern) {
    if (pattern->use_count() == 1) return;
    pattern = new CellNode(*pattern);
    map_.allowance_ -= static_cast<std::ptrdiff_t>(pattern->runs.size());
  }

  CellRef changed_copy(Cell cell) {
    change_(cell);
    auto& recent = map_.recent_;
    for (const CellRef& known : recent) {
      if (known && known->cell == cell) return known;
    }
    CellRef made = new CellNode(std::move(cell));
    std::shift_right(recent.begin(), recent.end(), 1);
    return recent.front() = std::move(made);
  }

  CellMap& map_;
  Test needs_;
  Change change_;
  const bool has_many_pieces_;
  // What the last few shared nodes became.
  std::array<std::pair<CellRef, CellRef>, 4> known_;
  std::size_t known_count_ = 0;
  struct ChangedPattern {
    CellRef before;  // Keeps its address from being used again.
    Footprint part;
    CellRef after;
  };
  std::map<const CellNode*, ChangedPattern> patterns_;
};

void CellMap::update_runs(std::span<const Footprint> pieces, Test needs, Change change) {
  if (root_->is_uniform()) root_ = new CellNode(size_, root_);
  CellRuns& runs = root_->runs;
  // If the pieces are many compared with the runs, one pass that joins at the end is cheaper than
  // joining after each piece.
  const bool is_bulk = pieces.size() > 1 && pieces.size() > runs.size() / 16;
  {
    Update update(*this, needs, change, pieces.size() > 1);
    Range changed = Update::kNothing;
    const auto join = [&] {
      if (!changed.empty()) runs.join(std::exchange(changed, Update::kNothing), Joins());
    };
    if (is_bulk && are_rising_ranges(pieces)) {
      update.in_ranges(runs, pieces, changed);
    } else {
      for (const Footprint& piece : pieces) {
        update.in_runs(runs, piece, changed);
        if (!is_bulk) join();
      }
    }
    join();
  }
  if (allowance_ < 0) tidy();
  // These pieces can be joined to their neighbours once their work has ended. This update has cost
  // about as much as a `tidy`, so let the next split trigger one.
  if (is_bulk && pieces.size() >= kLeastGrowthBeforeTidying) allowance_ = 0;
}

void CellMap::for_each(FunctionRef<void(const Cell&)> visitor) const {
  for_each_cell(*root_, ++walks_, visitor);
}

void CellMap::tidy() noexcept {
  recent_ = {};
  allowance_ = static_cast<std::ptrdiff_t>(tidy_node(*root_, ++walks_) + kLeastGrowthBeforeTidying);
  if (root_->runs.size() == 1 && root_->runs.value({})->is_uniform()) collapse(root_);
}

std::size_t CellMap::weight() const { return weight_of(*root_, ++walks_); }

}  // namespace ferry::detail
