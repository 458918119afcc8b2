#include "examples/kmeans/assigner.h"
#include "ferry/kernels/kernels.h"

namespace kmeans {
namespace {

FERRY_KERNEL(zero, (Out(double, 1, totals)), (i), { totals(i) = 0; });

// Four sums at once let a CPU use a vector, which it may not do for one long sum of floats.
FERRY_GENERIC_FUNCTION(float, distance, (Points, Centres),
                       (Points points, std::int64_t row, Centres centres, std::int64_t centre), {
                         const std::int64_t d = points.extent(1);
                         float sums[4] = {};
                         std::int64_t i = 0;
                         for (; i + 4 <= d; i += 4) {
                           for (int lane = 0; lane < 4; ++lane) {
                             const float gap = points(row, i + lane) - centres(centre, i + lane);
                             sums[lane] += gap * gap;
                           }
                         }
                         for (; i < d; ++i) {
                           const float gap = points(row, i) - centres(centre, i);
                           sums[0] += gap * gap;
                         }
                         return sums[0] + sums[1] + sums[2] + sums[3];
                       });

// `totals` is only ever added to, so Ferry gives each thread or block a copy of its own.
FERRY_KERNEL(label_row,
             (In(float, 2, points), In(float, 2, centres), InOut(std::int32_t, 1, labels),
              InOut(double, 1, totals)),
             (row), {
               const std::int64_t k = centres.extent(0), d = centres.extent(1);
               std::int32_t nearest = 0;
               float least = 0;
               for (std::int32_t centre = 0; centre < k; ++centre) {
                 const float candidate = distance(points, row, centres, centre);
                 if (centre == 0 || candidate < least) {
                   least = candidate;
                   nearest = centre;
                 }
               }
               // In the order that `Sizes` describes.
               for (std::int64_t i = 0; i < d; ++i)
                 atomic_add(totals(nearest * d + i), points(row, i));
               atomic_add(totals(k * d + nearest), 1);
               atomic_add(totals(k * d + k), least);
               if (labels(row) != nearest) atomic_add(totals(k * d + k + 1), 1);
               labels(row) = nearest;
             });

class PortableAssigner : public Assigner {
 public:
  explicit PortableAssigner(const ferry::Stream& stream) : stream_(stream) {}

  void clear(const ferry::SharedTensor<double>& totals) override {
    ferry::parallel_for(stream_, totals.shape(), zero, totals);
  }

  void assign(const State& state) override {
    ferry::parallel_for(stream_, state.labels.shape(), label_row, state.points, state.centres,
                        state.labels, state.totals);
  }

 private:
  ferry::Stream stream_;
};

}  // namespace

std::unique_ptr<Assigner> portable_assigner(const ferry::Stream& stream) {
  return std::make_unique<PortableAssigner>(stream);
}

}  // namespace kmeans
