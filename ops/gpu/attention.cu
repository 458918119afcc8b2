// The attention kernel.

template <class Combine>
DEVICE T across_warp(T value, Combine combine) {
  for (int step = 16; step > 0; step /= 2)
    value = combine(value, __shfl_xor_sync(~0u, value, step));
  return value;
}

struct Add {
  DEVICE T operator()(T a, T b) const { return a + b; }
};

DEVICE T infinity() { return __int_as_float(0x7f800000); }

// A block for each token and head. Each of 16 warps keeps a running softmax over its share of the
// keys.
extern "C" __global__ void __launch_bounds__(512)
    attention(const T* qkv, const T* past, T* fresh, T* out, Long position, Long width, int depth) {
  constexpr int kWarps = 16;
  constexpr int kPerLane = 8;
  __shared__ T sums[kWarps][32 * kPerLane];
  __shared__ T largests[kWarps];
  __shared__ T totals[kWarps];
  take_turn();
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
