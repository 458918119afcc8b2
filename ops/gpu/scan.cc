// Cumulative sums on CUDA and OpenCL. If the lines are too few to fill the device, a first kernel
// sums segments of them, so that each segment knows where it starts.
#include <algorithm>
#include <bit>

#include "ferry/ops/detail/lines.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/gpu/spelling.h"

namespace ferry::ops::gpu {
namespace {

using detail::Stored;
using detail::Type;
using std::int64_t;

constexpr char kScan[] =
#include "ops/gpu/scan.cl.inc"
    ;

Kernel scan_kernel(const Device& device, const Target& target, Stored stored, int64_t lanes,
                   int64_t each, int64_t threads, bool only_totals) {
  const std::string key = text("ferry::ops scan ", static_cast<int>(stored), " ", lanes, " ", each,
                               only_totals ? " totals" : "");
  return device.cached_kernel(key, [&] {
    // Unsigned sums wrap around, with the bits of signed ones.
    const Type type = is_floating(type_of(stored)) ? type_of(stored) : Type::kUInt;
    const std::string source =
        text(target.prelude(), "typedef ", name_of(type), " T;\ntypedef ", name_of(stored),
             " S;\n#define WIDEN(x) (T)", widened(stored, "x"), "\n#define NARROW(x) ",
             narrowed(stored, "x"), "\n#define IS_REAL ", int{is_floating(type)},
             "\n#define BITS(x) ", bits_of(type, "x"), "\n#define VALUE(x) ", from_bits(type, "x"),
             "\n#define LANES ", lanes, "\n#define TURN ", each, "\n#define THREADS ", threads,
             only_totals ? "\n#define ONLY_TOTALS\n" : "\n", kScan);
    return device.compile(source, target.options()).kernel("scan");
  });
}

void scan(const Stream& stream, const AnyTensor& x, const AnyTensor& out) {
  const Device device = stream.device();
  const Target target = Target::of(device);
  const Stored stored = detail::stored_of("cumulative_sum", x.dtype());
  const int64_t outer = x.shape()[0], length = x.shape()[1], inner = x.shape()[2];
  const int64_t threads = std::min<int64_t>(target.is_serial ? 16 : 128, target.most_threads);
  // Lanes along a line read memory in order, unless neighbouring lines already do.
  const auto lanes = static_cast<int64_t>(
      target.is_nvidia && inner < 8
          ? std::bit_ceil<std::uint64_t>(std::clamp<int64_t>(length / 2, 1, 32))
          : 1);
  const int64_t wanted =
      std::max(target.units * (target.is_serial ? 16 : 1024) / lanes / (outer * inner),
               blocks_for(length, target.longest_walk));
  // Longer turns let a few lines of middling length do without a second launch.
  const int64_t most = lanes == 32 && wanted > 1 && length <= 4096 ? 16 : 8;
  const auto each =
      static_cast<int64_t>(std::bit_ceil<std::uint64_t>(std::min(most, blocks_for(length, lanes))));
  const int64_t turn = each * lanes;
  const int64_t segment = wanted <= 1 || length <= 8 * turn
                              ? length
                              : std::max<int64_t>(2, blocks_for(length, wanted * turn)) * turn;
  const int64_t segments = blocks_for(length, segment), count = outer * segments * inner;
  const bool are_summed = segments > 16 * lanes;

  const Kernel last = scan_kernel(device, target, stored, lanes, each, threads, false);
  const LaunchConfig config{std::min<int64_t>(blocks_for(count, threads / lanes), 1 << 23),
                            threads};
  const auto run = [&](const Kernel& kernel, const std::array<Use, 3>& uses) {
    launch_fixed(stream, target, kernel, config, uses, [&](const FixedOperands& open) {
      return std::array<int64_t, 9>{length,         inner,          segment,
                                    segments,       count,          open.origin(0),
                                    open.origin(1), open.origin(2), are_summed};
    });
  };
  if (segments == 1) return run(last, {reads(x), writes(out), reads(x)});
  const Type type = type_of(stored);
  const AnyTensor totals(detail::dtype_for(stored_of(type)), {outer, segments, inner},
                         "sums of segments");
  run(scan_kernel(device, target, stored, lanes, each, threads, true),
      {reads(x), reads(x), writes(totals)});
  if (are_summed) scan(stream, totals, totals);
  run(last, {reads(x), writes(out), reads(totals)});
}

}  // namespace

bool try_scan(const Stream& stream, const AnyTensor& x, const AnyTensor& out) {
  if (x.dtype() == DType::kFloat64 && !has_doubles(stream.device())) return false;
  return runs_if_supported(stream, [&] {
    scan(stream, x, out);
    return true;
  });
}

}  // namespace ferry::ops::gpu
