// c = activation(alpha a op(b) + bias) + beta c, where a has M rows. Follows prelude.cl, and these
// definitions: A, B, BIAS and C as `types_of` makes them; M; ACTIVATION, numbered as `Activation`
// is; THREADS; BY_ROWS, if b is transposed; LANES; and TURNS, the packs that a thread loads at
// once.
//
// A block asks for its first packs of b before it waits for the kernel that makes a. So in a graph
// the memory is kept busy while small kernels run between two products.

struct Arguments {
  long n, k;
  float alpha, beta;
};

/// The elements of b in 16 bytes.
#define kPack (16 / (int)sizeof(B))

template <class T, int kCount>
struct alignas(kCount * sizeof(T) < 16 ? kCount * sizeof(T) : 16) Run {
  T at[kCount];
};

union Pack {
  uint words[4];
  B at[kPack];
};

/// Past the first cache, which is left to a.
DEVICE Pack load_once(const B* from, bool is_inside) {
  Pack pack = {};
  if (!is_inside) return pack;
#if __CUDA_ARCH__ >= 700
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(pack.words[0]), "=r"(pack.words[1]), "=r"(pack.words[2]), "=r"(pack.words[3])
               : "l"(from));
#else
  load_4(from, pack.words);
#endif
  return pack;
}

/// What one element of c needs besides its sum. It is asked for early, to arrive with a.
struct Ending {
  DEVICE Ending(const BIAS* biases, C* c, long row, long column, bool is_inside, const Arguments& s)
      : to(is_inside ? c + row * s.n + column : nullptr),
        bias(is_inside && biases ? WIDEN_BIAS(biases[column]) : 0),
        old(is_inside && s.beta != 0 ? WIDEN_C(*to) : 0) {}

  DEVICE void store(float sum, const Arguments& s) const {
    float x = s.alpha * sum + bias;
    x = ACTIVATION == 1   ? larger(x, 0.0F)
        : ACTIVATION == 2 ? sigmoid_float(x)
        : ACTIVATION == 3 ? tanh_float(x)
        : ACTIVATION == 4 ? gelu_float(x)
                          : x;
    if (to) *to = NARROW_C(s.beta == 0 ? x : x + s.beta * old);
  }

  C* to;
  float bias, old;
};

#if BY_ROWS

// LANES threads take two rows of b, so that what they load of a serves twice.
ENTRY(THREADS) thin(const B* b, const A* a, const BIAS* bias, C* c, const Arguments s) {
  __shared__ float partial[THREADS / 32][2 * M];
  const int lane = THREAD % LANES;
  const long row = ((long)blockIdx.x * (THREADS / LANES) + THREAD / LANES) * 2;
  Pack packs[TURNS][2];
  const auto load = [&](long start) {
    UNROLL for (int u = 0; u < TURNS; ++u) {
      const long p = start + u * LANES * kPack;
      UNROLL for (int r = 0; r < 2; ++r) packs[u][r] =
          load_once(b + (row + r) * s.k + p, p < s.k && row + r < s.n);
    }
  };
  LET_NEXT_KERNEL_START;
  load(lane * kPack);
  AWAIT_EARLIER_KERNELS;
  const Ending ending(bias, c, lane / 2, row + lane % 2, lane < 2 * M && row + lane % 2 < s.n, s);

  float sums[M][2] = {};
  for (long start = lane * kPack;;) {
    UNROLL for (int u = 0; u < TURNS; ++u) {
      const long p = start + u * LANES * kPack;
      UNROLL for (int i = 0; i < M; ++i) {
        const auto x = p < s.k ? *(const Run<A, kPack>*)(a + i * s.k + p) : Run<A, kPack>{};
        UNROLL for (int j = 0; j < kPack; ++j) {
          UNROLL for (int r = 0; r < 2; ++r) sums[i][r] +=
              WIDEN_A(x.at[j]) * WIDEN_B(packs[u][r].at[j]);
        }
      }
    }
    start += TURNS * LANES * kPack;
    if (start >= s.k) break;
    load(start);
  }

  float own = 0;
  UNROLL for (int i = 0; i < 2 * M; ++i) {
    float sum = sums[i / 2][i % 2];
    UNROLL for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
    if (THREAD % 32 == i) own = sum;
  }
  if (LANES > 32) {
    if (THREAD % 32 < 2 * M) partial[THREAD / 32][THREAD % 32] = own;
    BARRIER;
    if (lane >= 2 * M) return;
    UNROLL for (int w = 1; w < LANES / 32; ++w) own += partial[THREAD / 32 + w][lane];
  }
  ending.store(own, s);
}

#else

#define kColumns (LANES * kPack)
#define kDown (THREADS / LANES)

// A block takes a strip of b that is LANES packs wide.
ENTRY(THREADS) thin(const B* b, const A* a, const BIAS* bias, C* c, const Arguments s) {
  __shared__ float partial[THREADS / 32][M * kColumns];
  const long first = (long)blockIdx.x * kColumns, column = first + THREAD % LANES * kPack;
  Pack packs[TURNS];
  const auto load = [&](long start) {
    UNROLL for (int u = 0; u < TURNS; ++u) {
      const long p = start + u * kDown;
      packs[u] = load_once(b + p * s.n + column, p < s.k && column < s.n);
    }
  };
  LET_NEXT_KERNEL_START;
  load(THREAD / LANES);
  AWAIT_EARLIER_KERNELS;
  const Ending ending(bias, c, THREAD / kColumns, first + THREAD % kColumns,
                      THREAD < M * kColumns && first + THREAD % kColumns < s.n, s);

  float sums[M][kPack] = {};
  for (long start = THREAD / LANES;;) {
    UNROLL for (int u = 0; u < TURNS; ++u) {
      const long p = start + u * kDown;
      UNROLL for (int i = 0; i < M; ++i) {
        const float x = p < s.k ? WIDEN_A(a[i * s.k + p]) : 0;
        UNROLL for (int j = 0; j < kPack; ++j) sums[i][j] += x * WIDEN_B(packs[u].at[j]);
      }
    }
    start += TURNS * kDown;
    if (start >= s.k) break;
    load(start);
  }

  UNROLL for (int i = 0; i < M; ++i) {
    UNROLL for (int j = 0; j < kPack; ++j) {
      float sum = sums[i][j];
      UNROLL for (int step = 16; step >= LANES; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
      if (THREAD % 32 < LANES) partial[THREAD / 32][i * kColumns + THREAD % 32 * kPack + j] = sum;
    }
  }
  BARRIER;
  if (THREAD >= M * kColumns) return;
  float own = 0;
  UNROLL for (int w = 0; w < THREADS / 32; ++w) own += partial[w][THREAD];
  ending.store(own, s);
}

#endif
