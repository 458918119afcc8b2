// Division that rounds down, and shifts, as NumPy has them. It is written in what C++, CUDA and
// OpenCL C have in common, and needs `DEVICE`, `ulong`, and `HAS_DOUBLES` if there are doubles.
//
// A device cannot throw, so an integer divided by zero gives 0.

DEVICE ulong floor_divide_ulong(ulong x, ulong y) { return y == 0 ? 0 : x / y; }
DEVICE ulong remainder_ulong(ulong x, ulong y) { return y == 0 ? 0 : x % y; }

// The lowest integer divided by -1 would trap.
DEVICE long floor_divide_long(long x, long y) {
  if (y == 0 || y == -1) return (long)((ulong)x * (ulong)y);
  return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}
DEVICE long remainder_long(long x, long y) {
  return y == 0 ? 0 : (long)((ulong)x - (ulong)floor_divide_long(x, y) * (ulong)y);
}

// `floor(x / y)` would be wrong where the quotient rounds up to a whole number, as 1 / 0.1 does.
#define DIVISION(T)                                                                 \
  DEVICE T remainder_##T(T x, T y) {                                                \
    const T rest = fmod(x, y);                                                      \
    return rest == 0 ? copysign((T)0, y) : (rest < 0) != (y < 0) ? rest + y : rest; \
  }                                                                                 \
  DEVICE T floor_divide_##T(T x, T y) {                                             \
    if (y == 0) return x / y;                                                       \
    const T rest = fmod(x, y);                                                      \
    const T near = (x - rest) / y - (T)(rest != 0 && (rest < 0) != (y < 0));        \
    if (near == 0) return copysign((T)0, x / y);                                    \
    return floor(near) + (T)(near - floor(near) > (T)0.5F);                         \
  }
DIVISION(float)
#ifdef HAS_DOUBLES
DIVISION(double)
#endif

// A count that is negative or too large shifts every bit out.
DEVICE ulong shift_left_ulong(ulong x, ulong count) { return count < 64 ? x << count : 0; }
DEVICE ulong shift_right_ulong(ulong x, ulong count) { return count < 64 ? x >> count : 0; }
DEVICE long shift_left_long(long x, long count) {
  return (long)shift_left_ulong((ulong)x, (ulong)count);
}
DEVICE long shift_right_long(long x, long count) { return x >> ((ulong)count < 64 ? count : 63); }
