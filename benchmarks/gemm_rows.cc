#include <cmath>
#include <random>
#include <stdexcept>

#include "benchmarks/bare_cuda.h"
#include "benchmarks/budget.h"
#include "benchmarks/rows.h"
#include "ferry/ops/ops.h"

namespace compare {
namespace {

using Tensor = ferry::SharedTensor<float>;

constexpr char kName[] = "ops/gemm_by_tiles";
constexpr std::int64_t kSize = 32768;
constexpr std::size_t kMatrixBytes = kSize * kSize * sizeof(float);
constexpr std::uint64_t kBudget = std::uint64_t{3} << 30;

/// Between -1 and 1, on the host. Plainer data would let a card run faster than it really does.
Tensor random_matrix(std::uint64_t state) {
  Tensor x({kSize, kSize});
  const auto out = x.write_only(ferry::host());
  for (float& value : out.span()) {
    // The standard distributions would take longer than the rest of the row.
    state = state * 6364136223846793005U + 1442695040888963407U;
    value = static_cast<float>(static_cast<std::int32_t>(state >> 32) | 1) * 0x1p-31F;
  }
  return x;
}

/// Compares one element in every block of 4096 x 4096 with a sum in double precision.
void spot_check(const Tensor& a, const Tensor& b, const Tensor& c) {
  constexpr std::int64_t kStep = 4096;
  const auto [left, right, result] =
      ferry::acquire(ferry::host(), ferry::read(a), ferry::read(b), ferry::read(c));
  std::minstd_rand random;
  for (std::int64_t row = 0; row < kSize; row += kStep) {
    for (std::int64_t column = 0; column < kSize; column += kStep) {
      const std::int64_t i = row + random() % kStep, j = column + random() % kStep;
      double sum = 0;
      for (std::int64_t p = 0; p < kSize; ++p)
        sum += static_cast<double>(left.data()[i * kSize + p]) * right.data()[p * kSize + j];
      if (std::abs(result.data()[i * kSize + j] - sum) < 0.01) continue;
      throw std::runtime_error(std::string(kName) + ": element (" + std::to_string(i) + ", " +
                               std::to_string(j) + ") is wrong");
    }
  }
}

}  // namespace

void gemm_rows(Table& table, const ferry::Device& device) {
  if (!on_cuda(table, kName, device)) return;
  if (std::min(device.hardware().memory_bytes, ferry::host().hardware().memory_bytes) <
      5 * kMatrixBytes)
    return table.skip(kName, "needs 20 GiB on the card and on the host");
  const ScopedBudget budget(device, kBudget);
  const ferry::Stream stream = device.new_stream();
  const Tensor a = random_matrix(1), b = random_matrix(2), c({kSize, kSize});

  BareCuda bare(device);
  const auto upload = [&](const Tensor& x) {
    const Address address = bare.memory(kMatrixBytes);
    const auto in = x.read(ferry::host());
    ok(bare->cuMemcpyHtoDAsync(address, in.data(), kMatrixBytes, ferry::cuda::native(stream)));
    stream.synchronize();
    return address;
  };
  const Address bare_a = upload(a), bare_b = upload(b), bare_c = bare.memory(kMatrixBytes);
  const auto sgemm =
      reinterpret_cast<int (*)(cublasContext*, int, int, int, int, int, const float*, Address, int,
                               Address, int, const float*, Address, int)>(
          ferry::cuda::Cublas::symbol("cublasSgemm_v2"));
  const ferry::cuda::Cublas blas(stream);
  const std::array factors{1.0F, 0.0F};

  const auto by_tiles = [&] {
    // Panels left by the last sample would give this one a head start.
    for (const Tensor& x : {a, b, c}) x.drop(device);
    return time_each(1, [&] {
      ferry::ops::gemm(stream, a, b, c);
      c.read(ferry::host()).release();
    });
  };
  const auto resident = [&] {
    return time_each(1, [&] {
      ferry::cuda::Cublas::check(sgemm(blas.native(), 0, 0, kSize, kSize, kSize, &factors[0],
                                       bare_b, kSize, bare_a, kSize, &factors[1], bare_c, kSize),
                                 "cublasSgemm");
      stream.synchronize();
    });
  };
  table.measure({kName, "cublasSgemm, 32768^3, all 12 GiB on the card", Target::at_most(1.05), 3},
                by_tiles, resident);
  spot_check(a, b, c);
}

}  // namespace compare
