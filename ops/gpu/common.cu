// What all of the kernels start with, after T is defined.

#define DEVICE __device__ __forceinline__
typedef long long Long;

template <class Element>
struct alignas(16) Pack {
  Element at[4];
};

/// As TAKE_TURN in prelude.cl.
DEVICE void take_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

DEVICE bool is_aligned(const void* pointer) { return reinterpret_cast<Long>(pointer) % 16 == 0; }

DEVICE T ferry_max(T a, T b) { return a > b || a != a ? a : b; }
DEVICE T ferry_sigmoid(T x) { return 1 / (1 + exp(-x)); }
// (1 + tanh(u)) / 2 is sigmoid(2u). The first form cancels below zero, and some drivers' tanh never
// quite reaches -1.
DEVICE T ferry_gelu(T x) {
  const T share = ferry_sigmoid((T)1.5957691216057308 * x * (1 + (T)0.044715 * x * x));
  return share == 0 ? 0 : x * share;
}
