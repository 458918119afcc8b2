#include "ferry/tensor/detail/state/cell_node.h"

#include <numeric>
#include <utility>

namespace ferry::detail {
namespace {

constexpr std::size_t kPiecesWorthReserving = 16;
constexpr std::size_t kMostReserved = 4096;

/// A test of uniform nodes. Fragments mostly alternate between two, so it remembers its last two
/// answers.
template <class Test>
class Remembering {
 public:
  explicit Remembering(Test test) : test_(test) {}

  bool operator()(CellNode& node) {
    if (&node == last_.first) return last_.second;
    if (&node == before_last_.first) return before_last_.second;
    before_last_ = std::exchange(last_, {&node, test_(node)});
    return last_.second;
  }

 private:
  Test test_;
  std::pair<const CellNode*, bool> last_{};
  std::pair<const CellNode*, bool> before_last_{};
};

/// Follows a footprint down through nested patterns. If many rows meet a pattern in the same way,
/// it follows only the first: it sets their repeat aside, and `restored` puts the repeat back on
/// each piece that is found.
///
/// `Found` is called with a piece, its uniform node and this walk, and returns whether to go on.
template <class Found>
class Walk {
 public:
  explicit Walk(Found found) : found_(found) {}

  bool follow(CellNode& node, const Footprint& part) {
    if (node.is_uniform()) return found_(part, node, *this);
    const std::size_t period = node.period();
    const Range hull = part.hull();
    if (hull.end <= period) return follow_runs(node, part);
    const std::size_t base = hull.begin / period * period;
    if (hull.end - base > period)
      return part.is_contiguous() ? follow_periods(node, hull) : follow_rows(node, part);
    shift_ += base;
    const bool go_on = follow_runs(node, part.at(hull.begin - base));
    shift_ -= base;
    return go_on;
  }

  bool is_at_top() const noexcept { return shift_ == 0 && set_aside_.empty(); }

  /// All the bytes that `piece` stands for.
  Footprint restored(const Footprint& piece) const {
    Footprint whole = piece.at(piece.offset() + shift_);
    for (std::size_t i = set_aside_.size(); i-- > 0;) whole.repeat(set_aside_[i]);
    return whole;
  }

 private:
  bool follow_clipped(CellNode& node, const Footprint& part, Range range) {
    bool go_on = true;
    part.clip(range, [&](const Footprint& piece) { go_on = go_on && follow(node, piece); });
    return go_on;
  }

  bool follow_repeated(CellNode& node, const Footprint& part, Repeat repeat) {
    set_aside_.push_back(repeat);
    const bool go_on = follow(node, part);
    set_aside_.pop_back();
    return go_on;
  }

  /// `part` lies in the first period.
  bool follow_runs(const CellNode& node, const Footprint& part) {
    const Runs<CellRef>& runs = node.runs;
    const Range hull = part.hull();
    if (part.is_contiguous()) {
      return runs.all(hull, [&](Range piece, const CellRef& value) {
        return value->is_uniform() ? found_(piece, *value, *this) : follow(*value, piece);
      });
    }
    for (auto at = runs.find(hull.begin);;) {
      const Range run = runs.range(at);
      if (!follow_clipped(*runs.value(at), part, run)) return false;
      if (run.end >= hull.end) return true;
      at = runs.find(part.nth(part.count_before(run.end)));
    }
  }

  /// `range` reaches into more than one period.
  bool follow_periods(CellNode& node, Range range) {
    const std::size_t period = node.period();
    const Range whole{(range.begin + period - 1) / period * period, range.end / period * period};
    return (range.begin == whole.begin || follow(node, Range{range.begin, whole.begin})) &&
           (whole.empty() || follow_repeated(node, Range{whole.begin, whole.begin + period},
                                             {whole.size() / period, period})) &&
           (whole.end == range.end || follow(node, Range{whole.end, range.end}));
  }

  /// `part` has rows, and reaches into more than one period.
  bool follow_rows(CellNode& node, const Footprint& part) {
    const std::size_t period = node.period();
    const auto [count, stride] = part.repeats().back();
    // After this many rows, the next row starts at the same place in a period. It is 1 if the
    // stride equals the period.
    const std::size_t cycle = period / std::gcd(period, stride);
    if (const std::size_t cycles = count / cycle; cycles > 1) {
      return follow_repeated(node, part.rows(0, cycle), {cycles, cycle * stride}) &&
             (count % cycle == 0 || follow(node, part.rows(cycles * cycle, count)));
    }
    if (stride > period) {
      for (std::size_t row = 0; row < count; ++row) {
        if (!follow(node, part.rows(row, row + 1))) return false;
      }
      return true;
    }
    for (std::size_t at = part.offset() / period * period; at < part.hull().end; at += period) {
      if (!follow_clipped(node, part, {at, at + period})) return false;
    }
    return true;
  }

  Found found_;
  std::size_t shift_ = 0;
  Footprint::Repeats set_aside_;  // The outermost first.
};

}  // namespace

bool same_cells(const CellRef& a, const CellRef& b) noexcept {
  if (a == b) return true;
  if (a->runs.size() != b->runs.size()) return false;
  if (a->is_uniform()) return a->cell == b->cell;
  Runs<CellRef>::Cursor in_a;
  Runs<CellRef>::Cursor in_b;
  for (std::size_t i = 0; i < a->runs.size(); ++i) {
    if (a->runs.range(in_a) != b->runs.range(in_b) ||
        !same_cells(a->runs.value(in_a), b->runs.value(in_b)))
      return false;
    in_a = a->runs.next(in_a);
    in_b = b->runs.next(in_b);
  }
  return true;
}

bool all_cells(CellNode& node, const Footprint& footprint, FunctionRef<bool(CellNode&)> test) {
  Remembering passes(test);
  const auto found = [&](const auto& /*piece*/, CellNode& uniform, const auto& /*walk*/) {
    return passes(uniform);
  };
  return Walk(found).follow(node, footprint);
}

void select_cells(CellNode& node, const Footprint& footprint, FunctionRef<bool(const Cell&)> test,
                  Pieces& pieces) {
  Remembering passes([&](const CellNode& uniform) { return test(uniform.cell); });
  const auto found = [&](const auto& piece, CellNode& uniform, const auto& walk) {
    if (!passes(uniform)) return true;
    // Growing by doubling would take longer than finding the pieces.
    if (pieces.size() == kPiecesWorthReserving)
      pieces.reserve(std::min(node.runs.size() / 2 + 1, kMostReserved));
    walk.is_at_top() ? append(pieces, piece) : append(pieces, walk.restored(piece));
    return true;
  };
  Walk(found).follow(node, footprint);
}

void visit_cells(CellNode& node, const Footprint& footprint,
                 FunctionRef<void(const Footprint&, const Cell&)> visitor) {
  const auto found = [&](const Footprint& piece, const CellNode& uniform, const auto& walk) {
    walk.is_at_top() ? visitor(piece, uniform.cell) : visitor(walk.restored(piece), uniform.cell);
    return true;
  };
  Walk(found).follow(node, footprint);
}

}  // namespace ferry::detail
