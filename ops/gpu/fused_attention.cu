// Attention in one pass over the keys, with the scores in registers. It follows tiles.cu.
//
// attention_work.h explains the sizes. A block takes a band of one problem's rows, and all keys or
// one of `splits` parts of them.

struct Strides {
  long sequence, head, token, column;
};

struct Arguments {
  Strides q, k, v, out;
  int problems, key_heads, group, rows, keys, depth, width;
  int seen_by_first;
  int bands, splits;
  int together;  // Problems whose keys and values fit the cache at once.
  int is_packed;
  float scale;  // For powers of 2.
};

/// A split's result for a row is its sums, then its largest score and the total of its weights.
constexpr int kPartial = DEPTH + 2;

DEVICE long offset_of(const Strides& x, const Arguments& a, int problem, int row) {
  return problem / a.key_heads * x.sequence +
         (problem % a.key_heads * a.group + row % a.group) * x.head + row / a.group * x.token;
}

/// The weight of a score. With no finite score so far it is 0, since a later tile may have one.
DEVICE float weight_of(float score, float largest, float scale) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;"
      : "=f"(power)
      : "f"((score - (largest == -FLOAT_INFINITY ? 0 : largest)) * scale));
  return power;
}

DEVICE void load_queries(const Element* q, const Arguments& a, int problem, int first_row,
                         Queries& queries) {
  constexpr int kInWord = kInChunk / 4;
  UNROLL for (int r = 0; r < 2; ++r) {
    const Element* const row = q + offset_of(a.q, a, problem, min(first_row + 8 * r, a.rows - 1));
    UNROLL for (int chunk = 0; chunk < kChunks; ++chunk) {
      const int column = chunk * kInChunk + THREAD % 4 * kInWord;
      union {
        uint word;
        Element elements[kInWord];
      } x = {0};
      if (a.is_packed) {
        if (column < a.depth) x.word = *(const uint*)(row + column);
      } else {
        UNROLL for (int i = 0; i < kInWord; ++i) {
          if (column + i < a.depth) x.elements[i] = row[(column + i) * a.q.column];
        }
      }
      queries[chunk / 2][chunk % 2 * 2 + r] = x.word;
    }
  }
}

/// Stores two neighbours of a row.
DEVICE void store(Element* row, const Arguments& a, int column, float first, float second) {
#if IS_FLOAT
  float2 both = {first, second};
#else
  const uint bits = pack(first, second);
  ushort2 both = {(ushort)bits, (ushort)(bits >> 16)};
#endif
  if (column >= a.width) return;
  if (a.is_packed) {
    *(decltype(both)*)(row + column) = both;
  } else {
    row[column * a.out.column] = both.x;
    if (column + 1 < a.width) row[(column + 1) * a.out.column] = both.y;
  }
}

/// The softmax of a thread's two rows, as far as it has got.
struct Softmax {
  /// Turns the scores of the tile at `first_key` into weights.
  DEVICE void weigh(Scores& scores, int first_key, float scale) {
    UNROLL for (int r = 0; r < 2; ++r) {
      const int seen = end[r] - first_key - 2 * (THREAD % 4);
      if (end[r] - first_key < KEYS) {
        UNROLL for (int i = 0; i < KEYS / 4; ++i) {
          if (i / 2 * 8 + i % 2 >= seen) scores[at(r, i)] = -FLOAT_INFINITY;
        }
      }
    }
    UNROLL for (int r = 0; r < 2; ++r) {
      float raised = largest[r], sum = 0;
      UNROLL for (int i = 0; i < KEYS / 4; ++i) raised = fmaxf(raised, scores[at(r, i)]);
      UNROLL for (int i = 1; i < 4; i *= 2) raised = fmaxf(raised, __shfl_xor_sync(~0U, raised, i));
      UNROLL for (int i = 0; i < KEYS / 4; ++i) {
        sum += scores[at(r, i)] = weight_of(scores[at(r, i)], raised, scale);
      }
      fade[r] = weight_of(largest[r], raised, scale);
      total[r] = total[r] * fade[r] + sum;
      largest[r] = raised;
    }
  }

  /// Where a result has the thread's column i of row r.
  static DEVICE int at(int r, int i) { return i / 2 * 4 + 2 * r + i % 2; }

  int end[2];  // Of the keys that the row sees.
  float largest[2] = {-FLOAT_INFINITY, -FLOAT_INFINITY};
  float total[2] = {};  // Of this thread's columns.
  float fade[2];        // What the last tile has done to all earlier weights.
};

