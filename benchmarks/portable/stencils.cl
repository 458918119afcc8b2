// Stencils that march along the first axis and keep what they have loaded in registers.
//
// A thread makes `width` neighbouring results at each of `depth` steps. The length of a row of `v`
// is a multiple of `width`, and `depth` is a multiple of STEPS. The last threads along the first
// axis start early and repeat some results, so that no step needs a test.

#define MAX_WIDTH 4
#define STEPS 4

// Loads `width + 2` values. A row of `u` is two longer than one of `v`, which aligns it to 8 bytes
// at best.
FUNCTION void load_row(float* to, GLOBAL const float* from, int width) {
  UNROLL for (int k = 0; k < MAX_WIDTH + 2; k += 2) {
    if (width == 1) {
      if (k < 3) to[k] = from[k];
      if (k == 0) to[1] = from[1];
    } else if (k < width + 2) {
      const float2 pair = *(GLOBAL const float2*)(from + k);
      to[k] = pair.x;
      to[k + 1] = pair.y;
    }
  }
}

FUNCTION void store_row(GLOBAL float* to, Pack from, int width) {
  if (width == 4) {
    store_pack(to, 0, from);
  } else if (width == 2) {
    float2 pair;
    pair.x = from.at[0];
    pair.y = from.at[1];
    *(GLOBAL float2*)to = pair;
  } else {
    *to = from.at[0];
  }
}

FUNCTION void march5(IN(float) u, OUT(float) v, float centre, float side, int rows, int columns,
                     int depth, int width) {
  const int j = get_global_id(0) * width;
  const int start = get_global_id(1) * depth;
  if (j >= columns || start >= rows) return;
  const int i = min(start, rows - depth);
  const int pitch = columns + 2;
  u += i * pitch + j;
  v += i * columns + j;

  float r[STEPS + 2][MAX_WIDTH + 2] = {{0}};
  load_row(r[0], u, width);
  load_row(r[1], u + pitch, width);
  for (int done = 0; done < depth; done += STEPS) {
    UNROLL for (int s = 2; s < STEPS + 2; ++s) load_row(r[s], u + (done + s) * pitch, width);
    UNROLL for (int s = 0; s < STEPS; ++s) {
      Pack out;
      UNROLL for (int k = 0; k < MAX_WIDTH; ++k) {
        out.at[k] = centre * r[s + 1][k + 1] +
                    side * (r[s][k + 1] + r[s + 1][k] + r[s + 1][k + 2] + r[s + 2][k + 1]);
      }
      store_row(v + (done + s) * columns, out, width);
    }
    UNROLL for (int k = 0; k < MAX_WIDTH + 2; ++k) {
      r[0][k] = r[STEPS][k];
      r[1][k] = r[STEPS + 1][k];
    }
  }
}

FUNCTION void march27(IN(float) u, OUT(float) v, float centre, float face, float edge, float corner,
                      int planes, int rows, int columns, int depth, int width) {
  const int k = get_global_id(0) * width;
  const int j = get_global_id(1);
  if (k >= columns || j >= rows) return;
  const int i = min((int)get_group_id(2) * depth, planes - depth);
  const int pitch = columns + 2;
  const int plane = (rows + 2) * pitch;
  u += i * plane + j * pitch + k;
  v += (i * rows + j) * columns + k;

  float r[3][3][MAX_WIDTH + 2] = {{{0}}};
  UNROLL for (int b = 0; b < 3; ++b) {
    load_row(r[1][b], u + b * pitch, width);
    load_row(r[2][b], u + plane + b * pitch, width);
  }
  for (int done = 0; done < depth; done += STEPS) {
    UNROLL for (int s = 0; s < STEPS; ++s) {
      UNROLL for (int b = 0; b < 3; ++b) {
        UNROLL for (int c = 0; c < MAX_WIDTH + 2; ++c) {
          r[0][b][c] = r[1][b][c];
          r[1][b][c] = r[2][b][c];
        }
        load_row(r[2][b], u + (done + s + 2) * plane + b * pitch, width);
      }
      Pack out;
      UNROLL for (int w = 0; w < MAX_WIDTH; ++w) {
#define U(a, b, c) r[a][b][w + c]
        const float faces =
            U(0, 1, 1) + U(1, 0, 1) + U(1, 1, 0) + U(1, 1, 2) + U(1, 2, 1) + U(2, 1, 1);
        const float edges = U(0, 0, 1) + U(0, 1, 0) + U(0, 1, 2) + U(0, 2, 1) + U(1, 0, 0) +
                            U(1, 0, 2) + U(1, 2, 0) + U(1, 2, 2) + U(2, 0, 1) + U(2, 1, 0) +
                            U(2, 1, 2) + U(2, 2, 1);
        const float corners = U(0, 0, 0) + U(0, 0, 2) + U(0, 2, 0) + U(0, 2, 2) + U(2, 0, 0) +
                              U(2, 0, 2) + U(2, 2, 0) + U(2, 2, 2);
        out.at[w] = centre * U(1, 1, 1) + face * faces + edge * edges + corner * corners;
      }
      store_row(v + (done + s) * rows * columns, out, width);
    }
  }
}

#define STENCILS(WIDTH)                                                                     \
  KERNEL stencil5_##WIDTH(IN(float) u, OUT(float) v, float centre, float side, int rows,    \
                          int columns, int depth) {                                         \
    march5(u, v, centre, side, rows, columns, depth, WIDTH);                                \
  }                                                                                         \
  KERNEL stencil27_##WIDTH(IN(float) u, OUT(float) v, float centre, float face, float edge, \
                           float corner, int planes, int rows, int columns, int depth) {    \
    march27(u, v, centre, face, edge, corner, planes, rows, columns, depth, WIDTH);         \
  }

STENCILS(1)
STENCILS(2)
STENCILS(4)
