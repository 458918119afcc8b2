// BabelStream's five kernels, with 16-byte loads and stores.

#define MAX_BLOCK 512

// z = RESULT, which is in terms of a, x and y. A thread takes PACKS packs, and loads them all
// before it stores any. The compiler drops the loads of `ys` where RESULT has no y.
#define MAP(name, PACKS, RESULT)                                                             \
  KERNEL name##_##PACKS(IN(Element) xs, IN(Element) ys, OUT(Element) zs, Real a, int size) { \
    const int block = get_local_size(0);                                                     \
    const int first = get_group_id(0) * block * PACKS;                                       \
    if ((first + block * PACKS) * PACK <= size) {                                            \
      const int mine = first + get_local_id(0);                                              \
      Pack z[PACKS];                                                                         \
      UNROLL for (int p = 0; p < PACKS; ++p) {                                               \
        const Pack x_pack = load_pack(xs, mine + p * block);                                 \
        const Pack y_pack = load_pack(ys, mine + p * block);                                 \
        UNROLL for (int k = 0; k < PACK; ++k) {                                              \
          const Real x = x_pack.at[k], y = y_pack.at[k];                                     \
          z[p].at[k] = RESULT;                                                               \
        }                                                                                    \
      }                                                                                      \
      UNROLL for (int p = 0; p < PACKS; ++p) store_pack(zs, mine + p * block, z[p]);         \
    } else {                                                                                 \
      for (int i = first * PACK + get_local_id(0); i < size; i += block) {                   \
        const Real x = widen(xs[i]), y = widen(ys[i]);                                       \
        zs[i] = narrow(RESULT);                                                              \
      }                                                                                      \
    }                                                                                        \
  }

#define MAPS(name, RESULT) MAP(name, 1, RESULT) MAP(name, 2, RESULT) MAP(name, 4, RESULT)

MAPS(copy, x)
MAPS(scale, (a * x))
MAPS(add, x + y)
MAPS(triad, x + a * y)

// The first thread gets the sum.
FUNCTION Real sum_block(Real value, LOCAL Real* scratch, LOCAL Real* warps) {
  const int thread = get_local_id(0);
  value = sum_lanes(value, 32, scratch);
  if (thread % 32 == 0) warps[thread / 32] = value;
  BARRIER();
  return sum_lanes(thread < get_local_size(0) / 32 ? warps[thread] : 0, MAX_BLOCK / 32, scratch);
}

// One launch: the block that ends last adds up the sums of all, and sets `ended` back to zero.
KERNEL dot_product(IN(Element) xs, IN(Element) ys, OUT(Element) total, GLOBAL volatile Real* sums,
                   GLOBAL int* ended, int size) {
  SHARED Real scratch[MAX_BLOCK];
  SHARED Real warps[MAX_BLOCK / 32];
  SHARED int is_last;
  const int thread = get_local_id(0);
  const int blocks = get_num_groups(0);
  const int step = get_global_size(0);
  const int packs = size / PACK;

  Real sum = 0;
  int i = get_global_id(0);
  for (; i + 3 * step < packs; i += 4 * step) {
    Pack x[4], y[4];
    UNROLL for (int p = 0; p < 4; ++p) {
      x[p] = load_pack(xs, i + p * step);
      y[p] = load_pack(ys, i + p * step);
    }
    UNROLL for (int p = 0; p < 4; ++p) {
      UNROLL for (int k = 0; k < PACK; ++k) sum += x[p].at[k] * y[p].at[k];
    }
  }
  for (; i < packs; i += step) {
    const Pack x = load_pack(xs, i), y = load_pack(ys, i);
    UNROLL for (int k = 0; k < PACK; ++k) sum += x.at[k] * y.at[k];
  }
  const int rest = packs * PACK + get_global_id(0);
  if (rest < size) sum += widen(xs[rest]) * widen(ys[rest]);

  sum = sum_block(sum, scratch, warps);
  if (thread == 0) {
    sums[get_group_id(0)] = sum;
    DEVICE_FENCE();
    is_last = atomic_add(ended, 1) == blocks - 1;
  }
  BARRIER();
  if (!is_last) return;

  sum = 0;
  for (int block = thread; block < blocks; block += get_local_size(0)) sum += sums[block];
  sum = sum_block(sum, scratch, warps);
  if (thread == 0) {
    *total = narrow(sum);
    *ended = 0;
  }
}
