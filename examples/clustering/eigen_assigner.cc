#include <Eigen/Core>
#include <algorithm>

#include "examples/clustering/assigner.h"

namespace kmeans {
namespace {

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

void assign_rows(Sizes sizes, std::int64_t rows, const float* point_data, const float* centre_data,
                 std::int32_t* labels, double* totals) {
  const Eigen::Map<const Matrix<float>> points(point_data, rows, sizes.d);
  const Eigen::Map<const Matrix<float>> centres(centre_data, sizes.k, sizes.d);
  Eigen::Map<Matrix<double>> sums(totals, sizes.k, sizes.d);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int32_t nearest = 0;
    totals[sizes.inertia()] +=
        (centres.rowwise() - points.row(row)).rowwise().squaredNorm().minCoeff(&nearest);
    sums.row(nearest) += points.row(row).cast<double>();
    totals[sizes.counts() + nearest] += 1;
    totals[sizes.changed()] += labels[row] != nearest ? 1 : 0;
    labels[row] = nearest;
  }
}

/// Work runs on native and sim streams as a function that holds the accesses' addresses.
class EigenAssigner : public Assigner {
 public:
  EigenAssigner(const ferry::Stream& stream, Sizes sizes) : stream_(stream), sizes_(sizes) {}

  void clear(const ferry::SharedTensor<double>& totals) override {
    const auto out = totals.write_only(stream_);
    stream_.enqueue([data = out.data(), size = out.size()] { std::fill_n(data, size, 0.0); });
  }

  void assign(const State& state) override {
    const auto [points, centres, labels, totals] =
        ferry::acquire(stream_, ferry::read(state.points), ferry::read(state.centres),
                       ferry::read_write(state.labels), ferry::read_write(state.totals));
    stream_.enqueue([sizes = sizes_, rows = state.points.shape()[0], p = points.data(),
                     c = centres.data(), l = labels.data(),
                     t = totals.data()] { assign_rows(sizes, rows, p, c, l, t); });
  }

 private:
  ferry::Stream stream_;
  Sizes sizes_;
};

}  // namespace

std::unique_ptr<Assigner> eigen_assigner(const ferry::Stream& stream, Sizes sizes) {
  return std::make_unique<EigenAssigner>(stream, sizes);
}

}  // namespace kmeans
