// The computation that programs run on any device.
#pragma once

#include <vector>

#include "tests/model/view.h"

namespace ferry::model {

/// Element `i` in row-major order becomes `take * in + keep * out + add + slope * i`. An operand
/// whose factor is zero is not looked at.
struct Formula {
  Value take = 0;
  Value keep = 0;
  Value add = 0;
  Value slope = 1;
};

/// The formula's kernel for each rank from 1, or none if the device's streams run host code.
std::vector<Kernel> compile_kernels(const Device& device);

/// A stream, with what the model knows of its device.
struct Place {
  bool runs_host_code() const { return kernels.empty(); }

  Stream stream;
  std::size_t device;  // Its index in `World::devices`.
  std::span<const Kernel> kernels;
};

/// Acquires `out`, and also `in` unless that is null, and enqueues the formula. The two have one
/// rank, and one shape if anything is taken from `in`. `out` is acquired `write_only` if the
/// formula keeps nothing of it.
void compute(const Place& place, const View* in, const View& out, const Formula& formula);

}  // namespace ferry::model
