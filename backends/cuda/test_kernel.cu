// Built into a fatbin for the tests.
extern "C" __global__ void add(int* values, int amount) { values[threadIdx.x] += amount; }

namespace ns {
__global__ void mangled(int* value) { *value = 42; }
}  // namespace ns
