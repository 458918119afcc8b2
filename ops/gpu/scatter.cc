// Scatters as a portable kernel, which also takes them to the host for a backend that runs no code.
#include "ferry/kernels/kernels.h"
#include "ferry/ops/detail/lines.h"
#include "ferry/ops/detail/types.h"

namespace ferry::ops::gpu {
namespace {

// One flat range keeps a warp's threads on neighbours, whichever of the three axes is the long one.
FERRY_GENERIC_KERNEL(scatter_add, (T, I),
                     (In(T, 1, values), In(I, 1, indices), InOut(T, 1, sums),
                      Value(std::int64_t, length), Value(std::int64_t, inner),
                      Value(std::int64_t, extent)),
                     (i), {
                       const std::int64_t step = i / inner;
                       const std::int64_t outer = step / length;
                       const std::int64_t index = indices(
                           indices.extent(0) == values.extent(0) ? i : step - outer * length);
                       // Mesa 22 lets a negative index through two signed comparisons.
                       if (std::uint64_t(index) < std::uint64_t(extent))
                         atomic_add(sums((outer * extent + index) * inner + i - step * inner),
                                    values(i));
                     });

}  // namespace

void scatter(const Stream& stream, const AnyTensor& values, const AnyTensor& indices,
             const AnyTensor& out) {
  const auto flat = [](const AnyTensor& x) { return x.reshaped({x.size()}); };
  detail::Types<float, double, std::int32_t, std::int64_t>::dispatch(out.dtype(), [&]<class T>(T) {
    detail::Indices::dispatch(indices.dtype(), [&]<class I>(I) {
      parallel_for(stream, Shape{values.size()}, scatter_add, flat(values).as<T>(),
                   flat(indices).as<I>(), flat(out).as<T>(), values.shape()[1], values.shape()[2],
                   out.shape()[1]);
    });
  });
}

}  // namespace ferry::ops::gpu
