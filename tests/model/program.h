// Random programs of tensor operations.
#pragma once

#include <cstdint>
#include <vector>

namespace ferry::model {

inline constexpr int kMostThreads = 3;
inline constexpr int kTensorsForAThread = 6;

/// Its choices are made among what is there when it runs, so any part of a program is a program.
struct Step {
  enum class Kind {
    kFill,
    kUpdate,
    kCombine,
    kCopy,
    kJoint,
    kCheck,
    kTouch,
    kAbandon,
    kPrefetch,
    kDrop,
    kDiscard,
    kIsCurrent,
    kWriteBack,
    kNewHandle,
    kClone,
    kReplace,
    kBudget,
    kNewStream,
    kScatter,
    kCapture,
    kLaunch,
    kAddToCommons,
    kCheckCommons,
    kMoveCommons
  };

  int thread;
  Kind kind;
  std::uint64_t seed;  // Of its choices.
};

/// The core has cheaper paths for simpler uses of a storage, so some programs keep to those.
enum class Views {
  kSlices,     // A thread's own tensors have one axis.
  kOneShape,   // Boxes of any rank, of each tensor's own shape.
  kManyShapes  // Also boxes of reshaped views.
};

struct Program {
  std::uint64_t seed;
  int threads;
  Views views;
  std::vector<Step> steps;
};

Program generate(std::uint64_t seed);

const char* name_of(Step::Kind kind);

}  // namespace ferry::model
