// Ferry's side of the portable rows: the obvious body for one element, with no tuning.
#pragma once

#include "ferry/kernels/kernels.h"

namespace compare::user {

FERRY_KERNEL(copy, (In(float, 1, x), Out(float, 1, z)), (i), { z(i) = x(i); });

FERRY_KERNEL(scale, (Value(float, a), In(float, 1, x), Out(float, 1, z)), (i),
             { z(i) = a * x(i); });

FERRY_KERNEL(add, (In(float, 1, x), In(float, 1, y), Out(float, 1, z)), (i),
             { z(i) = x(i) + y(i); });

FERRY_GENERIC_KERNEL(triad, (T), (Value(T, a), In(T, 1, x), In(T, 1, y), Out(T, 1, z)), (i),
                     { z(i) = x(i) + a * y(i); });

FERRY_GENERIC_KERNEL(dot, (T), (In(T, 1, x), In(T, 1, y), Sum(T, total)), (i),
                     { total += x(i) * y(i); });

FERRY_KERNEL(stencil5,
             (In(float, 2, u), Out(float, 2, v), Value(float, centre), Value(float, face)), (i, j),
             {
               v(i, j) = centre * u(i + 1, j + 1) +
                         face * (u(i, j + 1) + u(i + 1, j) + u(i + 1, j + 2) + u(i + 2, j + 1));
             });

FERRY_KERNEL(stencil27,
             (In(float, 3, u), Out(float, 3, v), Value(float, centre), Value(float, face),
              Value(float, edge), Value(float, corner)),
             (i, j, k), {
               const float faces = u(i, j + 1, k + 1) + u(i + 1, j, k + 1) + u(i + 1, j + 1, k) +
                                   u(i + 1, j + 1, k + 2) + u(i + 1, j + 2, k + 1) +
                                   u(i + 2, j + 1, k + 1);
               const float edges = u(i, j, k + 1) + u(i, j + 1, k) + u(i, j + 1, k + 2) +
                                   u(i, j + 2, k + 1) + u(i + 1, j, k) + u(i + 1, j, k + 2) +
                                   u(i + 1, j + 2, k) + u(i + 1, j + 2, k + 2) +
                                   u(i + 2, j, k + 1) + u(i + 2, j + 1, k) +
                                   u(i + 2, j + 1, k + 2) + u(i + 2, j + 2, k + 1);
               const float corners = u(i, j, k) + u(i, j, k + 2) + u(i, j + 2, k) +
                                     u(i, j + 2, k + 2) + u(i + 2, j, k) + u(i + 2, j, k + 2) +
                                     u(i + 2, j + 2, k) + u(i + 2, j + 2, k + 2);
               v(i, j, k) =
                   centre * u(i + 1, j + 1, k + 1) + face * faces + edge * edges + corner * corners;
             });

// The same stencil, as many would write it.
FERRY_KERNEL(stencil27_loops,
             (In(float, 3, u), Out(float, 3, v), Value(float, centre), Value(float, face),
              Value(float, edge), Value(float, corner)),
             (i, j, k), {
               const float weights[4] = {centre, face, edge, corner};
               float sum = 0;
               for (int a = 0; a < 3; ++a) {
                 for (int b = 0; b < 3; ++b) {
                   for (int c = 0; c < 3; ++c)
                     sum += weights[(a != 1) + (b != 1) + (c != 1)] * u(i + a, j + b, k + c);
                 }
               }
               v(i, j, k) = sum;
             });

FERRY_KERNEL(csr,
             (In(int, 1, starts), In(int, 1, columns), In(float, 1, values), In(float, 1, x),
              Out(float, 1, y)),
             (i), {
               float sum = 0;
               for (int k = starts(i); k < starts(i + 1); ++k) sum += values(k) * x(columns(k));
               y(i) = sum;
             });

FERRY_GENERIC_KERNEL(histogram, (Key), (In(Key, 1, keys), InOut(int, 1, bins)), (i),
                     { atomic_add(bins(keys(i)), 1); });

}  // namespace compare::user
