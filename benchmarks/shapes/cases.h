// The shapes that the sweep draws, and Ferry's side of each.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ferry/ferry.h"

namespace sweep {

struct Case {
  /// Such as "softmax bfloat16 3001 10", which is also how baselines.py reads it.
  std::string name() const;
  bool multiplies() const {
    return operation == "linear" || operation == "attention" ||
           operation.starts_with("convolution") || operation.starts_with("recurrent");
  }

  std::string operation;
  ferry::DType dtype;
  /// Rows and columns. `linear` also has its outputs. `attention` has heads, key heads, queries,
  /// keys and depth. layer_cases.cc describes its own.
  std::vector<std::int64_t> sizes;
};

/// `each` cases of each operation, or of each layer, with 10^4 to `most` elements.
std::vector<Case> draw_cases(std::uint64_t seed, int each, double most, bool of_layers);

/// Reads names that have commas between them. Throws `std::invalid_argument` for a wrong one.
std::vector<Case> named_cases(const std::string& names);

/// Makes the operands on the stream's device, and returns what enqueues the work once.
std::function<void()> prepare(const ferry::Stream& stream, const Case& drawn);

}  // namespace sweep
