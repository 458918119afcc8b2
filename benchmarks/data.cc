#include "benchmarks/data.h"

#include <algorithm>
#include <random>
#include <vector>

namespace compare {

void fill_randomly(std::span<float> values) {
  std::minstd_rand random;
  std::uniform_real_distribution<float> distribution(1, 2);
  std::vector<float> pattern(std::min<std::size_t>(values.size(), 250'007));
  for (float& value : pattern) value = distribution(random);
  for (std::size_t at = 0; at < values.size(); at += pattern.size())
    std::copy_n(pattern.data(), std::min(pattern.size(), values.size() - at), &values[at]);
}

ferry::SharedTensor<float> random_tensor(const ferry::Shape& shape) {
  ferry::host().release_cached_memory();
  ferry::SharedTensor<float> tensor(shape);
  const auto out = tensor.write_only(ferry::host());
  fill_randomly(out.span());
  return tensor;
}

}  // namespace compare
