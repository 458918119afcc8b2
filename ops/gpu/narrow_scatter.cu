// `scatter_add` of 16-bit floats in one kernel, with its sums in float32. It follows prelude.cl,
// and the host defines Place, WIDEN and NARROW.
//
// There are three phases: widen the output into sums, add the values to them, and round them back.
// A block draws a ticket that tells it its phase, and waits for the phases before. Those who hold
// the earlier tickets are already running, so this cannot hang however few blocks the card runs at
// once.

struct Arguments {
  ulong by_inner, by_length;  // For `quotient`.
  uint values, length, inner, extent;
  uint outputs;
  uint has_own_index;  // Each value has one, and not just each place along the axis.
};

constexpr uint kThreads = 512, kUnroll = 4, kNowhere = ~0U;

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

/// `scratch` is two counters, 128 bytes apart, and from byte 256 a sum for each output.
ENTRY(kThreads)
scatter(const ushort* values, const Place* places, ushort* out, float* scratch, Arguments a) {
  auto* const tickets = (unsigned long long*)scratch;
  auto* const finished = tickets + 16;
  float* const sums = scratch + 64;
  const uint blocks = BLOCKS_X / 3;
  __shared__ uint ticket;
  if (THREAD == 32) prepare(finished);
  if (THREAD == 0) prepare(tickets), ticket = count(tickets);
  BARRIER;
  const uint phase = ticket / blocks;
  if (THREAD == 0) {
    while ((*(volatile ulong*)finished & kCountBits) < phase * blocks) {
    }
    __threadfence();
  }
  BARRIER;

  // If the values are fewer than the outputs, only the outputs that they reach are touched.
  const bool by_values = phase == 1 || a.values < a.outputs;
  const uint end = by_values ? a.values : a.outputs;
  for (uint first = ticket % blocks * kThreads * kUnroll + THREAD; first < end;
       first += blocks * kThreads * kUnroll) {
    uint targets[kUnroll];
    float terms[kUnroll];
    UNROLL for (uint u = 0; u < kUnroll; ++u) {
      const uint i = min(first + u * kThreads, end - 1);
      const uint target = by_values ? target_of(places, a, i) : i;
      targets[u] = first + u * kThreads < end ? target : kNowhere;
      const uint at = target == kNowhere ? 0 : target;
      terms[u] = phase == 2 ? __ldcg(sums + at) : WIDEN(*(phase == 0 ? out + at : values + i));
    }
    UNROLL for (uint u = 0; u < kUnroll; ++u) {
      if (targets[u] == kNowhere) continue;
      if (phase == 0) sums[targets[u]] = terms[u];
      if (phase == 1) atomicAdd(sums + targets[u], terms[u]);
      if (phase == 2) out[targets[u]] = NARROW(terms[u]);
    }
  }
  BARRIER;
  if (THREAD == 0) __threadfence(), count(finished);
}
