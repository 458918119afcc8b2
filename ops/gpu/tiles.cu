// Tiles of keys or values in shared memory, and a warp's products with them on the matrix units.
//
// The host defines `Element`, its name in PTX as KIND, IS_FLOAT, the KEYS rows and DEPTH columns of
// a tile, THREADS, and USES_GROUPS for Hopper's products, which four warps start together and
// which run in the background.
//
// A warp holds 16 rows of each result. Thread 4g + t has rows g and g + 8, and of each eight
// columns 2t and 2t + 1: four floats for each eight columns, with row g's first.

constexpr int kInChunk = 16 / sizeof(Element);  // Memory moves in chunks of 16 bytes.
constexpr int kChunks = DEPTH / kInChunk;       // In a row.
constexpr int kTileBytes = KEYS * kChunks * 16;

/// Left factors, in steps of two chunks. A thread has word t of each chunk, for both of its rows.
typedef uint Queries[kChunks / 2][4];
typedef uint Weights[KEYS / kInChunk / 2][4];
typedef float Scores[KEYS / 2];
typedef float Sums[DEPTH / 2];

/// A tile is panels 128 bytes wide. The chunks of a row are shuffled, so that a column is spread
/// over all banks of the memory. Hopper's products expect exactly this order.
DEVICE uint place_of(uint row, uint chunk) {
  return chunk / 8 * (KEYS * 128) + row * 128 + (chunk ^ row) % 8 * 16;
}

/// Starts to fill a tile. What lies beyond `rows` and `columns` becomes 0. `is_packed` says that
/// the source is whole, aligned chunks.
DEVICE void fetch(uint tile, const Element* from, long pitch, long step, int rows, int columns,
                  bool is_packed) {
  if (!is_packed) {
#pragma unroll 1
    for (int i = THREAD; i < KEYS * DEPTH; i += THREADS) {
      const int row = i / DEPTH, column = i % DEPTH;
      ((Element*)__cvta_shared_to_generic(tile + place_of(row, column / kInChunk)))[i % kInChunk] =
          row < rows && column < columns ? from[row * pitch + column * step] : 0;
    }
    return;
  }
  constexpr int kRowsAtOnce = THREADS / kChunks;
  const int first = THREAD / kChunks, chunk = THREAD % kChunks;
  const int left = chunk * kInChunk < columns ? rows - first : 0;
  from += first * pitch + chunk * kInChunk;
  UNROLL for (int row = 0; row < KEYS; row += kRowsAtOnce, from += kRowsAtOnce * pitch) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     tile + row / 8 * 1024 + place_of(first + row % 8, chunk)),
                 "l"(from), "r"(row < left ? 16 : 0));
  }
}

/// Waits for every `fetch` of the block.
DEVICE void await_tiles() {
  asm volatile("cp.async.wait_all;" ::: "memory");
#if USES_GROUPS
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
}

#if !IS_FLOAT

DEVICE uint pack(float low, float high) {
  uint both;
  asm("cvt.rn." KIND "x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
}

DEVICE void as_weights(const Scores& scores, Weights& weights) {
  UNROLL for (int i = 0; i < KEYS / 4; ++i) {
    weights[i / 4][i % 4] = pack(scores[2 * i], scores[2 * i + 1]);
  }
}

#endif

#if USES_GROUPS

/// c += a b or c = a b, for 64 columns. With kByRows, each row of b is a row of the tile.
template <int kByRows>
DEVICE void start_product(float* c, const uint* a, uint tile, uint place, bool adds) {
  // The address, 1,024 bytes from each eight rows to the next, and the order of `place_of`.
  const ulong described = (tile % 0x40000 / 16 + (64 << 16) + place / 16) | 64UL << 32 | 1UL << 62;
#define FOUR(i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3])
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %37, 0;\n"
      "wgmma.mma_async.sync.aligned.m64n64k16.f32." KIND "." KIND
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19,"
      " %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31},"
      " {%32, %33, %34, %35}, %36, adds, 1, 1, %38; }"
      : FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(described), "r"((int)adds), "n"(kByRows));
}

/// Keeps the compiler from moving work on `values` past this point.
template <int kCount>
DEVICE void pin(float (&values)[kCount]) {
  UNROLL for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(values[i])::"memory");
}

/// Waits for `result`. kLater products that were started after it may go on.
template <int kLater, int kCount>
DEVICE void await_product(float (&result)[kCount]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLater) : "memory");
  pin(result);
}