/// `results` is the output, or with several splits their partial results.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_ON_A_UNIT)
    attend(const Element* q, const Element* k, const Element* v, void* results,
           const __grid_constant__ Arguments a) {
  extern __shared__ __align__(1024) char tiles[];
  constexpr int kBand = THREADS / 2;
  // Blocks are numbered from the one that starts last. Under a causal mask the last bands have the
  // most work, so they start first. So does a short group of problems: at the end, its longest
  // bands would run alone.
  const int split = BLOCK_X % a.splits, number = (BLOCKS_X - 1 - BLOCK_X) / a.splits;
  const int later = number / (a.together * a.bands) * a.together;
  const int among = min(a.together, a.problems - later), within = number - later * a.bands;
  const int problem = later + within % among, band = within / among;
  const int first_row = band * kBand + THREAD / 32 * 16 + THREAD % 32 / 4;

  const auto seen_by = [&](int row) {
    return min(a.keys, a.seen_by_first + min(row, a.rows - 1) / a.group);
  };
  const int seen = seen_by(band * kBand + kBand - 1);
  const int share = ((seen - 1) / KEYS / a.splits + 1) * KEYS;
  const int begin = split * share, end = min(seen, begin + share);
  Softmax softmax;
  UNROLL for (int r = 0; r < 2; ++r) softmax.end[r] = min(end, seen_by(first_row + 8 * r));

  // There are two tiles of keys and two of values: one arrives while the other is used.
  const auto keys_at = [&](int key) {
    return (uint)__cvta_generic_to_shared(tiles) + (uint)key / KEYS % 2 * kTileBytes;
  };
  const auto values_at = [&](int key) { return keys_at(key) + 2 * kTileBytes; };
  k += problem / a.key_heads * a.k.sequence + problem % a.key_heads * a.k.head;
  v += problem / a.key_heads * a.v.sequence + problem % a.key_heads * a.v.head;
  const auto fetch_keys = [&](int key) {
    fetch(keys_at(key), k + key * a.k.token, a.k.token, a.k.column, end - key, a.depth,
          a.is_packed);
  };
  const auto fetch_ahead = [&](int key) {
    if (key + KEYS < end) fetch_keys(key + KEYS);
    fetch(values_at(key), v + key * a.v.token, a.v.token, a.v.column, end - key, a.width,
          a.is_packed);
  };

  Queries queries;
  Scores scores = {};
  Weights weights;
  Sums sums = {};
  fetch_keys(begin);
  load_queries(q, a, problem, first_row, queries);
  await_tiles();
  fetch_ahead(begin);
  start_scores(queries, keys_at(begin), scores);
  await_product<0>(scores);
  softmax.weigh(scores, begin, a.scale);
  const auto prepare_sums = [&] {
    await_product<0>(sums);
    UNROLL for (int i = 0; i < DEPTH / 2; ++i) sums[i] *= softmax.fade[i / 2 % 2];
    as_weights(scores, weights);
    await_tiles();
  };
  int key = begin + KEYS;
  // The values lag one tile behind the keys, so that their product can run during the softmax. The
  // wait for it opens the next turn, since within a turn the compiler moves it before the softmax.
  for (; key < end; key += KEYS) {
    prepare_sums();
    // A block that is alone on its multiprocessor should keep the matrix units busy meanwhile.
    if (BLOCKS_ON_A_UNIT > 1) fetch_ahead(key);
    start_scores(queries, keys_at(key), scores);
    if (BLOCKS_ON_A_UNIT == 1) fetch_ahead(key);
    start_sums(weights, values_at(key - KEYS), sums);
    await_product<1>(scores);
    softmax.weigh(scores, key, a.scale);
  }
  prepare_sums();
  start_sums(weights, values_at(key - KEYS), sums);
  await_product<0>(sums);

  UNROLL for (int r = 0; r < 2; ++r) {
    const int row = first_row + 8 * r, column = THREAD % 4 * 2;
    float total = softmax.total[r];
    UNROLL for (int i = 1; i < 4; i *= 2) total += __shfl_xor_sync(~0U, total, i);
    if (row >= a.rows) continue;
    const float* const own = sums + 2 * r;
    if (a.splits == 1) {
      Element* const out = (Element*)results + offset_of(a.out, a, problem, row);
      const float unit = 1 / total;
      UNROLL for (int i = 0; i < DEPTH; i += 8) {
        store(out, a, column + i, own[i / 2] * unit, own[i / 2 + 1] * unit);
      }
    } else {
      float* const out =
          (float*)results + (((long)problem * a.rows + row) * a.splits + split) * kPartial;
      UNROLL for (int i = 0; i < DEPTH; i += 8) {
        *(float2*)(out + column + i) = {own[i / 2], own[i / 2 + 1]};
      }
      if (column == 0) *(float2*)(out + DEPTH) = {softmax.largest[r], total};
    }
  }
}

/// Joins the splits of one row. Each warp takes some of the splits.
ENTRY(256) join(const float* partials, Element* out, const __grid_constant__ Arguments a) {
  constexpr int kWarps = 8, kPairs = DEPTH / 64;
  __shared__ float2 board[kWarps][DEPTH / 2];
  const int lane = THREAD % 32, warp = THREAD / 32;
  partials += (long)BLOCK_X * a.splits * kPartial;
  float largest = -FLOAT_INFINITY, total = 0;
  for (int i = lane; i < a.splits; i += 32)
    largest = fmaxf(largest, partials[i * kPartial + DEPTH]);
  for (int i = 1; i < 32; i *= 2) largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, i));
  const auto fade = [&](int i) {
    return weight_of(partials[i * kPartial + DEPTH], largest, a.scale);
  };
  for (int i = lane; i < a.splits; i += 32) total += fade(i) * partials[i * kPartial + DEPTH + 1];
  for (int i = 1; i < 32; i *= 2) total += __shfl_xor_sync(~0U, total, i);

  float2 sums[kPairs] = {};
#pragma unroll 4
  for (int i = warp; i < a.splits; i += kWarps) {
    UNROLL for (int j = 0; j < kPairs; ++j) {
      const float2 part = ((const float2*)(partials + i * kPartial))[32 * j + lane];
      sums[j].x += fade(i) * part.x;
      sums[j].y += fade(i) * part.y;
    }
  }
  UNROLL for (int j = 0; j < kPairs; ++j) board[warp][32 * j + lane] = sums[j];
  __syncthreads();
  if (THREAD >= DEPTH / 2) return;
  float2 sum = {};
  for (int i = 0; i < kWarps; ++i) sum.x += board[i][THREAD].x, sum.y += board[i][THREAD].y;
  store(out + offset_of(a.out, a, BLOCK_X / a.rows, BLOCK_X % a.rows), a, 2 * THREAD, sum.x / total,
        sum.y / total);
}
