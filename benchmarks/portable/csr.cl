// The product of a matrix in compressed sparse rows and a vector.

#define MAX_BLOCK 256
#define PARAMETERS \
  IN(int) starts, IN(int) columns, IN(float) values, IN(float) x, OUT(float) y, int rows

// LANES threads share a row.
#define CSR(LANES)                                                                            \
  KERNEL csr_##LANES(PARAMETERS) {                                                            \
    SHARED float scratch[MAX_BLOCK];                                                          \
    const int row = (unsigned)get_global_id(0) / LANES;                                       \
    const int lane = (unsigned)get_local_id(0) % LANES;                                       \
    float sum = 0;                                                                            \
    if (row < rows) {                                                                         \
      const int end = starts[row + 1];                                                        \
      for (int k = starts[row] + lane; k < end; k += LANES) sum += values[k] * x[columns[k]]; \
    }                                                                                         \
    sum = sum_lanes(sum, LANES, scratch);                                                     \
    if (row < rows && lane == 0) y[row] = sum;                                                \
  }

CSR(1)
CSR(2)
CSR(4)
CSR(8)
CSR(16)
CSR(32)

#define BATCH 8

// A thread has a row. The block loads its rows' entries in order, however they divide into rows,
// and passes the products through shared memory.
KERNEL csr_staged(PARAMETERS) {
  SHARED float products[BATCH * MAX_BLOCK];
  const int block = get_local_size(0);
  const int thread = get_local_id(0);
  const int first_row = get_group_id(0) * block;
  const int row = first_row + thread;
  const int begin = starts[min(row, rows)];
  const int end = starts[min(row + 1, rows)];
  const int block_end = starts[min(first_row + block, rows)];

  float sum = 0;
  for (int at = starts[first_row]; at < block_end; at += BATCH * block) {
    UNROLL for (int b = 0; b < BATCH; ++b) {
      // Repeating the last entry avoids a branch, so that all the loads start together.
      const int k = min(at + b * block + thread, block_end - 1);
      products[b * block + thread] = values[k] * x[columns[k]];
    }
    BARRIER();
    const int stop = min(end, at + BATCH * block);
    for (int k = max(begin, at); k < stop; ++k) sum += products[k - at];
    BARRIER();
  }
  if (row < rows) y[row] = sum;
}
