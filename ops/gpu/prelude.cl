// What generated kernels start with, so that the rest can be the same for CUDA and OpenCL.

#ifdef __OPENCL_VERSION__

#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_DOUBLES
#endif
#define DEVICE static inline __attribute__((always_inline))
#define ENTRY(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define CROWDED_ENTRY ENTRY
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD ((uint)get_local_id(0))
#define BLOCK_X ((uint)get_group_id(0))
#define BLOCK_Y ((uint)get_group_id(1))
#define BLOCKS_X ((uint)get_num_groups(0))
#define ASM __asm__

#else

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define HAS_DOUBLES
#define DEVICE __device__ __forceinline__
#define ENTRY(threads) extern "C" __global__ void __launch_bounds__(threads)
// With few enough registers that 1,024 threads fit on a multiprocessor.
#define CROWDED_ENTRY(threads) extern "C" __global__ void __launch_bounds__(threads, 1024 / threads)
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define BARRIER __syncthreads()
#define THREAD threadIdx.x
#define BLOCK_X blockIdx.x
#define BLOCK_Y blockIdx.y
#define BLOCKS_X gridDim.x
#define ASM asm
#define mul_hi __umulhi
#define as_float __uint_as_float
#define as_uint __float_as_uint
#define as_double __longlong_as_double
#define as_ulong (ulong) __double_as_longlong

#endif

// A kernel that is compiled with `early_start_option` lets the next one start, and then waits for
// those before it.
#if defined(FERRY_EARLY_READS) && __CUDA_ARCH__ >= 900
#define LET_NEXT_KERNEL_START asm volatile("griddepcontrol.launch_dependents;")
#define AWAIT_EARLIER_KERNELS asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define LET_NEXT_KERNEL_START
#define AWAIT_EARLIER_KERNELS
#endif
#define TAKE_TURN        \
  LET_NEXT_KERNEL_START; \
  AWAIT_EARLIER_KERNELS

#define UNROLL _Pragma("unroll")
#define FLOAT_BITS(x) as_uint(x)
#define BITS_FLOAT(x) as_float(x)
#define FLOAT_NAN as_float(0x7FC00000U)
#define FLOAT_INFINITY as_float(0x7F800000U)

/// For n below 2^31. `magic` has a multiplier in its low half and a shift in its high half.
DEVICE uint quotient(uint n, ulong magic) {
  return (mul_hi(n, (uint)magic) + n) >> (uint)(magic >> 32);
}

DEVICE float widen_float16(ushort bits) {
#ifdef NVIDIA
  float value;
  ASM("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  return vload_half(0, (const __private half*)&bits);
#endif
}

DEVICE ushort narrow_float16(float value) {
  ushort bits;
#ifdef NVIDIA
  ASM("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
  vstore_half_rte(value, 0, (__private half*)&bits);
#endif
  return bits;
}

DEVICE float widen_bfloat16(ushort bits) { return as_float((uint)bits << 16); }

DEVICE ushort narrow_bfloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  ushort bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const uint bits = as_uint(value);
  return (ushort)((value != value ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
#endif
}

// Several elements at once, as one, two or four words. NVIDIA's compilers split a plain load of a
// vector, and the read-only path that they would keep whole is wrong for work in place.
DEVICE void load_1(const GLOBAL void* from, uint* w) { w[0] = *(const GLOBAL uint*)from; }
DEVICE void store_1(GLOBAL void* to, const uint* w) { *(GLOBAL uint*)to = w[0]; }

#ifdef NVIDIA

DEVICE void load_2(const GLOBAL void* from, uint* w) {
  ASM volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"((ulong)from));
}
DEVICE void load_4(const GLOBAL void* from, uint* w) {
  ASM volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]),
               "=r"(w[3]) : "l"((ulong)from));
}
DEVICE void store_2(GLOBAL void* to, const uint* w) {
  ASM volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"((ulong)to), "r"(w[0]),
               "r"(w[1]) : "memory");
}
DEVICE void store_4(GLOBAL void* to, const uint* w) {
  ASM volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"((ulong)to), "r"(w[0]), "r"(w[1]),
               "r"(w[2]), "r"(w[3]) : "memory");
}

