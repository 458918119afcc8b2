// `cached_attention` for a few tokens, in one kernel. Follows prelude.cl, and these definitions:
// Q, K and OUT as `types_of` makes them, for q, k and v, the caches and the output; Position;
// DEPTH, a multiple of 4; LANES, the threads that share a key; TOKENS; THREADS; and TURNS and
// IS_SPLIT.

struct Arguments {
  // From one token or row to the next, and from one head to the next.
  long q[2], k[2], v[2], keys[2], values[2], out[2];
  long last_place;
  int group, splits;
  float scale;
};

#define kTeams (THREADS / LANES)
// The keys that a team has on their way at once.
#define kAtOnce 4

struct alignas(4 * sizeof(K)) Four {
  K at[4];
};

/// A softmax over some of the keys, with their values weighted by it and not yet divided.
struct Mix {
  float largest, total, sums[4];

  /// Scores are to the base 2. One of -infinity counts for nothing.
  template <int kCount>
  DEVICE void add(const float (&scores)[kCount], const float (&values)[kCount][4]) {
    float raised = largest;
    UNROLL for (int u = 0; u < kCount; ++u) raised = larger(raised, scores[u]);
    if (raised == -FLOAT_INFINITY) return;
    const float fade = exp2f(largest - raised);
    largest = raised;
    total *= fade;
    UNROLL for (int j = 0; j < 4; ++j) sums[j] *= fade;
    UNROLL for (int u = 0; u < kCount; ++u) {
      const float weight = exp2f(scores[u] - raised);
      total += weight;
      UNROLL for (int j = 0; j < 4; ++j) sums[j] += weight * values[u][j];
    }
  }
};

