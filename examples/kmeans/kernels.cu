// Compiled at run time with K centres, D coordinates and WARPS in a block. STRIDE, the floats in a
// row of shared memory, is defined if the problem is small enough for the tiled kernel.

constexpr unsigned kAllLanes = 0xffffffffu;
constexpr long long kCounts = 1LL * K * D;
constexpr long long kInertia = kCounts + K;
constexpr long long kChanged = kInertia + 1;

template <class T>
__device__ T warp_sum(T value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

extern "C" __global__ void clear(double* totals) {
  for (long long i = threadIdx.x; i <= kChanged; i += blockDim.x) totals[i] = 0;
}

#ifdef STRIDE

constexpr int kWidth = D % 4 == 0 ? 4 : 1;
constexpr int kPerLane = (D + 31) / 32;

struct alignas(4 * kWidth) Pack {
  float at[kWidth];
};

__device__ void load_tile(float* tile, const float* points, int rows, int lane) {
#pragma unroll
  for (int step = 0; step < D / kWidth; ++step) {
    const int i = (step * 32 + lane) * kWidth;
    if (i >= rows * D) break;
    float* to = tile + i / D * STRIDE + i % D;
#if __CUDA_ARCH__ >= 800 && D % 4 == 0
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                     static_cast<unsigned>(__cvta_generic_to_shared(to))),
                 "l"(points + i)
                 : "memory");
#else
    *reinterpret_cast<Pack*>(to) = *reinterpret_cast<const Pack*>(points + i);
#endif
  }
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncwarp();
}

// Each warp takes 32 points at a time and reads them from memory once. A lane first owns a point,
// to find its centre, then owns coordinates, to add all 32 to sums that it keeps in registers.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
    assign(const float* points, const float* centres, int* labels, double* totals, long long n) {
  __shared__ __align__(16) float tiles[WARPS][32 * STRIDE];
  __shared__ __align__(16) float near[K * D];
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  float* const tile = tiles[warp];
  for (int i = threadIdx.x; i < K * D; i += blockDim.x) near[i] = centres[i];
  __syncthreads();

  float sums[K][kPerLane] = {};
  int count = 0;  // Of centre `lane`.
  int changed = 0;
  double inertia = 0;
  for (long long first = 32LL * (blockIdx.x * WARPS + warp); first < n;
       first += 32LL * WARPS * gridDim.x) {
    const int rows = static_cast<int>(min(32LL, n - first));
    const int before = lane < rows ? labels[first + lane] : 0;
    load_tile(tile, points + first * D, rows, lane);

    int label = -1;
    if (lane < rows) {
      float distances[K] = {};
#pragma unroll 4
      for (int i = 0; i < D; i += kWidth) {
        const Pack point = *reinterpret_cast<const Pack*>(tile + lane * STRIDE + i);
#pragma unroll
        for (int c = 0; c < K; ++c) {
          const Pack centre = *reinterpret_cast<const Pack*>(near + c * D + i);
#pragma unroll
          for (int j = 0; j < kWidth; ++j) {
            const float gap = point.at[j] - centre.at[j];
            distances[c] += gap * gap;
          }
        }
      }
      float best = distances[0];
      label = 0;
#pragma unroll
      for (int c = 1; c < K; ++c) {
        if (distances[c] < best) best = distances[c], label = c;
      }
      inertia += best;
      if (label != before) labels[first + lane] = label, ++changed;
    }

#pragma unroll
    for (int c = 0; c < K; ++c) {
      unsigned members = __ballot_sync(kAllLanes, label == c);
      if (lane == c) count += __popc(members);
      for (; members != 0; members &= members - 1) {
        const float* point = tile + (__ffs(members) - 1) * STRIDE + lane;
#pragma unroll
        for (int j = 0; j < kPerLane; ++j) {
          if (32 * j + lane < D) sums[c][j] += point[32 * j];
        }
      }
    }
    __syncwarp();
  }

#pragma unroll
  for (int c = 0; c < K; ++c) {
#pragma unroll
    for (int j = 0; j < kPerLane; ++j) {
      if (32 * j + lane < D) tile[c * D + 32 * j + lane] = sums[c][j];
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < K * D; i += blockDim.x) {
    double sum = 0;
    for (int w = 0; w < WARPS; ++w) sum += tiles[w][i];
    atomicAdd(totals + i, sum);
  }
  if (lane < K) atomicAdd(totals + kCounts + lane, static_cast<double>(count));
  inertia = warp_sum(inertia);
  changed = warp_sum(changed);
  if (lane == 0) {
    atomicAdd(totals + kInertia, inertia);
    atomicAdd(totals + kChanged, static_cast<double>(changed));
  }
}

#else

// For any K and D: a warp to a point.
extern "C" __global__ void assign(const float* points, const float* centres, int* labels,
                                  double* totals, long long n) {
  const int lane = threadIdx.x % 32;
  double inertia = 0;
  double changed = 0;
  for (long long row = blockIdx.x * WARPS + threadIdx.x / 32; row < n; row += WARPS * gridDim.x) {
    const float* point = points + row * D;
    float best = 0;
    long long label = 0;
    for (long long c = 0; c < K; ++c) {
      float distance = 0;
      for (long long i = lane; i < D; i += 32) {
        const float gap = point[i] - centres[c * D + i];
        distance += gap * gap;
      }
      distance = warp_sum(distance);
      if (c == 0 || distance < best) best = distance, label = c;
    }
    for (long long i = lane; i < D; i += 32) atomicAdd(totals + label * D + i, double{point[i]});
    if (lane == 0) {
      atomicAdd(totals + kCounts + label, 1.0);
      inertia += best;
      changed += labels[row] != label;
      labels[row] = static_cast<int>(label);
    }
  }
  if (lane == 0) {
    atomicAdd(totals + kInertia, inertia);
    atomicAdd(totals + kChanged, changed);
  }
}

#endif
