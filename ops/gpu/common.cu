// What all of the kernels start with, after T is defined.

#ifdef __OPENCL_VERSION__

#define DEVICE
#define GLOBAL __global
typedef long Long;

#else

#define DEVICE __device__ __forceinline__
#define GLOBAL
typedef long long Long;

template <class Element>
struct alignas(16) Pack {
  Element at[4];
};

DEVICE bool is_aligned(const void* pointer) { return reinterpret_cast<Long>(pointer) % 16 == 0; }

#endif

DEVICE T ferry_max(T a, T b) { return a > b || a != a ? a : b; }
DEVICE T ferry_min(T a, T b) { return a < b || a != a ? a : b; }
DEVICE T ferry_sigmoid(T x) { return 1 / (1 + exp(-x)); }
DEVICE T ferry_gelu(T x) {
  return x * (T)0.5 * (1 + tanh((T)0.7978845608028654 * x * (1 + (T)0.044715 * x * x)));
}
