// Scatters of 16-bit floats on CUDA. As jobs around the portable kernel they would take four
// launches.
#include <algorithm>

#include "ferry/ops/detail/lines.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/gpu/spelling.h"

namespace ferry::ops::gpu {
namespace {

constexpr char kScatter[] =
#include "ops/gpu/narrow_scatter.cu.inc"
    ;

// These are as narrow_scatter.cu has them.
constexpr std::int64_t kScatterThreads = 512, kInABlock = 8 * kScatterThreads, kBeforeSums = 64;
struct ScatterArguments {
  std::uint64_t by_inner, by_length;
  std::uint32_t values, length, inner, extent, outputs, has_own_index, phase;
};

Kernel kernel_for(const Device& device, const Target& target, DType values, DType indices,
                  const char* name) {
  const std::string key = std::string("ferry::ops ") + name + key_of(values) + key_of(indices);
  return device.cached_kernel(key, [&] {
    const detail::Stored stored = detail::stored_of("scatter_add", values);
    return device
        .compile(text(target.prelude(), "typedef ", indices.size == 4 ? "int" : "long",
                      " Place;\n#define WIDEN(x) ", widened(stored, "x"), "\n#define NARROW(x) ",
                      narrowed(stored, "x"), "\n", kScatter))
        .kernel(name);
  });
}

void scatter_narrow(const Stream& stream, const AnyTensor& values, const AnyTensor& indices,
                    const AnyTensor& out) {
  const Device device = stream.device();
  const Target target = Target::of(device);
  const auto narrow = [](auto... counts) {
    return ScatterArguments{0, 0, static_cast<std::uint32_t>(counts)...};
  };
  ScatterArguments a = narrow(values.size(), values.shape()[1], values.shape()[2], out.shape()[1],
                              out.size(), indices.size() == values.size());
  a.by_inner = magic_for(a.inner);
  a.by_length = magic_for(a.length);
  const auto kernel = [&](const char* name) {
    return kernel_for(device, target, values.dtype(), indices.dtype(), name);
  };
  if (!a.has_own_index && a.length <= 32 && a.inner >= 256) {
    return launch_fixed(
        stream, target, kernel("few_places"),
        {{values.shape()[0] * blocks_for(a.inner, kInABlock), a.length}, kScatterThreads},
        std::array{reads(values), reads(indices), updates(out)},
        [&](const FixedOperands&) { return a; });
  }

  const std::int64_t blocks = blocks_for(a.values, kInABlock);
  // The single kernel orders its phases with atomic counters. With more blocks than this, those
  // would take longer than two more launches.
  const bool is_small = blocks <= 256;
  const Kernel chosen = kernel(is_small ? "all_phases" : "one_phase");
  const AnyTensor scratch(DType::kFloat32, {kBeforeSums + out.size()}, "scattered sums");
  const Where where(stream);
  const std::array uses{reads(values), reads(indices), updates(out), writes(scratch)};
  FixedOperands open(where, target, uses);
  if (is_small) return open.launch(chosen, {3 * blocks, kScatterThreads}, a);
  for (; a.phase < 3; ++a.phase)
    open.launch(chosen,
                {a.phase == 1 ? blocks : std::min(blocks, blocks_for(a.outputs, kInABlock)),
                 kScatterThreads},
                a);
}

}  // namespace

bool try_scatter_narrow(const Stream& stream, const AnyTensor& values, const AnyTensor& indices,
                        const AnyTensor& out) {
  if (std::max(values.size(), out.size()) > INT32_MAX) return false;
  return runs_if_supported(stream, [&] {
    return detail::finds_room([&] { scatter_narrow(stream, values, indices, out); });
  });
}

}  // namespace ferry::ops::gpu
