// What one rank's planning costs among very many, with no MPI.
#include "benchmarks/ranks/rows.h"
#include "ferry/mpi/detail/planner.h"

namespace compare {
namespace {

namespace detail = ferry::mpi::detail;

/// A rank in the middle of `side` x `side`, each with 256² cells.
class SimulatedRank {
 public:
  SimulatedRank(int side, bool lists_boxes) : rank_(side / 2 * (side + 1)) {
    const ferry::Shape shape{256 * side, 256 * side};
    std::vector<ferry::mpi::Box> boxes;
    for (int i = 0; lists_boxes && i < side * side; ++i) {
      const int top = 256 * (i / side), left = 256 * (i % side);
      boxes.push_back({{top, top + 256}, {left, left + 256}});
    }
    blocks_ = std::make_shared<const detail::Distribution>(
        shape, lists_boxes ? detail::listed(side * side, shape, boxes)
                           : detail::on_grid(side * side, shape, {side, side}));
  }

  /// It makes the halo's layout each time, as `u.read(s, mine.grown(1))` in a loop does.
  void step(detail::Planner& planner) const {
    keep(planner.plan(blocks_, detail::Mode::kWriteOnly).get());
    const auto halo = std::make_shared<const detail::Distribution>(blocks_->grown({1, 1}, true));
    keep(planner.plan(halo, detail::Mode::kRead).get());
  }

  Sampler later_steps() const {
    return [this,
            planner = std::make_shared<detail::Planner>(rank_, blocks_->shape(), sizeof(float))] {
      return time_each(1000, [&] { step(*planner); });
    };
  }
  Sampler first_steps() const {
    return [this] {
      return time_each(20, [&] {
        detail::Planner planner(rank_, blocks_->shape(), sizeof(float));
        step(planner);
      });
    };
  }

 private:
  int rank_;
  detail::SharedDistribution blocks_;
};

/// Each step writes a new row and reads it with a halo, so no access comes twice.
Sampler marching(int rows) {
  return [rows] {
    const ferry::Shape shape{rows, 1024};
    const detail::Distribution columns(shape, detail::on_grid(4, shape, {1, 4}));
    detail::Planner planner(1, shape, sizeof(float));
    int row = 0;
    return time_each(rows, [&] {
      const detail::Distribution own =
          columns.within({detail::index_set(row, row + 1), detail::index_set(0, shape[1])});
      ++row;
      planner.plan(std::make_shared<const detail::Distribution>(own), detail::Mode::kWriteOnly);
      planner.plan(std::make_shared<const detail::Distribution>(own.grown({0, 1}, true)),
                   detail::Mode::kRead);
    });
  };
}

}  // namespace

void bookkeeping_rows(Table& table) {
  table.measure({"bookkeeping/marching", "among 500 earlier steps, not 50,000", Target::none(), 3},
                marching(50000), marching(500));
  for (const bool lists_boxes : {false, true}) {
    const std::string name = lists_boxes ? "bookkeeping/boxes" : "bookkeeping/blocks";
    if (!table.wants(name) && !table.wants(name + "_first")) continue;
    const SimulatedRank many(256, lists_boxes), few(4, lists_boxes);
    table.measure({name, "among 16 ranks, not 65,536", Target::at_most(2)}, many.later_steps(),
                  few.later_steps());
    table.measure({name + "_first", "the same, with no plan remembered", Target::at_most(2)},
                  many.first_steps(), few.first_steps());
  }
}

}  // namespace compare
