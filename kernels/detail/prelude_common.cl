// What follows prelude.cu or prelude.cl. It is both CUDA C++ and OpenCL C.
FERRY_FUNCTION float ferry_widen_bfloat16(ushort bits) { return as_float((uint)bits << 16); }

FERRY_FUNCTION ushort ferry_narrow_bfloat16(float value) {
  const uint bits = as_uint(value);
  return value != value ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

FERRY_FUNCTION bool ferry_widen_bool(uchar bits) { return bits != 0; }
FERRY_FUNCTION uchar ferry_narrow_bool(bool value) { return value; }

#ifdef FERRY_NVIDIA
#define FERRY_FENCE __asm__ volatile("membar.gl;" : : : "memory")

// Within a group of `lanes` neighbouring threads, each swaps values with the one `distance` away.
FERRY_FUNCTION uint ferry_from_lane(uint bits, int lanes, int distance) {
  uint lane;
  __asm__("mov.u32 %0, %%laneid;" : "=r"(lane));
  const uint members = 0xFFFFFFFFU >> (32 - lanes) << (lane & 31 & -lanes);
  __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, %2;"
                   : "+r"(bits)
                   : "r"(distance), "r"(members));
  return bits;
}

FERRY_FUNCTION ulong ferry_from_lane(ulong bits, int lanes, int distance) {
  return (ulong)ferry_from_lane((uint)(bits >> 32), lanes, distance) << 32 |
         ferry_from_lane((uint)bits, lanes, distance);
}

FERRY_FUNCTION float ferry_from_lane(float value, int lanes, int distance) {
  return as_float(ferry_from_lane(as_uint(value), lanes, distance));
}

FERRY_FUNCTION double ferry_from_lane(double value, int lanes, int distance) {
  return as_double(ferry_from_lane(as_ulong(value), lanes, distance));
}

// These serve a loop that several neighbouring threads share; see split_loop.h.
FERRY_FUNCTION float ferry_sum_lanes(float value, int lanes) {
#pragma unroll
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value += ferry_from_lane(value, lanes, distance);
  return value;
}

FERRY_FUNCTION double ferry_sum_lanes(double value, int lanes) {
#pragma unroll
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value += ferry_from_lane(value, lanes, distance);
  return value;
}
#endif
