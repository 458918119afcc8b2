// Cumulative sums along the middle axis of [outer, length, inner]. A line is cut into segments,
// each for LANES threads of one warp. A thread takes TURN elements at a time.
//
// Before this come prelude.cl, those two, THREADS, and:
// - T and S, the types of values and of memory, with WIDEN(x) and NARROW(x) between them;
// - IS_REAL, whether T is floating-point;
// - BITS(x) and VALUE(x), between a T and the unsigned integer with its bytes;
// - ONLY_TOTALS, for the kernel that writes each segment's sum to `totals`.

typedef struct {
  ulong length, inner, segment, segments, count;  // `count` is of the segments of all lines.
  ulong from, to, before;                         // Where the tensors start, in bytes.
  ulong are_summed;                               // Whether `totals` has cumulative sums already.
} Arguments;

#if LANES > 1
/// The value of another of this segment's lanes.
DEVICE T of_lane(T value, uint lane) {
  const uint source = (THREAD % 32 & ~(LANES - 1)) | lane;
  uint low = (uint)BITS(value), high = (uint)((ulong)BITS(value) >> 32);
  ASM volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xFFFFFFFF;" : "+r"(low) : "r"(source));
  if (sizeof(T) == 8)
    ASM volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xFFFFFFFF;" : "+r"(high) : "r"(source));
  return VALUE((ulong)high << 32 | low);
}
#else
DEVICE T of_lane(T value, uint lane) { return value; }
#endif

/// The sum over this lane and those before it.
DEVICE T up_to_lane(T value, uint lane) {
  UNROLL
  for (uint distance = 1; distance < LANES; distance *= 2) {
    const T earlier = of_lane(value, (lane - distance) % LANES);
    if (lane >= distance) value += earlier;
  }
  return value;
}

#if IS_REAL
#define ADD(x) ADD_CAREFULLY(T, sum, lost, x)
#else
#define ADD(x) sum += x;
#endif

ENTRY(THREADS) scan(GLOBAL uchar* from, GLOBAL uchar* to, GLOBAL uchar* before, Arguments a) {
  TAKE_TURN;
  const uint lane = THREAD % LANES;
  for (ulong first = (ulong)BLOCK_X * (THREADS / LANES); first < a.count;
       first += (ulong)BLOCKS_X * (THREADS / LANES)) {
    // A thread with no segment has no elements, but must take part in every shuffle.
    const ulong unit = first + THREAD / LANES;
    const ulong part = unit / a.inner, i = unit - part * a.inner;
    const ulong outer = part / a.segments, segment = part - outer * a.segments;
    const ulong rest = a.length - segment * a.segment;
    const ulong count = unit >= a.count ? 0 : rest < a.segment ? rest : a.segment;
    const ulong start = (outer * a.length + segment * a.segment) * a.inner + i;
    const GLOBAL S* const x = (const GLOBAL S*)(from + a.from) + start;
    GLOBAL T* const totals = (GLOBAL T*)(before + a.before) + outer * a.segments * a.inner + i;
    T sum = 0, lost = 0;
#ifndef ONLY_TOTALS
    GLOBAL S* const y = (GLOBAL S*)(to + a.to) + start;
    for (ulong k = lane + (a.are_summed && segment > 0 ? segment - 1 : 0); count > 0 && k < segment;
         k += LANES)
      ADD(totals[k * a.inner])
    sum = of_lane(up_to_lane(sum, lane), LANES - 1);
    lost = 0;
#endif
    for (ulong done = 0; done < a.segment; done += TURN * LANES) {
      S loaded[TURN];
      UNROLL
      for (int u = 0; u < TURN; ++u) {
        const ulong k = done + u * LANES + lane;
        loaded[u] = count > 0 ? x[min(k, count - 1) * a.inner] : 0;
      }
      T turn = 0, sums[TURN];
      UNROLL
      for (int u = 0; u < TURN; ++u) {
        const T value = done + u * LANES + lane < count ? WIDEN(loaded[u]) : 0;
#ifdef ONLY_TOTALS
        turn += value;
#else
        const T own = up_to_lane(value, lane);
        sums[u] = sum + (turn + own + lost);
        turn += of_lane(own, LANES - 1);
#endif
      }
#ifndef ONLY_TOTALS
      // In the loop above, each store's condition would keep the next shuffles from starting.
      UNROLL
      for (int u = 0; u < TURN; ++u) {
        const ulong k = done + u * LANES + lane;
        if (k < count) y[k * a.inner] = NARROW(sums[u]);
      }
#endif
      ADD(turn)
    }
#ifdef ONLY_TOTALS
    sum = up_to_lane(sum, lane);
    if (count > 0 && lane == LANES - 1) totals[segment * a.inner] = sum;
#endif
  }
}
