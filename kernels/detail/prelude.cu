// What a portable kernel's source starts with on CUDA. prelude.cl defines the same names.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define ulong2 ulonglong2

#define FERRY_FUNCTION __device__ __forceinline__
#define FERRY_ENTRY(threads) extern "C" __global__ __launch_bounds__(threads)
// A plain load of a vector would be split into its elements.
#define FERRY_LOAD(pointer) __ldg(pointer)
#define FERRY_COPY memcpy
#define FERRY_BIT_CAST(type, value) ferry_bit_cast<type>(value)
#define FERRY_GLOBAL
#define FERRY_LOCAL
#define FERRY_SHARED __shared__
#define FERRY_BARRIER __syncthreads()
#define FERRY_THREAD(axis, number) threadIdx.axis
#define FERRY_THREADS(axis, number) blockDim.axis
#define FERRY_BLOCK(axis, number) blockIdx.axis
#define FERRY_BLOCKS(axis, number) gridDim.axis
#define __asm__ asm

template <class To, class From>
FERRY_FUNCTION To ferry_bit_cast(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

FERRY_FUNCTION float as_float(uint bits) { return __uint_as_float(bits); }
FERRY_FUNCTION uint as_uint(float value) { return __float_as_uint(value); }
FERRY_FUNCTION double as_double(ulong bits) { return __longlong_as_double(bits); }
FERRY_FUNCTION ulong as_ulong(double value) { return __double_as_longlong(value); }

FERRY_FUNCTION float ferry_widen_float16(ushort bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

FERRY_FUNCTION ushort ferry_narrow_float16(float value) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// The atomic functions that the hardware has. Others are loops around ferry_exchange.
FERRY_FUNCTION uint ferry_exchange(uint* at, uint old, uint next) {
  return atomicCAS(at, old, next);
}
FERRY_FUNCTION ulong ferry_exchange(ulong* at, ulong old, ulong next) {
  return atomicCAS((unsigned long long*)at, old, next);
}
#define FERRY_INTEGER_ATOMIC_add(type, at, value) atomicAdd((FERRY_UNSIGNED_##type*)at, value)
#define FERRY_INTEGER_ATOMIC_min(type, at, value) atomicMin((FERRY_NATIVE_##type*)at, value)
#define FERRY_INTEGER_ATOMIC_max(type, at, value) atomicMax((FERRY_NATIVE_##type*)at, value)
#define FERRY_NATIVE_int int
#define FERRY_NATIVE_uint uint
#define FERRY_NATIVE_long long long
#define FERRY_NATIVE_ulong unsigned long long
#define FERRY_UNSIGNED_int uint
#define FERRY_UNSIGNED_uint uint
#define FERRY_UNSIGNED_long unsigned long long
#define FERRY_UNSIGNED_ulong unsigned long long
#define FERRY_ADD_float(space, at, value, old) old = atomicAdd(at, value)
#define FERRY_ADD_double(space, at, value, old) old = atomicAdd(at, value)
