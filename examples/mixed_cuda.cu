// Shows Ferry's tensors inside an existing CUDA program. The program keeps its own stream, `<<<>>>`
// launches and Thrust calls, and Ferry does all the copying and synchronising.
#include <thrust/execution_policy.h>
#include <thrust/scan.h>

#include <iostream>
#include <numeric>

#include "ferry/ferry.h"

namespace {

constexpr int kBlocks = 1024;
constexpr int kThreads = 256;

__global__ void make_odd(const long* in, long* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 2 * in[i] + 1;
}

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

/// The sums of the odd numbers, which are the squares.
ferry::SharedTensor<long> squares(const ferry::Device& gpu, cudaStream_t my_stream) {
  const ferry::SharedTensor<long> numbers({kBlocks * kThreads}, "numbers");
  const ferry::SharedTensor<long> result(numbers.shape(), "squares");
  {
    const auto out = numbers.write_only(ferry::host());
    std::iota(out.span().begin(), out.span().end(), 0);
  }
  {
    const ferry::Stream mine = ferry::cuda::wrap_stream(gpu, my_stream);
    const auto [in, out] = ferry::acquire(mine, ferry::read(numbers), ferry::write_only(result));
    make_odd<<<kBlocks, kThreads, 0, my_stream>>>(in.data(), out.data());
    check(cudaGetLastError());
  }
  // Another stream, which Ferry orders after the first.
  const ferry::cuda::PooledStream pooled(gpu);
  const auto sums = result.read_write(pooled);
  thrust::inclusive_scan(thrust::cuda::par_nosync.on(ferry::cuda::native(pooled)), sums.data(),
                         sums.data() + sums.size(), sums.data());
  return result;
}

}  // namespace

int main() try {
  const ferry::Device gpu = ferry::cuda::shared();
  cudaStream_t my_stream = nullptr;
  check(cudaStreamCreate(&my_stream));
  const ferry::SharedTensor<long> result = squares(gpu, my_stream);
  check(cudaStreamDestroy(my_stream));

  const long count = result.shape()[0];
  const auto last = result.slice(count - 1, count).read(ferry::host());
  std::cout << count << " squared is " << last.span()[0] << "\nbytes from " << gpu.name() << ": "
            << gpu.stats().bytes_out << '\n';
  return last.span()[0] == count * count ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