/// The value of the thread in this warp whose number differs in the bits of `distance`.
DEVICE uint shuffle_uint(uint value, uint distance) {
  ASM volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xFFFFFFFF;" : "+r"(value) : "r"(distance));
  return value;
}
DEVICE ulong shuffle_ulong(ulong value, uint distance) {
  const uint low = shuffle_uint((uint)value, distance);
  return (ulong)shuffle_uint((uint)(value >> 32), distance) << 32 | low;
}

#else

DEVICE void load_2(const GLOBAL void* from, uint* w) { vstore2(*(const GLOBAL uint2*)from, 0, w); }
DEVICE void load_4(const GLOBAL void* from, uint* w) { vstore4(*(const GLOBAL uint4*)from, 0, w); }
DEVICE void store_2(GLOBAL void* to, const uint* w) { *(GLOBAL uint2*)to = (uint2)(w[0], w[1]); }
DEVICE void store_4(GLOBAL void* to, const uint* w) {
  *(GLOBAL uint4*)to = (uint4)(w[0], w[1], w[2], w[3]);
}

#endif

/// The value of any thread of the block. Every thread must call it.
DEVICE ulong exchange(LOCAL ulong* board, ulong value, uint thread) {
  BARRIER;
  board[THREAD] = value;
  BARRIER;
  return board[thread];
}

// NaN beats every number, and of equals the first position wins.
#define MAXIMUM(x, y) ((x) > (y) || (x) != (x) ? (x) : (y))
#define MINIMUM(x, y) ((x) < (y) || (x) != (x) ? (x) : (y))
#define BEATS(further, x, x_at, y, y_at) \
  ((x) == (y) || ((x) != (x) && (y) != (y)) ? (x_at) < (y_at) : (x)further(y) || (x) != (x))

// The same for a fold, which may give either of two zeros.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define EXTREME(name, instruction, OTHERWISE)                   \
  DEVICE float name(float x, float y) {                         \
    asm(instruction ".NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y)); \
    return x;                                                   \
  }
#else
#define EXTREME(name, instruction, OTHERWISE) \
  DEVICE float name(float x, float y) { return OTHERWISE(x, y); }
#endif
EXTREME(larger, "max", MAXIMUM)
EXTREME(smaller, "min", MINIMUM)

// Kahan's sum: `lost` is what the last addition rounded away, and goes into the next.
#define ADD_CAREFULLY(T, sum, lost, x)                 \
  {                                                    \
    const T term = x + lost, total = sum + term;       \
    lost = isfinite(total) ? term - (total - sum) : 0; \
    sum = total;                                       \
  }

// Some OpenCL drivers' tanh and erf never quite reach 1, which `1 + tanh(x)` would show. For the
// same reason GELU's (1 + tanh(u)) / 2 is computed as sigmoid(2u).
#define FUNCTIONS(T, constant)                                                                \
  DEVICE T tanh_##T(T x) { return SATURATED(T, tanh, x, sizeof(T) == 4 ? 10 : 20); }          \
  DEVICE T erf_##T(T x) { return SATURATED(T, erf, x, sizeof(T) == 4 ? 4 : 6); }              \
  DEVICE T sigmoid_##T(T x) { return 1 / (1 + exp(-x)); }                                     \
  DEVICE T gelu_##T(T x) {                                                                    \
    const T share =                                                                           \
        sigmoid_##T(constant(1.5957691216057308) * x * fma(constant(0.044715) * x, x, (T)1)); \
    return share == 0 ? 0 : x * share;                                                        \
  }
#ifdef NVIDIA
#define SATURATED(T, function, x, limit) function(x)
#else
#define SATURATED(T, function, x, limit) (fabs(x) > (limit) ? copysign((T)1, x) : function(x))
#endif
#define AS_FLOAT(digits) digits##F
#define AS_DOUBLE(digits) digits

FUNCTIONS(float, AS_FLOAT)

#ifdef HAS_DOUBLES
FUNCTIONS(double, AS_DOUBLE)

/// If `x` is not a float, this is the neighbour whose last bit is set.
DEVICE float to_odd(double x) {
  const float near = (float)x;
  if (near == x || x != x) return near;
  return as_float((as_uint(near) - (fabs(near) > fabs(x) ? 1U : 0U)) | 1U);
}
#endif

DEVICE ulong pow_ulong(ulong base, ulong exponent) {
  ulong result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) result *= exponent % 2 != 0 ? base : 1;
  return result;
}
DEVICE long pow_long(long base, long exponent) {
  return exponent < 0 && base != 1 && base != -1 ? 0 : (long)pow_ulong(base, exponent);
}
