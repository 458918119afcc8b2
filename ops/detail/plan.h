// Cutting a long program into parts, each of which is one kernel.
#pragma once

#include <memory>

#include "ferry/ops/detail/program.h"

namespace ferry::ops::detail {

/// The inputs and outputs of one part. With its numbers they fit the kilobyte of arguments that is
/// all an OpenCL device need allow.
inline constexpr std::size_t kMostOperands = 16;
inline constexpr std::size_t kMostValues = 128;

struct Plan {
  /// What a part reads or writes: one of the job's inputs or outputs, or else a temporary.
  struct Source {
    std::int32_t index;
    bool is_temporary;
  };
  struct Part {
    Program program;  // Its slots count within the lists below.
    std::vector<Source> inputs, outputs;
    std::vector<std::int32_t> numbers;
  };
  /// A value that later parts need. It has the job's whole shape.
  struct Temporary {
    Stored stored;
    std::size_t last_part;
  };

  std::vector<Part> parts;  // Only the last writes the job's outputs.
  std::vector<Temporary> temporaries;
};

/// From a cache if a listing with the same steps has been planned before. Throws as `typed` does.
std::shared_ptr<const Plan> plan_for(const Listing& listing);

}  // namespace ferry::ops::detail
