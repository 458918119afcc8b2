// The kernels of sliding.h, with a thread for each element of the output, or for DEPTH rows of one
// column. The window is constant, so its loads are all under way at once. Before this come
// prelude.cl and:
//   T, S                   what it computes in, and what memory has, with WIDEN(x) and NARROW(x)
//   Index, Tap             unsigned types for an element's number, and for a tap's
//   BY_PIXELS              whether a pixel's channels lie together
//   INPUTS, OUTPUTS        the channels of x and of y in a group
//   TAPS_0, STRIDE_0, DILATION_0, and the same with _1 for the width
//   EACH_TAP, EACH_COLUMN  what precedes a loop over taps, and over columns of them
//   THREADS                the size of a block
//   DEPTH, COLUMNS         the size of a thread's work
//   one of the names below, for the kernel that is wanted

typedef struct {
  long size;
  ulong magic;
} Extent;

typedef struct {
  long origins[4];
  long count;
  Extent channels, rows, columns;  // Of the range.
  long in[2], out[2], padding[2];
  long flag;      // Whether to count the padding, or whether there is a bias.
  long all_rows;  // Of an image of the output; for the weights' gradient, all dy's bands.
  long height;
} Arguments;

typedef struct {
  Index image, channel;
  int row, column;
} Place;

/// Leaves the quotient in `*number`.
DEVICE Index take_remainder(Index* number, Extent extent) {
  const Index whole = *number;
  *number = sizeof(Index) == 4 ? quotient((uint)whole, extent.magic) : whole / (Index)extent.size;
  return whole - *number * (Index)extent.size;
}

DEVICE Place place_of(Index number, Arguments s) {
  Place at;
  if (BY_PIXELS) at.channel = take_remainder(&number, s.channels);
  at.column = (int)take_remainder(&number, s.columns);
  at.row = (int)take_remainder(&number, s.rows);
  if (!BY_PIXELS) at.channel = take_remainder(&number, s.channels);
  at.image = number;
  return at;
}

/// One channel of one image.
typedef struct {
  Index first, down, across;
} Plane;

DEVICE Plane plane_of(Index image, Index channel, Index channels, Index rows, Index columns) {
  Plane plane;
  plane.across = BY_PIXELS ? channels : 1;
  plane.down = plane.across * columns;
  plane.first = BY_PIXELS ? image * rows * plane.down + channel
                          : (image * channels + channel) * rows * columns;
  return plane;
}

#define PLANE(side, image, channel, channels) \
  plane_of(image, channel, channels, (Index)s.side[0], (Index)s.side[1])
#define AT(plane, i, j) (plane.first + (Index)(i) * plane.down + (Index)(j) * plane.across)
#define OPERAND(Type, k) ((GLOBAL Type*)(operand##k + s.origins[k]))
#define LOAD(k, index) WIDEN(OPERAND(S, k)[index])
// Padding is loaded from the nearest element and then ignored. A branch would make each load wait.
#define NEAREST(index, size) min(max(index, 0), (int)(size) - 1)
#define IS_INSIDE(index, size) ((uint)(index) < (uint)(size))

/// An element of a plane that has zeros around it.
DEVICE T padded(const GLOBAL S* all, Plane plane, int row, int column, long rows, long columns) {
  const T value = WIDEN(all[AT(plane, NEAREST(row, rows), NEAREST(column, columns))]);
  return (IS_INSIDE(row, rows) & IS_INSIDE(column, columns)) ? value : 0;
}

