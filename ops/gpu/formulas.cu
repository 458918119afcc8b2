// The kernels around a formula, in what CUDA C++ and OpenCL C have in common. formulas.cc defines:
//   T, Index     the types of values and of indices
//   Params       size, columns, length, the inputs' terms t[], and the numbers n[]
//   INPUTS       the inputs' parameters, each followed by a comma
//   VALUE(i)     the formula at element i
//   ALIGNED      whether the dense inputs can be loaded in packs
//   PACKS(i)     loads the packs at element i, for PACKED(i, j): the formula at i + j

#ifdef __OPENCL_VERSION__

__kernel void map(INPUTS __global T* out, Params p) {
  const Index i = get_global_id(0);
  if (get_global_id(0) < p.size) out[i] = VALUE(i);
}

#else

extern "C" __global__ void map(INPUTS T* out, Params p) {
  const Index i = (static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x) * 4;
  if (ALIGNED && is_aligned(out) && i + 4 <= p.size) {
    PACKS(i)
    Pack<T> result;
#pragma unroll
    for (int j = 0; j < 4; ++j) result.at[j] = PACKED(i, j);
    *reinterpret_cast<Pack<T>*>(out + i) = result;
  } else {
    for (Index k = i; k < i + 4 && k < p.size; ++k) out[k] = VALUE(k);
  }
}

#ifdef KIND  // 0 for a sum, 1 for a maximum, 2 for its index.

struct Partial {
  __device__ void merge(double other, long long at) {
    if (KIND == 0) {
      value += other;
      return;
    }
    const bool same = other == value || (other != other && value != value);
    if (at >= 0 && (index < 0 || (same ? at < index : other > value || other != other))) {
      value = other;
      index = at;
    }
  }

  __device__ void merge_warp() {
    for (int step = 16; step > 0; step /= 2)
      merge(__shfl_xor_sync(~0u, value, step), KIND == 0 ? 0 : __shfl_xor_sync(~0u, index, step));
  }

  /// The block's result is in thread 0.
  __device__ void merge_block() {
    __shared__ double values[32];
    __shared__ long long indices[32];
    merge_warp();
    if (blockDim.x == 32) return;
    if (threadIdx.x % 32 == 0) values[threadIdx.x / 32] = value, indices[threadIdx.x / 32] = index;
    __syncthreads();
    *this = threadIdx.x < blockDim.x / 32 ? Partial{values[threadIdx.x], indices[threadIdx.x]}
                                          : Partial{};
    merge_warp();
  }

  __device__ void store(void* out, long long row) const {
    if (KIND == 2) {
      static_cast<long long*>(out)[row] = index;
    } else {
      static_cast<T*>(out)[row] = value;
    }
  }

  double value = 0;
  long long index = -1;
};

// A row has gridDim.y blocks. If that is more than one, they leave partials for `finish`.
extern "C" __global__ void reduce(INPUTS void* out, Params p) {
  const Index first = static_cast<Index>(blockIdx.x) * p.length;
  const Index length = p.length;
  const Index thread = blockIdx.y * blockDim.x + threadIdx.x;
  const Index threads = gridDim.y * blockDim.x;
  const Index packed = ALIGNED && first % 4 == 0 ? length / 4 * 4 : 0;
  Partial result;
#pragma unroll 4
  for (Index at = thread * 4; at < packed; at += threads * 4) {
    const Index i = first + at;
    PACKS(i)
    if (KIND == 0) {
      result.value += (PACKED(i, 0) + PACKED(i, 1)) + (PACKED(i, 2) + PACKED(i, 3));
    } else {
#pragma unroll
      for (int j = 0; j < 4; ++j) result.merge(PACKED(i, j), at + j);
    }
  }
  for (Index at = packed + thread; at < length; at += threads) result.merge(VALUE(first + at), at);
  result.merge_block();
  if (threadIdx.x != 0) return;
  if (gridDim.y == 1) return result.store(out, blockIdx.x);
  static_cast<Partial*>(out)[blockIdx.x * gridDim.y + blockIdx.y] = result;
}

extern "C" __global__ void finish(const Partial* partials, void* out, int count) {
  Partial result;
  for (int i = threadIdx.x; i < count; i += blockDim.x)
    result.merge(partials[blockIdx.x * count + i].value, partials[blockIdx.x * count + i].index);
  result.merge_block();
  if (threadIdx.x == 0) result.store(out, blockIdx.x);
}

#endif
#endif