/// scores = queries keys'
DEVICE void start_scores(const Queries& queries, uint keys, Scores& scores) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  UNROLL for (int step = 0; step < kChunks / 2; ++step) {
    UNROLL for (int key = 0; key < KEYS; key += 64) {
      start_product<0>(scores + key / 2, queries[step], keys, place_of(key, 2 * step), step > 0);
    }
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// sums += weights values
DEVICE void start_sums(const Weights& weights, uint values, Sums& sums) {
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  UNROLL for (int step = 0; step < KEYS / 16; ++step) {
    UNROLL for (int chunk = 0; chunk < kChunks; chunk += 8) {
      start_product<1>(sums + 4 * chunk, weights[step], values, place_of(16 * step, chunk), true);
    }
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

#else

template <int kLater, class Result>
DEVICE void await_product(Result&) {}

/// c += a b, for eight columns and one step.
DEVICE void multiply(float* c, const uint* a, const uint* b) {
#if IS_FLOAT
#define PRODUCT "m16n8k8.row.col.f32.tf32.tf32.f32"
#else
#define PRODUCT "m16n8k16.row.col.f32." KIND "." KIND ".f32"
#endif
  asm("mma.sync.aligned." PRODUCT " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

/// Each thread names a chunk, and the warp gets four right factors of eight chunks each.
#define LOAD_FACTORS(how, words, at)                                                     \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])          \
               : "r"(at))

#if IS_FLOAT

/// The matrix units keep 11 of a float's 24 bits. So each factor is cut into two such parts, and
/// the small products go to `fine`, where the units' rounding towards zero does no harm.
DEVICE void multiply_in_parts(float* coarse, float* fine, const uint* a, const uint* b) {
  uint high[6], low[6];
  UNROLL for (int i = 0; i < 6; ++i) {
    const uint bits = i < 4 ? a[i] : b[i - 4];
    high[i] = (bits + 0x1000) & 0xFFFFE000;
    low[i] = as_uint(as_float(bits) - as_float(high[i]));
  }
  multiply(fine, low, high + 4);
  multiply(coarse, high, high + 4);
  multiply(fine, high, low + 4);
}

/// The low part of an infinity is NaN.
DEVICE float joined(float coarse, float fine) { return isinf(coarse) ? coarse : coarse + fine; }

/// A thread's keys 2t and 2t + 1 stand in for the words t of two chunks. `start_sums` agrees.
DEVICE void as_weights(const Scores& scores, Weights& weights) {
  UNROLL for (int i = 0; i < KEYS / 2; ++i) {
    weights[i / 4][i % 2 * 2 + i / 2 % 2] = as_uint(scores[i]);
  }
}

DEVICE void start_sums(const Weights& weights, uint values, Sums& sums) {
  const uint g = THREAD % 32 / 4, t = THREAD % 4;
  UNROLL for (int eighth = 0; eighth < DEPTH / 8; ++eighth) {
    float coarse[4] = {}, fine[4] = {};
    UNROLL for (int step = 0; step < KEYS / 8; ++step) {
      uint b[2];
      UNROLL for (int i = 0; i < 2; ++i) {
        b[i] = *(const uint*)__cvta_shared_to_generic(
            values + step * 1024 + place_of(2 * t + i, 2 * eighth + g / 4) + g % 4 * 4);
      }
      multiply_in_parts(coarse, fine, weights[step], b);
    }
    UNROLL for (int i = 0; i < 4; ++i) sums[4 * eighth + i] += joined(coarse[i], fine[i]);
  }
}

#else

DEVICE void start_sums(const Weights& weights, uint values, Sums& sums) {
  UNROLL for (int step = 0; step < KEYS / 16; ++step) {
    UNROLL for (int chunk = 0; chunk < kChunks; chunk += 2) {
      uint b[4];
      LOAD_FACTORS(".trans", b,
                   values + step * 2048 + place_of(THREAD % 16, chunk + THREAD % 32 / 16));
      UNROLL for (int i = 0; i < 2; ++i) multiply(sums + 4 * (chunk + i), weights[step], b + 2 * i);
    }
  }
}

#endif

DEVICE void start_scores(const Queries& queries, uint keys, Scores& scores) {
  [[maybe_unused]] Scores fine = {};
  UNROLL for (int i = 0; i < KEYS / 2; ++i) scores[i] = 0;
  UNROLL for (int chunk = 0; chunk < kChunks; chunk += 4) {
    UNROLL for (int key = 0; key < KEYS; key += 8) {
      uint b[4];
      LOAD_FACTORS("", b, keys + key * 128 + place_of(THREAD % 8, chunk + THREAD % 32 / 8));
      UNROLL for (int i = 0; i < 2; ++i) {
#if IS_FLOAT
        multiply_in_parts(scores + key / 2, fine + key / 2, queries[chunk / 2 + i], b + 2 * i);
#else
        multiply(scores + key / 2, queries[chunk / 2 + i], b + 2 * i);
#endif
      }
    }
  }
#if IS_FLOAT
  UNROLL for (int i = 0; i < KEYS / 2; ++i) scores[i] = joined(scores[i], fine[i]);
#endif
}

#endif