DEVICE float across_team(float sum) {
  UNROLL for (int step = LANES / 2; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
  return sum;
}

/// Element `d` of a row that is at `position`.
DEVICE float turned(const Q* row, int d, const float* frequencies, long position) {
  const float own = WIDEN_Q(row[d]);
  if (!TURNS) return own;
  const bool is_first = d < DEPTH / 2;
  const float other = WIDEN_Q(row[is_first ? d + DEPTH / 2 : d - DEPTH / 2]);
  float sine, cosine;
  sincosf((float)position * frequencies[is_first ? d : d - DEPTH / 2], &sine, &cosine);
  return own * cosine + (is_first ? -other : other) * sine;
}

// A block for each head, token and split of the earlier keys. The new keys go through shared
// memory, since another block may not have put them in the cache yet.
ENTRY(THREADS)
attend(const Q* q, const Q* k, const Q* v, K* keys, K* values, const Position* place,
       const float* frequencies, void* results, const __grid_constant__ Arguments a) {
  __shared__ __align__(16) float query[DEPTH], new_keys[TOKENS][DEPTH], new_values[TOKENS][DEPTH];
  __shared__ __align__(16) float sums[THREADS / 32][DEPTH];
  __shared__ float largests[THREADS / 32], totals[THREADS / 32];
  const int head = blockIdx.x, token = blockIdx.y, split = blockIdx.z, key_head = head / a.group;
  const int team = THREAD / LANES, first = THREAD % LANES * 4;
  const bool has_elements = first < DEPTH;
  keys += key_head * a.keys[1];
  values += key_head * a.values[1];
  TAKE_TURN;
  const long given = *place;
  const bool has_room = given >= 0 && given <= a.last_place;
  const long position = has_room ? given : 0;

  Four loaded_keys[kAtOnce], loaded_values[kAtOnce];
  const auto load = [&](long start) {
    UNROLL for (int u = 0; u < kAtOnce; ++u) {
      const long row = start + u * kTeams + team;
      loaded_keys[u] = loaded_values[u] = Four{};
      if (row >= position || !has_elements) continue;
      loaded_keys[u] = *(const Four*)(keys + row * a.keys[0] + first);
      loaded_values[u] = *(const Four*)(values + row * a.values[0] + first);
    }
  };
  long start = (long)split * kTeams * kAtOnce;
  load(start);

  // The rows here are the query, and then a key and a value for each token up to this one.
  for (int i = THREAD; i < (2 * token + 3) * DEPTH; i += THREADS) {
    const int row = i / DEPTH, d = i % DEPTH, t = row == 0 ? token : (row - 1) / 2;
    const bool is_value = row != 0 && row % 2 == 0;
    const float x = is_value ? WIDEN_Q(v[t * a.v[0] + key_head * a.v[1] + d])
                             : turned(row == 0 ? q + t * a.q[0] + head * a.q[1]
                                               : k + t * a.k[0] + key_head * a.k[1],
                                      d, frequencies, position + t);
    if (row == 0) {
      query[d] = has_room ? x * a.scale : FLOAT_NAN;
      continue;
    }
    const K stored = NARROW_K(x);
    (is_value ? new_values : new_keys)[t][d] = WIDEN_K(stored);
    if (has_room && t == token && split == 0 && head % a.group == 0)
      (is_value ? values + (position + t) * a.values[0] : keys + (position + t) * a.keys[0])[d] =
          stored;
  }
  BARRIER;

  float own[4] = {};
  UNROLL for (int j = 0; j < 4; ++j) own[j] = has_elements ? query[first + j] : 0;
  Mix mix{-FLOAT_INFINITY};
  while (start < position) {
    float scores[kAtOnce], rows[kAtOnce][4];
    UNROLL for (int u = 0; u < kAtOnce; ++u) {
      scores[u] = 0;
      UNROLL for (int j = 0; j < 4; ++j) {
        scores[u] += own[j] * WIDEN_K(loaded_keys[u].at[j]);
        rows[u][j] = WIDEN_K(loaded_values[u].at[j]);
      }
    }
    const long next = start + (long)a.splits * kTeams * kAtOnce;
    if (next < position) load(next);
    UNROLL for (int u = 0; u < kAtOnce; ++u) {
      scores[u] = across_team(scores[u]);
      if (start + u * kTeams + team >= position) scores[u] = -FLOAT_INFINITY;
    }
    mix.add(scores, rows);
    start = next;
  }
  if (split == 0 && THREAD / 32 * (32 / LANES) <= token) {
    float score[1] = {}, row[1][4] = {};
    UNROLL for (int j = 0; j < 4; ++j) {
      if (team > token || !has_elements) continue;
      score[0] += own[j] * new_keys[team][first + j];
      row[0][j] = new_values[team][first + j];
    }
    score[0] = across_team(score[0]);
    if (team > token) score[0] = -FLOAT_INFINITY;
    mix.add(score, row);
  }

  // The teams of a warp are joined, and then the warps.
  const auto fade_to = [](float from, float to) {
    return from == -FLOAT_INFINITY ? 0 : exp2f(from - to);
  };
  UNROLL for (int step = LANES; step < 32; step *= 2) {
    const float both = larger(mix.largest, __shfl_xor_sync(~0U, mix.largest, step));
    const float fade = fade_to(mix.largest, both);
    const auto join = [&](float& x) { x *= fade, x += __shfl_xor_sync(~0U, x, step); };
    mix.largest = both;
    join(mix.total);
    UNROLL for (int j = 0; j < 4; ++j) join(mix.sums[j]);
  }
  if (THREAD % 32 < LANES && has_elements) {
    UNROLL for (int j = 0; j < 4; ++j) sums[THREAD / 32][first + j] = mix.sums[j];
  }
  if (THREAD % 32 == 0) largests[THREAD / 32] = mix.largest, totals[THREAD / 32] = mix.total;
  BARRIER;
  if (THREAD >= DEPTH) return;
  float largest = -FLOAT_INFINITY, total = 0, sum = 0;
  UNROLL for (int w = 0; w < THREADS / 32; ++w) largest = larger(largest, largests[w]);
  UNROLL for (int w = 0; w < THREADS / 32; ++w) {
    const float fade = fade_to(largests[w], largest);
    total += fade * totals[w];
    sum += fade * sums[w][THREAD];
  }
  if (!IS_SPLIT) {
    ((OUT*)results)[token * a.out[0] + head * a.out[1] + THREAD] = NARROW_OUT(sum / total);
    return;
  }
  float* const part =
      (float*)results + (((long)token * gridDim.x + head) * a.splits + split) * (DEPTH + 2);
  part[THREAD] = sum;
  if (THREAD == 0) part[DEPTH] = largest, part[DEPTH + 1] = total;
}

// A block for each head and token.
ENTRY(DEPTH) join(const float* parts, OUT* out, const __grid_constant__ Arguments a) {
  TAKE_TURN;
  parts += ((long)blockIdx.y * gridDim.x + blockIdx.x) * a.splits * (DEPTH + 2);
  float largest = -FLOAT_INFINITY, total = 0, sum = 0;
#pragma unroll 8
  for (int i = 0; i < a.splits; ++i) largest = larger(largest, parts[i * (DEPTH + 2) + DEPTH]);
#pragma unroll 8
  for (int i = 0; i < a.splits; ++i) {
    const float* const part = parts + i * (DEPTH + 2);
    const float fade = exp2f(part[DEPTH] - largest);
    total += fade * part[DEPTH + 1];
    sum += fade * part[THREAD];
  }
  out[blockIdx.y * a.out[0] + blockIdx.x * a.out[1] + THREAD] = NARROW_OUT(sum / total);
}
