// A histogram that each block keeps in shared memory and adds to the result at its end.
// The text before this defines BINS, and KEY_BITS as 8 or 32. The keys fill whole packs.

#define KEYS_IN_WORD (32 / KEY_BITS)

FUNCTION void count_word(LOCAL int* counts, int copies, unsigned word) {
  UNROLL for (int k = 0; k < KEYS_IN_WORD; ++k) {
    const unsigned key = (word >> (k * KEY_BITS)) & (~0U >> (32 - KEY_BITS));
    atomic_add(counts + key * copies, 1);
  }
}

FUNCTION void count_pack(LOCAL int* counts, int copies, uint4 pack) {
  count_word(counts, copies, pack.x);
  count_word(counts, copies, pack.y);
  count_word(counts, copies, pack.z);
  count_word(counts, copies, pack.w);
}

// The copies of a bin lie side by side. With 32, each thread of a warp has its own memory bank.
FUNCTION void count(IN(uint4) keys, GLOBAL int* bins, int packs, LOCAL int* counts, int copies) {
  const int thread = get_local_id(0);
  const int block = get_local_size(0);
  for (int i = thread; i < BINS * copies; i += block) counts[i] = 0;
  BARRIER();

  // Added in bytes, the thread's offset costs no instruction in each atomic.
  LOCAL int* const mine = (LOCAL int*)((LOCAL char*)counts + thread % copies * 4);
  const int step = get_global_size(0);
  int i = get_global_id(0);
  for (; i + 3 * step < packs; i += 4 * step) {
    uint4 loaded[4];
    UNROLL for (int p = 0; p < 4; ++p) loaded[p] = keys[i + p * step];
    UNROLL for (int p = 0; p < 4; ++p) count_pack(mine, copies, loaded[p]);
  }
  for (; i < packs; i += step) count_pack(mine, copies, keys[i]);
  BARRIER();

  for (int bin = thread; bin < BINS; bin += block) {
    int sum = 0;
    for (int c = 0; c < copies; ++c) sum += counts[bin * copies + (c + thread) % copies];
    atomic_add(bins + bin, sum);
  }
}

#define HISTOGRAM(COPIES)                                                  \
  KERNEL histogram_##COPIES(IN(uint4) keys, GLOBAL int* bins, int packs) { \
    SHARED int counts[BINS * COPIES];                                      \
    count(keys, bins, packs, counts, COPIES);                              \
  }

HISTOGRAM(1)
#if BINS <= 256
HISTOGRAM(8)
HISTOGRAM(32)
#endif
