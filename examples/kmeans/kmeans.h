// Lloyd's algorithm on any Ferry device.
#pragma once

#include <cstdint>
#include <memory>

#include "examples/kmeans/assigner.h"
#include "ferry/ferry.h"

namespace kmeans {

class Clustering {
 public:
  /// Starts from the first `k` rows of `points`, a matrix with a point in each row.
  Clustering(const ferry::Stream& stream, ferry::SharedTensor<float> points, std::int64_t k);

  /// Labels each point with its nearest centre, then moves each centre to the mean of its points.
  /// Returns how many labels changed.
  std::int64_t iterate();

  /// The sum of squared distances at the latest labelling.
  double inertia() const { return inertia_; }
  const ferry::SharedTensor<std::int32_t>& labels() const { return state_.labels; }
  const ferry::SharedTensor<float>& centres() const { return state_.centres; }

 private:
  ferry::Stream stream_;
  State state_;
  std::unique_ptr<Assigner> assigner_;
  double inertia_ = 0;
};

/// Points scattered around `k` random centres, the same for each seed.
ferry::SharedTensor<float> generate(std::int64_t rows, std::int64_t columns, std::int64_t k,
                                    unsigned seed = 1);

}  // namespace kmeans
