// The result of a capture: steps that say what they do to which bytes, but not at which addresses.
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

  /// Work for the host. A stream shares it while it is queued, so it must not own the graph's
  /// tensors.
  std::shared_ptr<const HostWork> on_host;
  StreamWork on_stream;
  /// Indices into `Step::operands`. The function is given their locations, in this order.
  std::vector<std::size_t> operands;
  /// Whether `ICapturing` can record it.
  bool suits_backend = true;
  /// Whether it can throw after some of its work is under way.
  bool may_fail_midway = false;
};

/// Everything that was enqueued from the opening of an access until no access was open. A step is
/// never divided between parts.
struct Step {
  /// The graph's device, or the host for work that fell back to the host.
  DeviceState* device = nullptr;
  /// In the order in which their work happens.
  std::vector<StepOperand> operands;
  std::vector<Command> commands;
  /// It may touch memory that Ferry does not track, so it stays in order with other such steps.
  bool uses_other_memory = false;
  std::string line;
};

/// Bytes of a temporary whose contents nobody needs from the start of step `first` to the start of
/// step `last`. They can be discarded rather than saved.
struct Vacancy {
  Storage* storage;
  Range bytes;
  std::size_t first;
  std::size_t last;
};

struct Recording {
  /// The graph's only owning pointer to each storage that a step uses.
  std::map<const Storage*, std::shared_ptr<Storage>> storages;
  std::vector<Step> steps;
  /// What the stream was told to wait for.
  std::vector<Event> events;
  /// The functions that were passed to `prepare_streams`. Each is called for the stream of every
  /// launch.
  std::set<void (*)(const Stream&)> preparations;
  /// Null if the backend has no `ICapturing`.
  std::shared_ptr<Builder> builder;
  /// The storages whose contents matter only during a launch.
  std::set<const Storage*> scratch;
  std::vector<Vacancy> vacancies;
};

}  // namespace ferry::detail
