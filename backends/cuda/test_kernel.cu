// Built into a fatbin for the tests.
extern "C" __global__ void add(int* values, int amount) { values[threadIdx.x] += amount; }
