// The bookkeeping at sizes that no test can start ranks for.
#include "ferry/mpi/detail/planner.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace ferry::mpi::detail {
namespace {

SharedDistribution shared(Distribution layout) {
  return std::make_shared<const Distribution>(std::move(layout));
}

std::vector<int> peers_of(const std::vector<Plan::Message>& messages) {
  std::vector<int> peers;
  peers.reserve(messages.size());
  for (const Plan::Message& message : messages) peers.push_back(message.peer);
  std::ranges::sort(peers);
  return peers;
}

TEST(Planner, AHaloAmong65536RanksSettlesIntoOnePlanWithFourNeighbours) {
  const Shape shape{1 << 16, 1 << 16};
  std::vector<std::vector<Interval>> boxes;
  for (int top = 0; top < shape[0]; top += 256) {
    for (int left = 0; left < shape[1]; left += 256)
      boxes.push_back({{top, top + 256}, {left, left + 256}});
  }
  for (const auto& partition : {on_grid(65536, shape, {256, 256}), listed(65536, shape, boxes)}) {
    const SharedDistribution own = shared({shape, partition});
    Planner planner(1000, shape, sizeof(float));
    std::vector<std::shared_ptr<const Plan>> reads;
    for (int step = 0; step < 4; ++step) {
      EXPECT_TRUE(planner.plan(own, Mode::kWriteOnly)->rounds.empty());
      reads.push_back(planner.plan(shared(own->grown({1, 1}, false)), Mode::kRead));
    }
    EXPECT_EQ(reads[2], reads[3]);
    EXPECT_TRUE(reads[3]->created.empty() && reads[3]->copies.empty());
    EXPECT_EQ(reads[0]->dropped.size(), 1);
    ASSERT_EQ(reads[3]->rounds.size(), 1);
    EXPECT_EQ(peers_of(reads[3]->rounds[0].sends), (std::vector{744, 999, 1001, 1256}));
    EXPECT_EQ(peers_of(reads[3]->rounds[0].receives), (std::vector{744, 999, 1001, 1256}));
  }
}

TEST(Planner, CopiesBetweenCyclicLayoutsDoNotGrowWithTheirBlocks) {
  const auto packings = [](std::int64_t side) {
    const Shape shape{side, side};
    Planner planner(0, shape, 1);
    planner.plan(shared({shape, on_grid(4, shape, {2, 2}, Shape{3, 3})}), Mode::kWriteOnly);
    const auto plan =
        planner.plan(shared({shape, on_grid(4, shape, {2, 2}, Shape{4, 4})}), Mode::kRead);
    return plan->rounds.at(0).sends.at(0).packings.size();
  };
  EXPECT_EQ(packings(240), packings(4800));
}

TEST(Planner, HalosAlongEachAxisInTurnShareOnePatch) {
  const Shape shape{300, 300};
  const SharedDistribution own = shared({shape, on_grid(9, shape, {3, 3})});
  Planner planner(4, shape, sizeof(float));
  for (int step = 0; step < 3; ++step) {
    planner.plan(own, Mode::kWriteOnly);
    for (const std::vector<std::int64_t>& halo : {std::vector{1L, 0L}, {0L, 1L}})
      EXPECT_EQ(planner.plan(shared(own->grown(halo, true)), Mode::kRead)->copies.empty(),
                step > 0);
  }
}

/// Elements `begin` to `end` of 200, for one of three ranks.
SharedDistribution on_rank(int rank, std::int64_t begin = 0, std::int64_t end = 200) {
  std::vector<std::vector<Interval>> boxes(3, {{0, 0}});
  boxes[rank] = {{begin, end}};
  return shared({Shape{200}, listed(3, Shape{200}, boxes)});
}

std::vector<int> senders_for(Planner& planner, const SharedDistribution& layout) {
  const std::shared_ptr<const Plan> plan = planner.plan(layout, Mode::kRead);
  return plan->rounds.empty() ? std::vector<int>{} : peers_of(plan->rounds[0].receives);
}

TEST(Planner, TellsAnotherRanksReadFromItsWriteOfTheSameLayout) {
  Planner planner(2, Shape{200}, 1);
  for (const Mode mode : {Mode::kRead, Mode::kReadWrite, Mode::kRead}) {
    planner.plan(on_rank(0), Mode::kWriteOnly);
    planner.plan(on_rank(1, 0, 100), mode);
    EXPECT_EQ(senders_for(planner, on_rank(2)),
              (mode == Mode::kRead ? std::vector{0} : std::vector{0, 1}));
  }
}

TEST(Planner, ReusesNoPlanWhileTheHistoryIsTooLongToRemember) {
  Planner planner(2, Shape{200}, 1);
  for (int i = 0; i < 200; ++i) planner.plan(on_rank(0, i, i + 1), Mode::kWriteOnly);
  for (const int writer : {0, 1, 0}) {
    planner.plan(on_rank(writer, 0, 1), Mode::kWriteOnly);
    EXPECT_EQ(senders_for(planner, on_rank(2, 0, 1)), std::vector{writer});
  }
}

}  // namespace
}  // namespace ferry::mpi::detail
