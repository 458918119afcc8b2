// The two plans of a graph that need no device: the order of its steps, and what comes and goes.
#include <gtest/gtest.h>

#include <bitset>
#include <random>

#include "ferry/tensor/detail/graph/absences.h"
#include "ferry/tensor/detail/graph/step_order.h"

namespace ferry::detail {
namespace {

using Lists = std::vector<std::vector<std::size_t>>;

class StepOrder : public ::testing::Test {
 protected:
  StepOperand reads(std::size_t begin, std::size_t end) const {
    return {storage_.get(), Range{begin, end}, Mode::kRead, {}};
  }
  StepOperand writes(std::size_t begin, std::size_t end) const {
    return {storage_.get(), Range{begin, end}, Mode::kWriteOnly, {}};
  }
  void add(std::vector<StepOperand> operands) { steps.push_back({nullptr, std::move(operands)}); }

  std::vector<Step> steps;

 private:
  std::shared_ptr<Storage> storage_ = Storage::create(1000, 1, "");
};

TEST_F(StepOrder, ForksJoinsAndLeavesOutWhatIsImplied) {
  add({writes(0, 10)});
  add({reads(0, 10), writes(10, 20)});
  add({reads(0, 10), writes(20, 30)});
  add({reads(0, 30), writes(30, 40)});
  add({writes(0, 40)});
  add({writes(50, 60)});
  add({});
  add({writes(60, 70)});
  EXPECT_EQ(order_steps(steps), (Lists{{}, {0}, {0}, {2, 1}, {3}, {}, {5, 4}, {6}}));
}

TEST_F(StepOrder, KeepsEveryConflictOfRandomSteps) {
  constexpr std::size_t kSteps = 400;
  std::mt19937 random;
  for (std::size_t i = 0; i < kSteps; ++i) {
    const std::size_t from = random() % 980, to = random() % 980;
    add({reads(from, from + 20), writes(to, to + 1 + random() % 20)});
    steps.back().uses_other_memory = random() % 16 == 0;
  }
  const Lists after = order_steps(steps);
  std::vector<std::bitset<kSteps>> earlier(kSteps);
  for (std::size_t i = 0; i < kSteps; ++i) {
    for (const std::size_t other : after[i]) (earlier[i] |= earlier[other]).set(other);
    for (std::size_t j = 0; j < i; ++j) {
      bool conflicts = steps[i].uses_other_memory && steps[j].uses_other_memory;
      for (const StepOperand& a : steps[i].operands) {
        for (const StepOperand& b : steps[j].operands)
          conflicts |= (a.writes() || b.writes()) && a.bytes.overlaps(b.bytes);
      }
      ASSERT_TRUE(!conflicts || earlier[i][j]) << j << " before " << i;
    }
  }
}

/// The most bytes that are on the device, or on their way, at any step.
std::size_t peak_of(std::span<const Tenant> tenants, std::span<const Absence> absences,
                    std::size_t steps) {
  std::size_t all = 0;
  for (const Tenant& tenant : tenants) all += tenant.size;
  std::vector<std::size_t> loads(steps, all);
  for (const Absence& away : absences) {
    for (std::size_t i = (away.leaves_after + 1) % steps; i != away.arrives_before;
         i = (i + 1) % steps)
      loads[i] -= tenants[away.tenant].size;
  }
  return std::ranges::max(loads);
}

TEST(Absences, StreamOneSizeEvenlyWithAnUploadAlwaysAhead) {
  std::vector<Tenant> tenants;
  std::size_t steps = 0, all = 0;
  const auto add = [&](std::size_t size) {
    tenants.push_back({size, {{steps++, true, false}}});
    all += size;
  };
  for (int layer = 0; layer < 16; ++layer) {
    for (const std::size_t size : {8, 2, 2, 8, 32, 32, 32}) add(size);
  }
  add(501);
  const std::vector<Absence> absences = plan_absences(tenants, steps, 1280);
  EXPECT_LE(peak_of(tenants, absences, steps), 1280);
  EXPECT_LE(32 * absences.size(), all - 1280 + 3 * 32);
  for (std::size_t i = 0; i < absences.size(); ++i) {
    EXPECT_EQ(tenants[absences[i].tenant].size, 32);
    if (i == 0) continue;
    EXPECT_LE(absences[i].arrives_before, absences[i - 1].needed_at);
    EXPECT_LE(absences[i].needed_at - absences[i - 1].needed_at, 14);
  }
}

TEST(Absences, StayWithinTheRoomForRandomVisits) {
  std::mt19937 random;
  for (int round = 0; round < 50; ++round) {
    constexpr std::size_t kSteps = 60;
    std::vector<Tenant> tenants(20);
    for (Tenant& tenant : tenants) tenant.size = 1 + random() % 100;
    for (std::size_t step = 0; step < kSteps; ++step) {
      for (const std::size_t tenant : std::set<std::size_t>{step % 20, random() % 20})
        tenants[tenant].visits.push_back({step, random() % 4 != 0, random() % 2 == 0});
    }
    const std::size_t room = 200 + random() % 600;
    EXPECT_LE(peak_of(tenants, plan_absences(tenants, kSteps, room), kSteps), room);
  }
}

}  // namespace
}  // namespace ferry::detail
