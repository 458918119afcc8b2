// Our own kernel for matrix products, for the devices and the mixes of types that no library
// serves.
#include <algorithm>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/operands.h"
#include "ferry/ops/detail/sums_of_products.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/products.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/gpu/spelling.h"

namespace ferry::ops::gpu {
namespace {

using std::int64_t;

constexpr char kProduct[] =
#include "ops/gpu/product.cl.inc"
    ;

bool multiply_by_halves(const Stream& stream, const StridedGemm& op) {
  GemmOptions options = op.options;
  options.beta = 0;
  // Sum into a temporary. In c itself, the first half's sum would be rounded to c's type, and c
  // would be left changed if the second half failed.
  const AnyView sums = AnyTensor(detail::computed_for(op.c.dtype()), op.c.shape(), "gemm's sums");
  for (const Interval terms : {Interval(0, op.k / 2), Interval(op.k / 2, op.k)}) {
    const auto part = [&](const AnyView& x, bool is_along_rows) {
      std::vector<Interval> box = detail::all_of(x.shape());
      box[box.size() - 2 + is_along_rows] = terms;
      return x.block(box);
    };
    multiply_with_own_kernel(
        stream, {part(op.a, !options.transpose_a), part(op.b, options.transpose_b), sums, options,
                 op.batch, op.m, op.n, terms.end - terms.begin});
    options.beta = 1;
  }
  detail::add_sums(stream, sums, op.options.beta, op.c);
  return true;
}

}  // namespace

bool multiply_with_own_kernel(const Stream& stream, const StridedGemm& op) {
  const Device device = stream.device();
  if (op.c.dtype() == DType::kFloat64 && !has_doubles(device)) return false;
  const Target target = Target::of(device);
  if (op.k > target.longest_walk / 4) return multiply_by_halves(stream, op);
  const auto stored = [](const AnyView& x) { return detail::stored_of("gemm", x.dtype()); };
  const detail::Type type = type_of(stored(op.c));
  const GemmOptions& options = op.options;
  // With a side of 1, threads share nothing. A device with small thread blocks gains little from
  // shared memory, and Mesa's llvmpipe takes minutes to compile the barriers.
  const int64_t side = target.is_serial ? 2 : target.most_threads >= 256 ? 16 : 1;
  const auto tiles_of = [&](int64_t each) {
    return op.batch * blocks_for(op.m, side * each) * blocks_for(op.n, side * each);
  };
  // Larger tiles read less for each product, if there are enough of them to go round.
  const int64_t each = target.is_nvidia && type == detail::Type::kFloat &&
                               std::min(op.m, op.n) > 64 && tiles_of(8) >= target.units
                           ? 8
                           : 4;

  const std::string settings =
      text("#define SIDE ", side, "\n#define EACH ", each, "\n#define A_BY_ROWS ",
           int{!options.transpose_a}, "\n#define B_BY_ROWS ", int{!options.transpose_b}, "\n");
  const std::string key =
      text("ferry::ops product ", settings,
           std::string{key_of(op.a.dtype()), key_of(op.b.dtype()), key_of(op.c.dtype())});
  const Kernel kernel = device.cached_kernel(key, [&] {
    const std::string source =
        text(target.prelude(), settings, "typedef ", name_of(type), " T;\n#define VALUE(x) ",
             from_bits(type, "x"), "\n#define MULTIPLY_ADD ", target.is_cuda ? "fma" : "mad", "\n",
             types_of("A", stored(op.a)), types_of("B", stored(op.b)), types_of("C", stored(op.c)),
             kProduct);
    return device.compile(source, target.options()).kernel("product");
  });
  const std::array uses{reads(op.a), reads(op.b), options.beta == 0 ? writes(op.c) : updates(op.c)};
  const int64_t tiles = tiles_of(each);
  launch_fixed(stream, target, kernel, {std::min<int64_t>(tiles, 1 << 22), side * side}, uses,
               [&](const FixedOperands& open) {
                 std::array<int64_t, 15> values{op.m, op.n, options.alpha == 0 ? 0 : op.k, tiles};
                 const bool has_batch = op.c.shape().rank() == 3;
                 for (std::size_t k = 0; k < 3; ++k) {
                   values[4 + 3 * k] = open.origin(k);
                   values[5 + 3 * k] = open.strides(k)[has_batch];
                   values[6 + 3 * k] = has_batch ? open.strides(k)[0] : 0;
                 }
                 values[13] =
                     static_cast<int64_t>(detail::Number::of(options.alpha).bytes_as(type));
                 values[14] = static_cast<int64_t>(detail::Number::of(options.beta).bytes_as(type));
                 return values;
               });
  return true;
}

}  // namespace ferry::ops::gpu
