// Filling and reading views, by the strides that their accesses give.
#pragma once

#include "tests/support/helpers.h"

namespace ferry::testing {

/// Where each element lies, in row-major order.
template <class T>
std::vector<std::int64_t> positions(const Access<T>& access, const Shape& shape) {
  std::vector<std::int64_t> all{0};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    std::vector<std::int64_t> longer;
    for (const std::int64_t at : all) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) longer.push_back(at + i * access.stride(axis));
    }
    all = std::move(longer);
  }
  return all;
}

/// Reads on the host, in row-major order.
template <class T>
std::vector<T> contents(const TensorView<T>& view) {
  const auto access = view.read(host());
  std::vector<T> values;
  for (const std::int64_t at : positions(access, view.shape())) values.push_back(access.data()[at]);
  return values;
}

/// For streams that run host code: native and sim.
inline void add_on(const Stream& stream, const TensorView<int>& view, int amount) {
  const auto access = view.read_write(stream);
  stream.enqueue([data = access.data(), all = positions(access, view.shape()), amount] {
    for (const std::int64_t at : all) data[at] += amount;
  });
}

/// Each element is its own index, on the host.
inline SharedTensor<int> counting(const Shape& shape, const std::string& name = {}) {
  return tensor_of(ramp(shape.size()), name).reshaped(shape);
}

}  // namespace ferry::testing
