// What a capture leaves: steps, which say what they do and to which bytes, but not where those are.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ferry/tensor/detail/graph/builder.h"
#include "ferry/tensor/detail/storage.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::detail {

struct StepOperand {
  bool reads() const noexcept { return mode != Mode::kWriteOnly; }
  bool writes() const noexcept { return mode != Mode::kRead; }

  Storage* storage;
  Footprint bytes;
  Mode mode;
  Frame frame;
};

/// One thing to enqueue. Exactly one of the two functions is set.
struct Command {
  /// In `operands`, for a tensor that is empty.
  static constexpr std::size_t kNoOperand = SIZE_MAX;

  /// A stream shares it while it is queued, and must not own the graph's tensors.
  std::shared_ptr<const HostWork> on_host;
  StreamWork on_stream;
  /// Among the step's. The function is told where these are.
  std::vector<std::size_t> operands;
  /// Whether `ICapturing` can record it.
  bool suits_backend = true;
  /// Whether it can throw after some of its work is under way.
  bool may_fail_midway = false;
};

/// All that was enqueued from when an access opened until none was open. A launch never cuts one.
struct Step {
  /// The graph's, or the host for work that fell back to it.
  DeviceState* device = nullptr;
  /// In the order in which their work happens.
  std::vector<StepOperand> operands;
  std::vector<Command> commands;
  /// It may touch memory that Ferry does not track, so it keeps its order among others that may.
  bool uses_other_memory = false;
  std::string line;
};

/// Nobody needs these bytes of a temporary at any time from the start of step `first` to the start
/// of step `last`.
struct Vacancy {
  Storage* storage;
  Range bytes;
  std::size_t first;
  std::size_t last;
};

struct Recording {
  /// The graph's one share of each storage that a step names.
  std::map<const Storage*, std::shared_ptr<Storage>> storages;
  std::vector<Step> steps;
  /// What the stream was told to wait for.
  std::vector<Event> events;
  /// As `prepare_streams` was given them.
  std::set<void (*)(const Stream&)> preparations;
  /// Null if the backend has no `ICapturing`.
  std::shared_ptr<Builder> builder;
  /// The storages whose contents matter only during a launch.
  std::set<const Storage*> scratch;
  std::vector<Vacancy> vacancies;
};

}  // namespace ferry::detail
