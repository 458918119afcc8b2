// Counter-based random numbers, in what C++, CUDA and OpenCL C have in common.
//
// The bits are Philox 4x32-10 (Salmon and others, 2011), with the seed as its key. Everything after
// that is additions and multiplications, which every device rounds alike, so that the numbers are
// the same everywhere. A library's log, sqrt and sin would not be.
//
// It is included once for each type, with these defined:
//   REAL, IS_DOUBLE   the type, and whether it is double
//   NAMED(name)       a name for this type's copy of a function
//   DEVICE            what precedes a function
//   FLOAT_BITS(x)     the bits of a float; BITS_FLOAT(x) is the reverse

#ifndef FERRY_HAS_PHILOX
#define FERRY_HAS_PHILOX

typedef struct {  // NOLINT(modernize-use-using): OpenCL C has no `using`
  uint a, b, c, d;
} Words;

/// Four positions share a counter. `lane` selects another sequence for the same seed.
DEVICE Words philox(ulong seed, ulong position, uint lane) {
  Words x = {(uint)(position >> 2), (uint)(position >> 34), lane, 0};
  uint low = (uint)seed, high = (uint)(seed >> 32);
  UNROLL
  for (int round = 0; round < 10; ++round) {
    const ulong first = (ulong)0xD2511F53U * x.a, second = (ulong)0xCD9E8D57U * x.c;
    const Words next = {(uint)(second >> 32) ^ x.b ^ low, (uint)second,
                        (uint)(first >> 32) ^ x.d ^ high, (uint)first};
    x = next;
    low += 0x9E3779B9U;
    high += 0xBB67AE85U;
  }
  return x;
}

DEVICE uint word_of(ulong seed, ulong position, uint lane, uint which) {
  const Words x = philox(seed, position, lane);
  const uint even = (which & 2) != 0 ? x.c : x.a, odd = (which & 2) != 0 ? x.d : x.b;
  return (which & 1) != 0 ? odd : even;
}

#endif

/// In [0, 1), with `digits` binary digits. A double starts with the digits of the float.
DEVICE REAL NAMED(fraction)(ulong seed, ulong position, uint which, int digits) {
  const uint upper = word_of(seed, position, 0, which);
#if IS_DOUBLE
  const ulong bits = ((ulong)upper << 32 | word_of(seed, position, 1, which)) >> (64 - digits);
  return (REAL)(long)bits * (REAL)BITS_FLOAT((uint)(127 - digits) << 23);
#else
  return (REAL)(int)(upper >> (32 - digits)) * BITS_FLOAT((uint)(127 - digits) << 23);
#endif
}

DEVICE REAL NAMED(uniform)(ulong seed, ulong position, int digits) {
  return NAMED(fraction)(seed, position, (uint)position, digits);
}

/// The square root of -2 log(u), for u in (0, 1].
DEVICE REAL NAMED(radius)(REAL u) {
  // u is m times a power of two, with m between the roots of 1/2 and 2.
  const int halvings = 127 - (int)(FLOAT_BITS((float)u * 1.41421356F) >> 23);
  const REAL m = u * (REAL)BITS_FLOAT((uint)(127 + halvings) << 23);
  // Newton's method gives 1 / (m + 1). Then log(m) is twice the atanh of (m - 1) / (m + 1).
  REAL inverse = (REAL)0.7462F - (REAL)0.2391F * m;
  UNROLL
  for (int i = 0; i < 2 + 2 * IS_DOUBLE; ++i) inverse += inverse * (1 - inverse * (m + 1));
  const REAL s = (m - 1) * inverse;
  REAL series = 0;
  UNROLL
  for (int k = IS_DOUBLE ? 21 : 9; k > 0; k -= 2) series = series * (s * s) + (REAL)1 / (REAL)k;
#if IS_DOUBLE
  const REAL square = (REAL)halvings * 1.3862943611198906 - 4 * s * series;
#else
  const REAL square = (REAL)halvings * 1.38629436F - 4 * s * series;
#endif
  // Halving the exponent gives the inverse root within 4%, and Newton's method does the rest.
  REAL root = (REAL)BITS_FLOAT(0x5F3759DFU - (FLOAT_BITS((float)square) >> 1));
  UNROLL
  for (int i = 0; i < 3 + IS_DOUBLE; ++i) root *= (REAL)1.5F - (REAL)0.5F * square * root * root;
  return square * root;
}

/// The sine of 2 pi `turns`, for `turns` in [-1/4, 1/4], by its Taylor series.
DEVICE REAL NAMED(sine)(REAL turns) {
#if IS_DOUBLE
  const REAL x = turns * 6.283185307179586;
#else
  const REAL x = turns * 6.28318531F;
#endif
  REAL series = 1;
  UNROLL
  for (int k = IS_DOUBLE ? 20 : 10; k > 0; k -= 2)
    series = 1 - series * (x * x * ((REAL)1 / (REAL)(k * (k + 1))));
  return x * series;
}

/// By Box and Muller's method: two neighbours share a radius and an angle.
DEVICE REAL NAMED(normal)(ulong seed, ulong position) {
  const int digits = IS_DOUBLE ? 53 : 24;
  const uint pair = (uint)position & 2;
  const REAL radius = NAMED(radius)(1 - NAMED(fraction)(seed, position, pair, digits));
  // The odd one is a quarter of a turn on. The sine repeats its values outside [-1/4, 1/4].
  const REAL turns = NAMED(fraction)(seed, position, pair + 1, digits) -
                     ((position & 1) != 0 ? (REAL)0.25F : (REAL)0.5F);
  const REAL mirror = turns < 0 ? (REAL)-0.5F : (REAL)0.5F;
  return radius * NAMED(sine)(turns * turns > (REAL)0.0625F ? mirror - turns : turns);
}

#undef REAL
#undef IS_DOUBLE
#undef NAMED
