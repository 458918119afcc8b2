// c = alpha a b + beta c, for any strides and any mix of types. A block of SIDE x SIDE threads
// takes a tile of c, of which each thread has EACH x EACH elements. Before this come prelude.cl
// and:
//   T                                what it computes in
//   A, B, C                          what memory has, with WIDEN_A(x) and so on, and NARROW_C(x)
//   A_BY_ROWS, B_BY_ROWS             whether the operand's rows are contiguous, and not its columns

#define TILE (SIDE * EACH)
#if SIDE == 1
#define DEPTH 2
#undef BARRIER
#define BARRIER
#else
#define DEPTH 16
#endif
#define LOADS (TILE * DEPTH / (SIDE * SIDE))

typedef struct {
  long m, n, k, tiles;
  long a, a_step, a_matrix;  // Where it starts in bytes; then elements to its next run, and matrix.
  long b, b_step, b_matrix;
  long c, c_step, c_matrix;
  ulong alpha, beta;  // The bytes of a T.
} Arguments;

// A thread's elements of a tile lie in runs of four, so that it reads shared memory in vectors.
#define PLACE(thread, i) ((i) / 4 * 4 * SIDE + (thread) * 4 + (i) % 4)

// Neighbouring threads load neighbours in memory: along k if `is_along_k`, and otherwise along m or
// n.
#define FOR_LOADS(is_along_k)                                                              \
  UNROLL for (int u = 0; u < LOADS; ++u) for (int at = u * SIDE * SIDE + THREAD, once = 1, \
                                              p = (is_along_k) ? at % DEPTH : at / TILE,   \
                                              e = (is_along_k) ? at / DEPTH : at % TILE;   \
                                              once; once = 0)

ENTRY(SIDE* SIDE) product(GLOBAL uchar* left, GLOBAL uchar* right, GLOBAL uchar* out, Arguments s) {
  TAKE_TURN;
  SHARED T rows[DEPTH][TILE + 4] __attribute__((aligned(16)));
  SHARED T columns[DEPTH][TILE + 4] __attribute__((aligned(16)));
  const long down = (s.m + TILE - 1) / TILE, across = (s.n + TILE - 1) / TILE;
  const uint y = THREAD / SIDE, x = THREAD % SIDE;
  for (long tile = BLOCK_X; tile < s.tiles; tile += BLOCKS_X) {
    const long matrix = tile / (down * across), i0 = tile % down * TILE,
               j0 = tile / down % across * TILE;
    const GLOBAL A* const a = (const GLOBAL A*)(left + s.a) + matrix * s.a_matrix;
    const GLOBAL B* const b = (const GLOBAL B*)(right + s.b) + matrix * s.b_matrix;
    T sums[EACH][EACH] = {{0}};
    // The next panels are on their way while these are multiplied.
    A next_a[LOADS];
    B next_b[LOADS];
    for (long p0 = 0; p0 < s.k + DEPTH; p0 += DEPTH) {
      FOR_LOADS(A_BY_ROWS) {
        const long i = i0 + e, q = p0 + p;
        next_a[u] = i < s.m && q < s.k ? a[A_BY_ROWS ? i * s.a_step + q : q * s.a_step + i] : 0;
      }
      FOR_LOADS(!B_BY_ROWS) {
        const long j = j0 + e, q = p0 + p;
        next_b[u] = j < s.n && q < s.k ? b[B_BY_ROWS ? q * s.b_step + j : j * s.b_step + q] : 0;
      }
      for (int p = 0; p < DEPTH && p0 > 0; ++p) {
        UNROLL for (int i = 0; i < EACH; ++i) {
          UNROLL for (int j = 0; j < EACH; ++j) sums[i][j] =
              MULTIPLY_ADD(rows[p][PLACE(y, i)], columns[p][PLACE(x, j)], sums[i][j]);
        }
      }
      BARRIER;
      FOR_LOADS(A_BY_ROWS) rows[p][e] = WIDEN_A(next_a[u]);
      FOR_LOADS(!B_BY_ROWS) columns[p][e] = WIDEN_B(next_b[u]);
      BARRIER;
    }
    GLOBAL C* const c = (GLOBAL C*)(out + s.c) + matrix * s.c_matrix;
    const T alpha = VALUE(s.alpha), beta = VALUE(s.beta);
    UNROLL for (int i = 0; i < EACH; ++i) {
      UNROLL for (int j = 0; j < EACH; ++j) {
        const long row = i0 + PLACE(y, i), column = j0 + PLACE(x, j);
        if (row >= s.m || column >= s.n) continue;
        GLOBAL C* const at = c + row * s.c_step + column;
        *at = NARROW_C(alpha * sums[i][j] + (beta == 0 ? 0 : beta * WIDEN_C(*at)));
      }
    }
  }
}
