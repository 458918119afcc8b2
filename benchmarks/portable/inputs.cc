#include "benchmarks/portable/inputs.h"

#include <algorithm>
#include <random>

namespace compare {
namespace {

constexpr int kBandGap = 509;
constexpr int kLargestGap = 8;

ferry::SharedTensor<int> row_starts(int rows, int row_length, Sparsity sparsity) {
  ferry::SharedTensor<int> starts({rows + 1});
  const auto access = starts.write_only(ferry::host());
  const std::span<int> at = access.span();
  std::minstd_rand random;
  std::uniform_int_distribution<int> ordinary(1, row_length * 3 / 2);
  at[0] = 0;
  for (int row = 0; row < rows; ++row) {
    int length = row_length;
    if (sparsity == Sparsity::kUneven) length = ordinary(random) * (random() % 64 == 0 ? 16 : 1);
    at[row + 1] = at[row] + length;
  }
  return starts;
}

ferry::SharedTensor<int> columns_for(std::span<const int> starts, Sparsity sparsity) {
  const int rows = static_cast<int>(starts.size()) - 1;
  ferry::SharedTensor<int> columns({starts.back()});
  const auto access = columns.write_only(ferry::host());
  int* out = access.data();
  const bool banded = sparsity == Sparsity::kBanded;
  unsigned bits = 1;  // A generator from <random> would take longer than the row's measurements.
  for (int row = 0; row < rows; ++row) {
    const int length = starts[row + 1] - starts[row];
    int column = row - length * (banded ? kBandGap / 3 : kLargestGap / 2) / 2;
    for (int k = 0; k < length; ++k) {
      *out++ = std::clamp(column, 0, rows - 1);
      bits = bits * 1664525U + 1013904223U;
      column +=
          banded ? (k % 3 == 2 ? kBandGap : 1) : 1 + static_cast<int>(bits >> 24) % kLargestGap;
    }
  }
  return columns;
}

}  // namespace

Csr random_csr(const ferry::Stream& stream, int entries, int row_length, Sparsity sparsity) {
  const auto starts = row_starts(entries / row_length, row_length, sparsity);
  const auto access = starts.read(ferry::host());
  const auto columns = columns_for(access.span(), sparsity);
  return {starts, columns, random_on<float>(stream, columns.shape(), 5)};
}

}  // namespace compare
