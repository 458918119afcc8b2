// What a portable kernel's source starts with on OpenCL. prelude.cu defines the same names.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif

#define FERRY_FUNCTION static inline __attribute__((overloadable, always_inline))
#define FERRY_ENTRY(threads) __kernel
#define FERRY_LOAD(pointer) (*(pointer))
#define FERRY_COPY __builtin_memcpy
#define FERRY_BIT_CAST(type, value) __builtin_astype(value, type)
#define FERRY_GLOBAL __global
#define FERRY_LOCAL __local
#define FERRY_SHARED __local
#define FERRY_BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define FERRY_THREAD(axis, number) (uint) get_local_id(number)
#define FERRY_THREADS(axis, number) (uint) get_local_size(number)
#define FERRY_BLOCK(axis, number) (uint) get_group_id(number)
#define FERRY_BLOCKS(axis, number) (uint) get_num_groups(number)

FERRY_FUNCTION float ferry_widen_float16(ushort bits) {
#ifdef FERRY_NVIDIA
  float value;
  __asm__("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  return vload_half(0, (const __private half*)&bits);
#endif
}

FERRY_FUNCTION ushort ferry_narrow_float16(float value) {
  ushort bits;
#ifdef FERRY_NVIDIA
  __asm__("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
  vstore_half_rte(value, 0, (__private half*)&bits);
#endif
  return bits;
}

// The atomic functions that the hardware has. Others are loops around ferry_exchange.
#define ferry_exchange(at, old, next) atom_cmpxchg(at, old, next)
#define FERRY_INTEGER_ATOMIC_add(type, at, value) atom_add(at, value)
#define FERRY_INTEGER_ATOMIC_min(type, at, value) atom_min(at, value)
#define FERRY_INTEGER_ATOMIC_max(type, at, value) atom_max(at, value)
#ifdef FERRY_NVIDIA
#define FERRY_ADD_float(space, at, value, old)            \
  __asm__ volatile("atom." space ".add.f32 %0, [%1], %2;" \
                   : "=f"(old)                            \
                   : "l"((ulong)at), "f"(value)           \
                   : "memory")
#define FERRY_ADD_double(space, at, value, old)           \
  __asm__ volatile("atom." space ".add.f64 %0, [%1], %2;" \
                   : "=d"(old)                            \
                   : "l"((ulong)at), "d"(value)           \
                   : "memory")
#endif
