// The products that are too small or too thin for cuBLAS to be quick. Follows attention.cu.

struct Product {
  /// c = activation(alpha sum + bias) + beta c, numbered as `Activation` is.
  DEVICE void finish(T sum, const T* bias, T* c, Long i, Long j) const {
    T value = static_cast<T>(alpha) * sum + (bias ? bias[j] : 0);
    value = activation == 1   ? ferry_max(value, 0)
            : activation == 2 ? ferry_sigmoid(value)
            : activation == 3 ? tanh(value)
            : activation == 4 ? ferry_gelu(value)
                              : value;
    T& out = c[i * c_down + j];
    out = beta == 0 ? value : value + static_cast<T>(beta) * out;
  }

  Long m, n, k;
  // Element (i, p) of op(a) is at i * a_down + p * a_across.
  Long a_down, a_across, b_down, b_across, c_down;
  double alpha, beta;
  Long activation;
};

// A row times b. A block takes 8 columns, one memory sector, so that even 768 of them fill the
// card.
extern "C" __global__ void __launch_bounds__(512)
    row_by_columns(const T* a, const T* b, const T* bias, T* c, Product s) {
  __shared__ T warps[16][8];
  take_turn();
  const Long first = blockIdx.x * 8LL + threadIdx.x % 2 * 4;
  T sums[4] = {};
  if (is_aligned(b) && s.n % 4 == 0 && s.b_down % 4 == 0 && first < s.n) {
#pragma unroll 6
    for (Long p = threadIdx.x / 2; p < s.k; p += 256) {
      const Pack<T> pack = *reinterpret_cast<const Pack<T>*>(b + p * s.b_down + first);
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[j] += a[p * s.a_across] * pack.at[j];
    }
  } else {
    for (Long p = threadIdx.x / 2; p < s.k; p += 256) {
#pragma unroll
      for (int j = 0; j < 4; ++j)
        sums[j] += first + j < s.n ? a[p * s.a_across] * b[p * s.b_down + first + j] : 0;
    }
  }
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    for (int step = 16; step > 1; step /= 2) sums[j] += __shfl_xor_sync(~0u, sums[j], step);
    if (threadIdx.x % 32 < 2) warps[threadIdx.x / 32][threadIdx.x % 2 * 4 + j] = sums[j];
  }
  __syncthreads();
  const Long column = blockIdx.x * 8LL + threadIdx.x;
  if (threadIdx.x >= 8 || column >= s.n) return;
  T sum = 0;
  for (int w = 0; w < 16; ++w) sum += warps[w][threadIdx.x];
  s.finish(sum, bias, c, 0, column);
}

// A row times b transposed: a warp for each row of b.
extern "C" __global__ void row_by_rows(const T* a, const T* b, const T* bias, T* c, Product s) {
  take_turn();
  const Long column = blockIdx.x * 8LL + threadIdx.x / 32;
  if (column >= s.n) return;
  const T* const row = b + column * s.b_across;
  const Long packed = s.a_across == 1 && is_aligned(a) && is_aligned(row) ? s.k / 4 * 4 : 0;
  T sum = 0;
#pragma unroll 6
  for (Long p = threadIdx.x % 32 * 4; p < packed; p += 128) {
    const Pack<T> left = *reinterpret_cast<const Pack<T>*>(a + p);
    const Pack<T> right = *reinterpret_cast<const Pack<T>*>(row + p);
#pragma unroll
    for (int j = 0; j < 4; ++j) sum += left.at[j] * right.at[j];
  }
  for (Long p = packed + threadIdx.x % 32; p < s.k; p += 32) sum += a[p * s.a_across] * row[p];
  sum = across_warp(sum, Add());
  if (threadIdx.x % 32 == 0) s.finish(sum, bias, c, 0, column);
}

// Eight threads for each element of c: what counts at this size is latency.
extern "C" __global__ void small(const T* a, const T* b, const T* bias, T* c, Product s) {
  take_turn();
  const int element = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * 4 + threadIdx.x % 4;
  const int i = element / static_cast<int>(s.n);
  const int j = element % static_cast<int>(s.n);
  T sum = 0;
#pragma unroll 8
  for (int p = threadIdx.x % 32 / 4; p < s.k && i < s.m; p += 8)
    sum += a[i * s.a_down + p * s.a_across] * b[p * s.b_down + j * s.b_across];
  for (int step = 16; step > 2; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x % 32 < 4 && i < s.m) s.finish(sum, bias, c, i, j);
}
