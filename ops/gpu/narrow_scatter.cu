// `scatter_add` of 16-bit floats, with its sums in float32. It follows prelude.cl, and the host
// defines Place, WIDEN and NARROW.
//
// There are three phases: widen the output into sums, add the values to them, and round them back.

struct Arguments {
  ulong by_inner, by_length;  // For `quotient`.
  uint values, length, inner, extent;
  uint outputs;
  uint has_own_index;  // Each value has one, and not just each place along the axis.
  uint phase;
};

constexpr uint kThreads = 512, kUnroll = 8, kNowhere = ~0U;

// The counters lie in memory that nobody has cleared. One that lacks this mark has not been used
// yet.
constexpr ulong kMark = 0x9E3779B97F400000UL, kCountBits = 0x3FFFFF;

DEVICE void prepare(unsigned long long* counter) {
  const ulong seen = atomicCAS(counter, 0, kMark);
  if (seen != 0 && (seen & ~kCountBits) != kMark) atomicCAS(counter, seen, kMark);
}

/// Returns how many came before. The last one leaves the counter without its mark.
DEVICE uint count(unsigned long long* counter) {
  const uint before = atomicAdd(counter, 1) & kCountBits;
  if (before + 1 == BLOCKS_X) *counter = 0;
  return before;
}

/// Where value `i` goes in the output.
DEVICE uint target_of(const Place* places, const Arguments& a, uint i) {
  const uint step = quotient(i, a.by_inner), outer = quotient(step, a.by_length);
  const ulong place = places[a.has_own_index ? i : step - outer * a.length];
  return place < a.extent ? (outer * a.extent + place) * a.inner + i - step * a.inner : kNowhere;
}

/// A block's part of one phase. `wait` is for the phases before, and comes after all loads that it
/// can.
template <uint kPhase, class Wait>
DEVICE void run_phase(uint block, const ushort* values, const Place* places, ushort* out,
                      float* sums, const Arguments& a, Wait wait) {
  // If the values are fewer than the outputs, only the outputs that they reach are touched.
  const bool by_values = kPhase == 1 || a.values < a.outputs;
  const uint first = block * kThreads * kUnroll + THREAD, end = by_values ? a.values : a.outputs;
  const auto element = [&](uint u) { return min(first + u * kThreads, end - 1); };
  uint targets[kUnroll];
  float terms[kUnroll];
  UNROLL for (uint u = 0; u < kUnroll; ++u) targets[u] = element(u);
  if (by_values) {
    UNROLL for (uint u = 0; u < kUnroll; ++u) targets[u] = target_of(places, a, element(u));
  }
  if (kPhase == 2) wait();
  UNROLL for (uint u = 0; u < kUnroll; ++u) {
    const uint at = min(targets[u], a.outputs - 1);
    terms[u] = kPhase == 2 ? __ldcg(sums + at) : WIDEN(kPhase == 0 ? out[at] : values[element(u)]);
  }
  if (kPhase == 1) wait();
  UNROLL for (uint u = 0; u < kUnroll; ++u) {
    if (targets[u] == kNowhere || first + u * kThreads >= end) continue;
    if (kPhase == 0) sums[targets[u]] = terms[u];
    if (kPhase == 1) atomicAdd(sums + targets[u], terms[u]);
    if (kPhase == 2) out[targets[u]] = NARROW(terms[u]);
  }
}

template <class... Rest>
DEVICE void run_any_phase(uint phase, const Rest&... rest) {
  if (phase == 0) run_phase<0>(rest...);
  if (phase == 1) run_phase<1>(rest...);
  if (phase == 2) run_phase<2>(rest...);
}

/// `scratch` is two counters, 128 bytes apart, and from byte 256 a sum for each output.
ENTRY(kThreads)
one_phase(const ushort* values, const Place* places, ushort* out, float* scratch, Arguments a) {
  run_any_phase(a.phase, BLOCK_X, values, places, out, scratch + 64, a, [] {});
}

DEVICE ulong acquire(const unsigned long long* counter) {
#if __CUDA_ARCH__ >= 700
  ulong value;
  asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(counter) : "memory");
#else
  const ulong value = *(const volatile ulong*)counter;
  __threadfence();
#endif
  return value;
}

/// A block draws a ticket that tells it its phase, and waits for the phases before. Those who hold
/// the earlier tickets are already running, so this cannot hang however few blocks the card runs at
/// once.
ENTRY(kThreads)
all_phases(const ushort* values, const Place* places, ushort* out, float* scratch, Arguments a) {
  auto* const tickets = (unsigned long long*)scratch;
  auto* const finished = tickets + 16;
  const uint blocks = BLOCKS_X / 3;
  __shared__ uint ticket;
  if (THREAD == 32) prepare(finished);
  if (THREAD == 0) prepare(tickets), ticket = count(tickets);
  BARRIER;
  const uint phase = ticket / blocks;
  run_any_phase(phase, ticket % blocks, values, places, out, scratch + 64, a, [&] {
    while (THREAD == 0 && (acquire(finished) & kCountBits) < phase * blocks) {
    }
    BARRIER;
    // Nobody waits for the last phase, which counts only so that the counter is cleared.
    if (THREAD == 0 && phase == 2) count(finished);
  });
  BARRIER;
  if (THREAD == 0 && phase < 2) __threadfence(), count(finished);
}

/// For one line of up to 32 indices, which needs no sums in memory. A block takes a stretch of the
/// first of the values' rows that go to one place, and adds the others to it.
ENTRY(kThreads) few_places(const ushort* values, const Place* places, ushort* out, Arguments a) {
  const uint stretches = (a.inner - 1) / (kThreads * kUnroll) + 1, own = BLOCK_Y,
             lane = THREAD % 32;
  const uint outer = BLOCK_X / stretches, first = BLOCK_X % stretches * kThreads * kUnroll + THREAD;
  const ulong place = places[own];
  uint rows =
      __ballot_sync(~0U, lane < a.length && (ulong)places[min(lane, a.length - 1)] == place);
  if (place >= a.extent || __ffs(rows) - 1 != own) return;
  out += (outer * a.extent + place) * a.inner;
  const auto column = [&](uint u) { return min(first + u * kThreads, a.inner - 1); };
  float sums[kUnroll];
  UNROLL for (uint u = 0; u < kUnroll; ++u) sums[u] = WIDEN(out[column(u)]);
  for (; rows != 0; rows &= rows - 1) {
    const ushort* const row = values + (outer * a.length + __ffs(rows) - 1) * a.inner;
    UNROLL for (uint u = 0; u < kUnroll; ++u) sums[u] += WIDEN(row[column(u)]);
  }
  UNROLL for (uint u = 0; u < kUnroll; ++u) {
    if (first + u * kThreads < a.inner) out[column(u)] = NARROW(sums[u]);
  }
}
