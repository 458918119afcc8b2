#include "tests/model/program.h"

#include <algorithm>
#include <array>
#include <random>

namespace ferry::model {
namespace {

using Kind = Step::Kind;

struct KindInfo {
  Kind kind;
  const char* name;
  double weight;
};

constexpr std::array<KindInfo, 24> kKinds{{{Kind::kFill, "fill", 16},
                                           {Kind::kUpdate, "update", 16},
                                           {Kind::kCombine, "combine", 10},
                                           {Kind::kCopy, "copy", 8},
                                           {Kind::kJoint, "acquire jointly", 4},
                                           {Kind::kCheck, "check", 14},
                                           {Kind::kTouch, "touch", 8},
                                           {Kind::kAbandon, "abandon", 1},
                                           {Kind::kPrefetch, "prefetch", 8},
                                           {Kind::kDrop, "drop", 3},
                                           {Kind::kDiscard, "discard", 1},
                                           {Kind::kIsCurrent, "is current", 4},
                                           {Kind::kWriteBack, "write back", 2},
                                           {Kind::kNewHandle, "new handle", 4},
                                           {Kind::kClone, "clone", 3},
                                           {Kind::kReplace, "replace", 3},
                                           {Kind::kBudget, "budget", 2},
                                           {Kind::kNewStream, "new stream", 1},
                                           {Kind::kScatter, "scatter", 0.1},
                                           {Kind::kCapture, "capture", 3},
                                           {Kind::kLaunch, "launch a graph", 10},
                                           {Kind::kAddToCommons, "add to the commons", 16},
                                           {Kind::kCheckCommons, "check the commons", 8},
                                           {Kind::kMoveCommons, "move the commons", 3}}};

bool is_on_commons(Kind kind) {
  return kind == Kind::kAddToCommons || kind == Kind::kCheckCommons || kind == Kind::kMoveCommons;
}

}  // namespace

Program generate(std::uint64_t seed) {
  constexpr std::array kViews{Views::kSlices, Views::kManyShapes, Views::kOneShape,
                              Views::kManyShapes, Views::kManyShapes};
  Program program{seed, seed % 3 == 0 ? kMostThreads : 1, kViews[seed % kViews.size()],
                  std::vector<Step>(1000)};
  std::array<double, kKinds.size()> weights{};
  std::ranges::transform(kKinds, weights.begin(), [&](const KindInfo& info) {
    // Half of the programs have no budget, so that what moves can be counted closely.
    if (info.kind == Kind::kBudget && seed % 2 == 0) return 0.0;
    return is_on_commons(info.kind) && program.threads == 1 ? 0.0 : info.weight;
  });
  std::discrete_distribution<std::size_t> kinds(weights.begin(), weights.end());
  std::mt19937_64 random(seed);
  for (Step& step : program.steps)
    step = {static_cast<int>(random() % program.threads), kKinds[kinds(random)].kind, random()};
  return program;
}

const char* name_of(Kind kind) { return std::ranges::find(kKinds, kind, &KindInfo::kind)->name; }

}  // namespace ferry::model