/// Sets `in_AXIS` to the input that `tap` of output `from` reads.
#define FOR_TAPS(axis, tap, from)                                                       \
  EACH_TAP for (int tap = 0, in_##axis = (from) * STRIDE_##axis - (int)s.padding[axis]; \
                tap < TAPS_##axis; ++tap, in_##axis += DILATION_##axis)
#define FOR_WINDOW FOR_TAPS(0, p, at.row) FOR_TAPS(1, q, at.column)
#define IN_WINDOW(plane) AT(plane, NEAREST(in_0, s.in[0]), NEAREST(in_1, s.in[1]))

/// An output whose window may cover an input, and the tap that would. Both are always in range.
typedef struct {
  int out, tap;
  bool is_real;
} Reader;

DEVICE Reader reader_of(int padded, int turn, int outputs, int taps, int stride, int dilation) {
  const int tap = dilation == 1 ? (int)((uint)padded % stride) + turn * stride : turn;
  const int distance = padded - tap * dilation;
  const int out = dilation == 1 ? (int)((uint)padded / stride) - turn : distance / stride;
  Reader reader;
  reader.out = NEAREST(out, outputs);
  reader.tap = min(tap, taps - 1);
  reader.is_real = tap < taps && reader.out * stride == distance;
  return reader;
}

#define TURNS(axis) \
  (DILATION_##axis == 1 ? (TAPS_##axis + STRIDE_##axis - 1) / STRIDE_##axis : TAPS_##axis)
#define READER(axis, in, turn)                                                               \
  reader_of((in) + (int)s.padding[axis], turn, (int)s.out[axis], TAPS_##axis, STRIDE_##axis, \
            DILATION_##axis)
/// Runs `statements` with the readers `down` and `across`.
#define FOR_READERS(statements)                                                   \
  EACH_TAP for (int p = 0; p < TURNS(0); ++p) {                                   \
    EACH_TAP for (int q = 0; q < TURNS(1); ++q) {                                 \
      const Reader down = READER(0, at.row, p), across = READER(1, at.column, q); \
      const bool is_real = down.is_real && across.is_real;                        \
      statements                                                                  \
    }                                                                             \
  }

/// How many values an output's average counts along one axis.
DEVICE T counted(int out, int stride, int taps, long in, long padding, long count_padding) {
  const int start = out * stride - (int)padding, margin = count_padding ? (int)padding : 0;
  return (T)(min(start + taps, (int)in + margin) - max(start, -margin));
}
#define COUNTED(axis, out) \
  counted(out, STRIDE_##axis, TAPS_##axis, s.in[axis], s.padding[axis], s.flag)

#define TURNED (BY_PIXELS && DEPTH > 1)
#define OPERANDS                                                                                  \
  GLOBAL uchar *operand0, GLOBAL uchar *operand1, GLOBAL uchar *operand2, GLOBAL uchar *operand3, \
      Arguments s

#ifdef PLACES_OF_MAXIMA
typedef Tap Result;
#else
typedef S Result;
#endif

// With TURNED the weights are [inputs, taps down, taps across, outputs], so that neighbouring
// threads load neighbours.
#define WEIGHT(output, outputs, k, p, q)                                        \
  LOAD(1, TURNED ? (((k) * TAPS_0 + (p)) * TAPS_1 + (q)) * (outputs) + (output) \
                 : (output) * (INPUTS * TAPS_0 * TAPS_1) +                      \
                       (BY_PIXELS ? ((p) * TAPS_1 + (q)) * INPUTS + (k)         \
                                  : ((k) * TAPS_0 + (p)) * TAPS_1 + (q)))

#ifndef WEIGHT_GRADIENT
#if defined(THIN) || defined(FLIPPED)

// With no stride, the data's gradient is a convolution of dy with the window flipped.
#ifdef FLIPPED
#define FROM out
#define TERMS OUTPUTS
#define RESULTS INPUTS
#define FIRST(axis, at) ((at) + (int)s.padding[axis] - (TAPS_##axis - 1) * DILATION_##axis)
#define FACTOR WEIGHT(channel, channels, at.channel % INPUTS, TAPS_0 - 1 - p, TAPS_1 - 1 - q)
#else
#define FROM in
#define TERMS INPUTS
#define RESULTS OUTPUTS
#define FIRST(axis, at) ((at) * STRIDE_##axis - (int)s.padding[axis])
#define FACTOR WEIGHT(at.channel, (Index)s.channels.size, k, p, q)
#endif

DEVICE void results_for(Place at, Result* results, OPERANDS) {
  const Index channels = (Index)s.channels.size / RESULTS * TERMS;
  const int top = FIRST(0, at.row), left = FIRST(1, at.column);
  T sums[DEPTH];
  UNROLL for (int i = 0; i < DEPTH; ++i) sums[i] = s.flag ? LOAD(2, at.channel) : 0;
  for (int k = 0; k < TERMS; ++k) {
    const Index channel = at.channel / RESULTS * TERMS + k;
    const Plane x = PLANE(FROM, at.image, channel, channels);
    // A column of taps at a time, which is all that the registers hold of a large window.
    EACH_COLUMN for (int q = 0; q < TAPS_1; ++q) {
      const int column = left + q * DILATION_1;
      EACH_TAP for (int p = 0; p < TAPS_0; ++p) {
        const T weight = FACTOR;
        UNROLL for (int i = 0; i < DEPTH; ++i) {
          const int row = top + (i * STRIDE_0 + p * DILATION_0);
          sums[i] =
              fma(padded(OPERAND(S, 0), x, row, column, s.FROM[0], s.FROM[1]), weight, sums[i]);
        }
      }
    }
  }
  UNROLL for (int i = 0; i < DEPTH; ++i) results[i] = NARROW(sums[i]);
}

#else

DEVICE Result result_for(Place at, OPERANDS) {
  const Index channels = (Index)s.channels.size;
  T result = 0;

#if defined(MAXIMA) || defined(PLACES_OF_MAXIMA)
  // The nearest element to a window's padding is in the window anyway.
  const Plane x = PLANE(in, at.image, at.channel, channels);
  const int top = at.row * STRIDE_0 - (int)s.padding[0],
            left = at.column * STRIDE_1 - (int)s.padding[1];
  uint tap = 0;
  FOR_WINDOW {
    const T value = LOAD(0, IN_WINDOW(x));
    if (p + q == 0 || (result == result && !(value <= result))) {
      result = value;
      tap = (uint)(NEAREST(in_0, s.in[0]) - top) * TAPS_1 + (uint)(NEAREST(in_1, s.in[1]) - left);
    }
  }
#ifdef PLACES_OF_MAXIMA
  return (Tap)tap;
#endif

#elif defined(MAXIMUM_GRADIENT)
  const Plane y = PLANE(out, at.image, at.channel, channels);
  FOR_READERS({
    const T value = LOAD(1, AT(y, down.out, across.out));
    const uint tap = OPERAND(Tap, 0)[AT(y, down.out, across.out)];
    result += (is_real & (tap == (uint)down.tap * TAPS_1 + (uint)across.tap)) ? value : 0;
  })

#elif defined(AVERAGE)
  const Plane x = PLANE(in, at.image, at.channel, channels);
  FOR_TAPS(0, p, at.row) {
    T line = 0;
    FOR_TAPS(1, q, at.column) line += padded(OPERAND(S, 0), x, in_0, in_1, s.in[0], s.in[1]);
    result += line;
  }
  result /= COUNTED(0, at.row) * COUNTED(1, at.column);

#elif defined(AVERAGE_GRADIENT)
  const Plane y = PLANE(out, at.image, at.channel, channels);
  FOR_READERS({
    const T value = LOAD(0, AT(y, down.out, across.out)) * (1 / COUNTED(0, down.out)) *
                    (1 / COUNTED(1, across.out));
    result += is_real ? value : 0;
  })

#elif defined(DATA_GRADIENT)
  for (int k = 0; k < OUTPUTS; ++k) {
    const Index output = at.channel / INPUTS * OUTPUTS + k;
    const Plane y = PLANE(out, at.image, output, channels / INPUTS * OUTPUTS);
    FOR_READERS({
      const T sum = fma(
          LOAD(0, AT(y, down.out, across.out)),
          WEIGHT(output, channels / INPUTS * OUTPUTS, at.channel % INPUTS, down.tap, across.tap),
          result);
      result = is_real ? sum : result;
    })
  }

#endif
  return NARROW(result);
}

DEVICE void results_for(Place at, Result* results, OPERANDS) {
  UNROLL for (int i = 0; i < DEPTH; ++i, ++at.row) results[i] =
      result_for(at, operand0, operand1, operand2, operand3, s);
}

#endif

DEVICE void work(Place at, OPERANDS) {
  // All loads come before the first store, so that the rows can share them.
  Result results[DEPTH];
  const int top = at.row * DEPTH;
  at.row = top;
  results_for(at, results, operand0, operand1, operand2, operand3, s);
  const Plane out = plane_of(at.image, at.channel, (Index)s.channels.size, (Index)s.all_rows,
                             (Index)s.columns.size);
  UNROLL for (int i = 0; i < DEPTH; ++i) {
    if (top + i < (int)s.all_rows) OPERAND(Result, 3)[AT(out, top + i, at.column)] = results[i];
  }
}

#else

DEVICE void work(Place at, OPERANDS) {
  const Index channels = (Index)s.channels.size;
  // A band is DEPTH rows of dy. A thread sums `height` bands of one column, counted through all
  // images, for COLUMNS columns of one input's taps. Its place has the part of the bands as its
  // image, and those taps as its row.
  const int k = at.row / (TAPS_1 / COLUMNS), first = at.row % (TAPS_1 / COLUMNS) * COLUMNS;
  const int left = at.column * STRIDE_1 - (int)s.padding[1] + first * DILATION_1;
  const Index begin = at.image * (Index)s.height, bands = ((Index)s.out[0] + DEPTH - 1) / DEPTH;
  Index image = begin / bands;
  int row = (int)(begin - image * bands) * DEPTH;
  T sums[COLUMNS][TAPS_0] = {{0}};
  for (int count = (int)min(s.height, s.all_rows - (long)begin); count > 0; --count) {
    const Plane x =
        PLANE(in, image, at.channel / OUTPUTS * INPUTS + k, channels / OUTPUTS * INPUTS);
    const Plane y = PLANE(out, image, at.channel, channels);
    const int top = row * STRIDE_0 - (int)s.padding[0];
    UNROLL for (int i = 0; i < DEPTH; ++i) {
      const T given = LOAD(1, AT(y, NEAREST(row + i, s.out[0]), at.column));
      const T slope = row + i < (int)s.out[0] ? given : 0;
      UNROLL for (int q = 0; q < COLUMNS; ++q) {
        EACH_TAP for (int p = 0; p < TAPS_0; ++p) {
          sums[q][p] = fma(padded(OPERAND(S, 0), x, top + (i * STRIDE_0 + p * DILATION_0),
                                  left + q * DILATION_1, s.in[0], s.in[1]),
                           slope, sums[q][p]);
        }
      }
    }
    row += DEPTH;
    if (row >= (int)s.out[0]) row = 0, ++image;
  }
  // The sums are [parts, inputs, taps down, taps across], and then a row of dy.
  const Plane line = plane_of(0, at.channel, channels, 1, (Index)s.out[1]);
  UNROLL for (int q = 0; q < COLUMNS; ++q) {
    EACH_TAP for (int p = 0; p < TAPS_0; ++p) {
      const ulong tap = (((ulong)at.image * INPUTS + k) * TAPS_0 + p) * TAPS_1 + first + q;
      OPERAND(T, 3)[tap * channels * s.out[1] + AT(line, 0, at.column)] = sums[q][p];
    }
  }
}

#endif

ENTRY(THREADS) slide(OPERANDS) {
  TAKE_TURN;
  const Index number = ((Index)BLOCK_Y * BLOCKS_X + BLOCK_X) * THREADS + THREAD;
  if (number < (Index)s.count) work(place_of(number, s), operand0, operand1, operand2, operand3, s);
}
