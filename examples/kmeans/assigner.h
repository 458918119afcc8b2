// The one step of k-means that runs on the device.
#pragma once

#include <cstdint>
#include <memory>

#include "ferry/ferry.h"

namespace kmeans {

/// For `k` centres of `d` coordinates, the totals are: the sum of each centre's points, the count
/// of each centre's points, the inertia, and the number of labels that changed.
struct Sizes {
  std::int64_t k;
  std::int64_t d;

  std::int64_t counts() const { return k * d; }
  std::int64_t inertia() const { return counts() + k; }
  std::int64_t changed() const { return inertia() + 1; }
  std::int64_t totals() const { return changed() + 1; }
};

struct State {
  ferry::SharedTensor<float> points;
  ferry::SharedTensor<float> centres;
  ferry::SharedTensor<std::int32_t> labels;
  ferry::SharedTensor<double> totals;
};

class Assigner {
 public:
  virtual ~Assigner() = default;
  virtual void clear(const ferry::SharedTensor<double>& totals) = 0;
  /// Labels each point with its nearest centre, the first of equals, and adds it to the totals.
  virtual void assign(const State& state) = 0;
};

/// For every backend.
std::unique_ptr<Assigner> portable_assigner(const ferry::Stream& stream);
/// Tuned with shared memory, which portable kernels do not have.
std::unique_ptr<Assigner> cuda_assigner(const ferry::Stream& stream, Sizes sizes);

}  // namespace kmeans
