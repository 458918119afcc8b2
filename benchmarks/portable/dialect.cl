// What differs between CUDA and OpenCL, so that each baseline is written once, in OpenCL's terms.
// The text before this defines HALF or DOUBLE for elements other than float, and HAS_PTX on
// NVIDIA's cards, whose OpenCL has no sub-groups but takes inline PTX.

#ifdef __CUDACC__

#define KERNEL extern "C" __global__ void
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define BARRIER() __syncthreads()
#define ASM asm
#define atomic_add atomicAdd

FUNCTION int along(uint3 ids, int axis) { return axis == 0 ? ids.x : axis == 1 ? ids.y : ids.z; }
#define get_local_id(axis) along(threadIdx, axis)
#define get_local_size(axis) along(blockDim, axis)
#define get_group_id(axis) along(blockIdx, axis)
#define get_num_groups(axis) along(gridDim, axis)
#define get_global_id(axis) (get_group_id(axis) * get_local_size(axis) + get_local_id(axis))
#define get_global_size(axis) (get_num_groups(axis) * get_local_size(axis))

#else

#define KERNEL __kernel void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define ASM __asm__
#ifdef DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#endif

#define UNROLL _Pragma("unroll")
#define IN(type) GLOBAL const type* __restrict__
#define OUT(type) GLOBAL type* __restrict__

// Memory holds an Element, and arithmetic is on a Real.
#ifdef DOUBLE
typedef double Real;
typedef double Element;
#define PACK 2
#elif defined(HALF)
typedef float Real;
typedef unsigned short Element;
#define PACK 8
#else
typedef float Real;
typedef float Element;
#define PACK 4
#endif

FUNCTION Real widen(Element element) {
  Real value;
#ifndef HALF
  value = element;
#elif defined(HAS_PTX)
  ASM("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(element));
#else
  value = vload_half(0, (const half*)&element);
#endif
  return value;
}

FUNCTION Element narrow(Real value) {
  Element element;
#ifndef HALF
  element = value;
#elif defined(HAS_PTX)
  ASM("cvt.rn.f16.f32 %0, %1;" : "=h"(element) : "f"(value));
#else
  vstore_half(value, 0, (half*)&element);
#endif
  return element;
}

// Sixteen bytes of elements, which one instruction loads or stores.
typedef struct {
  Real at[PACK];
} Pack;

typedef union {
  uint4 bits;
  Element at[PACK];
} StoredPack;

FUNCTION Pack load_pack(GLOBAL const Element* from, int i) {
  StoredPack stored;
  stored.bits = ((GLOBAL const uint4*)from)[i];
  Pack pack;
  UNROLL for (int k = 0; k < PACK; ++k) pack.at[k] = widen(stored.at[k]);
  return pack;
}

FUNCTION void store_pack(GLOBAL Element* to, int i, Pack pack) {
  StoredPack stored;
  UNROLL for (int k = 0; k < PACK; ++k) stored.at[k] = narrow(pack.at[k]);
  ((GLOBAL uint4*)to)[i] = stored.bits;
}

#ifdef HAS_PTX
#define DEVICE_FENCE() ASM volatile("membar.gl;" :: : "memory")

FUNCTION Real shuffle_down(Real value, int by) {
  union {
    Real value;
    int words[sizeof(Real) / 4];
  } both;
  both.value = value;
  UNROLL for (int k = 0; k < (int)sizeof(Real) / 4; ++k) {
    int word;
    ASM volatile("shfl.sync.down.b32 %0, %1, %2, 31, -1;" : "=r"(word) : "r"(both.words[k]),
                 "r"(by));
    both.words[k] = word;
  }
  return both.value;
}
#else
#define DEVICE_FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

// Sums over each run of `lanes` threads, a power of two up to 32. The first of them gets the sum.
// The whole block must call this, and `scratch` has an element for each thread.
FUNCTION Real sum_lanes(Real value, int lanes, LOCAL Real* scratch) {
  UNROLL for (int by = lanes / 2; by > 0; by /= 2) {
#ifdef HAS_PTX
    value += shuffle_down(value, by);
#else
    const int thread = get_local_id(0);
    scratch[thread] = value;
    BARRIER();
    if (thread % lanes < by) value += scratch[thread + by];
    BARRIER();
#endif
  }
  return value;
}
