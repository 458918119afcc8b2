// Compiled at run time with K centres and D coordinates. OpenCL has no portable atomic for doubles,
// so each work item sums its own rows, and a second kernel adds those sums up.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define COUNTS ((long)K * D)
#define INERTIA (COUNTS + K)
#define CHANGED (INERTIA + 1)
#define TOTALS (CHANGED + 1)

__kernel void clear(__global double* totals) { totals[get_global_id(0)] = 0; }

__kernel void assign(__global const float* points, __global const float* centres,
                     __global int* labels, __global double* partials, long n) {
  __global double* mine = partials + get_global_id(0) * TOTALS;
  for (long i = 0; i < TOTALS; ++i) mine[i] = 0;
  for (long row = get_global_id(0); row < n; row += get_global_size(0)) {
    __global const float* point = points + row * D;
    float best = 0;
    long label = 0;
    for (long c = 0; c < K; ++c) {
      float distance = 0;
      for (long i = 0; i < D; ++i) {
        const float gap = point[i] - centres[c * D + i];
        distance += gap * gap;
      }
      if (c == 0 || distance < best) best = distance, label = c;
    }
    for (long i = 0; i < D; ++i) mine[label * D + i] += point[i];
    mine[COUNTS + label] += 1;
    mine[INERTIA] += best;
    mine[CHANGED] += labels[row] != label;
    labels[row] = label;
  }
}

__kernel void gather(__global const double* partials, __global double* totals, long items) {
  double sum = 0;
  for (long i = 0; i < items; ++i) sum += partials[i * TOTALS + get_global_id(0)];
  totals[get_global_id(0)] += sum;
}
