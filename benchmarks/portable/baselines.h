// The hand-written counterparts of the portable kernels.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ferry/ferry.h"

namespace compare {

/// One way to write or launch a baseline. Which is fastest depends on the shape and the hardware.
struct Form {
  std::string name;
  std::function<void()> run;
};
using Forms = std::vector<Form>;

/// z = x, z = a x, z = x + y and z = x + a y.
enum class Map { kCopy, kScale, kAdd, kTriad };

/// A matrix in compressed sparse rows.
struct Csr {
  ferry::SharedTensor<int> starts;
  ferry::SharedTensor<int> columns;
  ferry::SharedTensor<float> values;
};

/// A stencil's weights, by the number of axes along which a point is off the centre.
struct Weights {
  float centre;
  float face;
  float edge;
  float corner;
};

/// Each function returns the forms of one baseline. They hold handles to the tensors.
class Baselines {
 public:
  virtual ~Baselines() = default;

  virtual Forms map(Map map, float a, const ferry::AnyTensor& x, const ferry::AnyTensor& y,
                    const ferry::AnyTensor& z) = 0;
  virtual Forms dot(const ferry::AnyTensor& x, const ferry::AnyTensor& y,
                    const ferry::AnyTensor& total) = 0;
  /// For both stencils, `u` is two longer than `v` along each axis.
  virtual Forms stencil5(Weights weights, const ferry::SharedTensor<float>& u,
                         const ferry::SharedTensor<float>& v) = 0;
  virtual Forms stencil27(Weights weights, const ferry::SharedTensor<float>& u,
                          const ferry::SharedTensor<float>& v) = 0;
  virtual Forms csr(const Csr& a, const ferry::SharedTensor<float>& x,
                    const ferry::SharedTensor<float>& y) = 0;
  /// Adds to `bins`. The keys are bytes or ints, and their size is a multiple of 16 bytes.
  virtual Forms histogram(const ferry::AnyTensor& keys, const ferry::SharedTensor<int>& bins) = 0;
};

/// In CUDA or OpenCL, whichever the device of `stream` compiles. The forms enqueue on `stream`.
std::unique_ptr<Baselines> device_baselines(const ferry::Stream& stream);
/// The forms run on the host, and block. They do not take `ferry::Half`.
std::unique_ptr<Baselines> openmp_baselines();

}  // namespace compare
