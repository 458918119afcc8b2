// Joins dense parts side by side, so that each row of the output has a run from each. It follows
// prelude.cl. The host defines Unit, which divides every run and address, PARTS, UNITS for each
// thread, THREADS, and EACH_PART(X), which is X(0) X(1) and so on.

typedef struct {
  ulong by_row;  // For `quotient`.
  ulong units;
  ulong origins[17];  // The output's comes first.
  uint ends[16];      // Of each part, within a row.
} Arguments;

#define PARAMETER(k) const GLOBAL uchar *part##k,
#define START(k) ((k) == 0 ? 0 : a.ends[(k) == 0 ? 0 : (k) - 1])
#define CHOOSE(k)                                             \
  if (column >= START(k)) {                                   \
    from = (const GLOBAL Unit*)(part##k + a.origins[k + 1]);  \
    place = row * (a.ends[k] - START(k)) + column - START(k); \
  }

ENTRY(THREADS) concatenate(EACH_PART(PARAMETER) GLOBAL uchar* out, Arguments a) {
  const uint first = BLOCK_X * (THREADS * UNITS) + THREAD, end = (uint)a.units;
  Unit units[UNITS];
  UNROLL for (uint u = 0; u < UNITS; ++u) {
    const uint i = min(first + u * THREADS, end - 1);
    const uint row = quotient(i, a.by_row), column = i - row * a.ends[PARTS - 1];
    const GLOBAL Unit* from = 0;
    uint place = 0;
    EACH_PART(CHOOSE)
    units[u] = from[place];
  }
  UNROLL for (uint u = 0; u < UNITS; ++u) {
    if (first + u * THREADS < end)
      ((GLOBAL Unit*)(out + a.origins[0]))[first + u * THREADS] = units[u];
  }
}
