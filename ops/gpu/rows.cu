// The neural-network kernels.

template <class Combine>
DEVICE T across_warp(T value, Combine combine) {
  for (int step = 16; step > 0; step /= 2)
    value = combine(value, __shfl_xor_sync(~0u, value, step));
  return value;
}

struct Add {
  DEVICE T operator()(T a, T b) const { return a + b; }
};

struct Larger {
  DEVICE T operator()(T a, T b) const { return ferry_max(a, b); }
};

DEVICE T infinity() { return __int_as_float(0x7f800000); }

/// Every thread gets the result.
template <class Combine>
DEVICE T across_block(T value, T identity, Combine combine) {
  __shared__ T warps[32];
  value = across_warp(value, combine);
  if (blockDim.x == 32) return value;
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  return across_warp(threadIdx.x % 32 < blockDim.x / 32 ? warps[threadIdx.x % 32] : identity,
                     combine);
}

/// A block's row. Each thread keeps 16 values in registers, and reads any more each time.
struct Row {
  DEVICE Row(const T* all, Long columns) : data(all + blockIdx.x * columns), size(columns) {
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      if (is_aligned(data) && column(p) + 4 <= size) {
        packs[p] = *reinterpret_cast<const Pack<T>*>(data + column(p));
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j) packs[p].at[j] = column(p) + j < size ? data[column(p) + j] : 0;
      }
    }
  }

  DEVICE int column(int p) const { return (p * blockDim.x + threadIdx.x) * 4; }

  template <class Function, class Combine>
  DEVICE T fold(T identity, Combine combine, Function function) const {
    T result = identity;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (column(i / 4) + i % 4 < size) result = combine(result, function(packs[i / 4].at[i % 4]));
    }
    for (Long i = 16 * blockDim.x + threadIdx.x; i < size; i += blockDim.x)
      result = combine(result, function(data[i]));
    return across_block(result, identity, combine);
  }

  template <class Function>
  DEVICE void store(T* all, Function function) const {
    T* const out = all + blockIdx.x * size;
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      if (is_aligned(out) && column(p) + 4 <= size) {
        Pack<T> result;
#pragma unroll
        for (int j = 0; j < 4; ++j) result.at[j] = function(packs[p].at[j], column(p) + j);
        *reinterpret_cast<Pack<T>*>(out + column(p)) = result;
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          if (column(p) + j < size) out[column(p) + j] = function(packs[p].at[j], column(p) + j);
        }
      }
    }
    for (Long i = 16 * blockDim.x + threadIdx.x; i < size; i += blockDim.x)
      out[i] = function(data[i], i);
  }

  const T* data;
  Long size;
  Pack<T> packs[4];
};

template <bool kLogarithm>
DEVICE void normalise(const T* x, T* out, Long columns) {
  const Row row(x, columns);
  const T largest = row.fold(-infinity(), Larger(), [](T value) { return value; });
  const T total = row.fold(0, Add(), [&](T value) { return exp(value - largest); });
  const T factor = kLogarithm ? log(total) : 1 / total;
  row.store(out, [&](T value, Long) {
    return kLogarithm ? value - largest - factor : exp(value - largest) * factor;
  });
}

extern "C" __global__ void __launch_bounds__(512) softmax(const T* x, T* out, Long columns) {
  normalise<false>(x, out, columns);
}

extern "C" __global__ void __launch_bounds__(512) log_softmax(const T* x, T* out, Long columns) {
  normalise<true>(x, out, columns);
}

extern "C" __global__ void __launch_bounds__(512)
    layer_norm(const T* x, const T* gain, const T* bias, T* out, Long columns, double epsilon) {
  const Row row(x, columns);
  const T mean = row.fold(0, Add(), [](T value) { return value; }) / columns;
  const T variance =
      row.fold(0, Add(), [&](T value) { return (value - mean) * (value - mean); }) / columns;
  const T scale = 1 / sqrt(variance + static_cast<T>(epsilon));
  row.store(out, [&](T value, Long i) { return (value - mean) * scale * gain[i] + bias[i]; });
}

// One block, with a thread for each row.
extern "C" __global__ void __launch_bounds__(512)
    cross_entropy(const T* logits, const int* labels, T* out, int rows, int classes, int gradient) {
  T loss = 0;
  if (threadIdx.x < rows) {
    const T* const x = logits + threadIdx.x * classes;
    const int label = labels[threadIdx.x];
    const bool known = label >= 0 && label < classes;
    T largest = -infinity();
    T total = 0;
    for (int i = 0; i < classes; ++i) largest = ferry_max(largest, x[i]);
    for (int i = 0; i < classes; ++i) total += exp(x[i] - largest);
    loss = known ? (log(total) - (x[label] - largest)) / rows : infinity() * 0;
    for (int i = 0; gradient && i < classes; ++i) {
      out[threadIdx.x * classes + i] =
          known ? (exp(x[i] - largest) / total - (i == label)) / rows : loss;
    }
  }
  if (gradient) return;
  loss = across_block(loss, 0, Add());
  if (threadIdx.x == 0) *out = loss;
}

extern "C" __global__ void embedding(const T* table, const int* ids, T* out, Long entries,
                                     Long width) {
  const Long id = ids[blockIdx.x];
  for (Long i = threadIdx.x; i < width; i += blockDim.x) {
    out[blockIdx.x * width + i] = id >= 0 && id < entries ? table[id * width + i] : infinity() * 0;
  }
}

// A block for each token and head. Each of 16 warps keeps a running softmax over its share of the
// keys.
extern "C" __global__ void __launch_bounds__(512)
    attention(const T* qkv, const T* past, T* fresh, T* out, Long position, Long width, int depth) {
  constexpr int kWarps = 16;
  constexpr int kPerLane = 8;
  __shared__ T sums[kWarps][32 * kPerLane];
  __shared__ T largests[kWarps];
  __shared__ T totals[kWarps];
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const Long token = blockIdx.x;
  const Long head = blockIdx.y * depth;
  const T* const query = qkv + token * 3 * width + head;
  if (threadIdx.x < 2 * depth) {
    const Long at = threadIdx.x / depth * width + threadIdx.x % depth;
    fresh[token * 2 * width + head + at] = query[width + at];
  }

  T largest = -infinity();
  T total = 0;
  T sum[kPerLane] = {};
  const T scale = 1 / sqrt(static_cast<T>(depth));
  for (Long j = warp; j <= position + token; j += kWarps) {
    const T* const key =
        (j < position ? past + j * 2 * width : qkv + ((j - position) * 3 + 1) * width) + head;
    T score = 0;
    T value[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const int d = lane + 32 * i;
      value[i] = d < depth ? key[width + d] : 0;
      if (d < depth) score += query[d] * key[d];
    }
    score = across_warp(score, Add()) * scale;
    if (score == -infinity()) continue;
    const T raised = ferry_max(largest, score);
    const T fade = exp(largest - raised);
    const T weight = exp(score - raised);
    largest = raised;
    total = total * fade + weight;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) sum[i] = sum[i] * fade + weight * value[i];
  }
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) sums[warp][lane + 32 * i] = sum[i];
  if (lane == 0) largests[warp] = largest, totals[warp] = total;
  __syncthreads();

  if (threadIdx.x >= depth) return;
  for (int w = 0; w < kWarps; ++w) largest = ferry_max(largest, largests[w]);
  T result = 0;
  total = 0;
  for (int w = 0; w < kWarps; ++w) {
    const T fade = exp(largests[w] - largest);
    total += totals[w] * fade;
    result += sums[w][threadIdx.x] * fade;
  }
  out[token * width + head + threadIdx.x] = result / total;
}
