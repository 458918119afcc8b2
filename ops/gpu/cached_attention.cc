// `cached_attention` on CUDA, for the few tokens of a decoding step.
#include <algorithm>
#include <bit>
#include <numbers>

#include "ferry/backends/cuda/detail/early_start.h"
#include "ferry/ops/detail/attention_work.h"
#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/gpu/spelling.h"

namespace ferry::ops::gpu {
namespace {

using detail::CachedAttentionWork;
using std::int64_t;

constexpr char kCachedAttentionKernels[] =
#include "ops/gpu/cached_attention.cu.inc"
    ;

constexpr int64_t kAttentionThreads = 512, kMostTokens = 8;
/// Splitting the keys costs a second kernel, which takes as long as a block does for this many.
constexpr int64_t kKeysWorthASplit = 1024;

/// As cached_attention.cu has it.
struct CachedAttentionArguments {
  std::array<std::array<int64_t, 2>, 6> strides;  // Of q, k, v, the caches and the output.
  int64_t last_place;
  int group, splits;
  float scale;
};

bool suits(const CachedAttentionWork& work) {
  const Shape& shape = work.q.shape();
  const auto has_rows = [](const AnyView& x) { return x.block({{0, 1}, {0, 1}}).is_dense(); };
  return shape[0] <= kMostTokens && shape[1] <= INT32_MAX && shape[2] <= 128 && shape[2] % 4 == 0 &&
         work.q.dtype() != DType::kFloat64 && work.k.dtype() == work.q.dtype() &&
         work.v.dtype() == work.q.dtype() && work.keys.dtype() == work.values.dtype() &&
         work.frequencies.is_dense() &&
         std::ranges::all_of(std::array{work.q, work.k, work.v, work.keys, work.values, work.out},
                             has_rows);
}

bool attend(const Stream& stream, const CachedAttentionWork& work) {
  const Device device = stream.device();
  const Target target = Target::of(device);
  const int64_t tokens = work.q.shape()[0], heads = work.q.shape()[1], depth = work.q.shape()[2],
                capacity = work.keys.shape()[0];
  const int64_t splits =
      capacity <= kKeysWorthASplit
          ? 1
          : std::clamp<int64_t>(2 * target.units / (heads * tokens), 1, capacity / 256);
  const auto types = [](const char* name, const AnyView& x) {
    return types_of(name, detail::stored_of("cached_attention", x.dtype()));
  };
  const std::string settings = text(
      types("Q", work.q), types("K", work.keys), types("OUT", work.out), "typedef ",
      work.position.dtype().size == 4 ? "int" : "long", " Position;\n#define DEPTH ", depth,
      "\n#define LANES ", std::bit_ceil<std::uint64_t>(depth / 4), "\n#define TOKENS ",
      tokens == 1 ? 1 : kMostTokens, "\n#define THREADS ", kAttentionThreads, "\n#define TURNS ",
      int{detail::is_given(work.frequencies)}, "\n#define IS_SPLIT ", int{splits > 1}, "\n");
  const auto kernel = [&](const char* name) {
    return device.cached_kernel(text("ferry::ops cached ", name, settings), [&] {
      return device
          .compile(target.prelude() + settings + kCachedAttentionKernels,
                   {cuda::detail::early_start_option()})
          .kernel(name);
    });
  };
  const Kernel first = kernel("attend"), second = kernel("join");

  const AnyView parts = splits == 1 ? AnyView()
                                    : AnyTensor(DType::kFloat32, {tokens, heads, splits, depth + 2},
                                                "attention's partial results");
  const std::array uses{reads(work.q),        reads(work.k),           reads(work.v),
                        updates(work.keys),   updates(work.values),    writes(work.out),
                        reads(work.position), reads(work.frequencies), writes(parts)};
  const Where where(stream);
  ferry::detail::OpenOperands open(where, uses);
  CachedAttentionArguments a{{},
                             capacity - tokens,
                             static_cast<int>(heads / work.k.shape()[1]),
                             static_cast<int>(splits),
                             static_cast<float>(work.scale * std::numbers::log2e)};
  for (std::size_t k = 0; k < a.strides.size(); ++k) {
    std::array<int64_t, 3> strides{};
    open.strides(k, strides);
    for (const int axis : {0, 1})
      a.strides[k][axis] = uses[k].handle->shape()[axis] == 1 ? 0 : strides[axis];
  }
  // The caches are read four elements at a time.
  for (const std::size_t k : {3, 4}) {
    if ((a.strides[k][0] | a.strides[k][1]) % 4 != 0 ||
        reinterpret_cast<std::uintptr_t>(open[k].data) % (4 * work.keys.dtype().size) != 0)
      return false;
  }
  const auto at = [&](std::size_t k) { return argument_for(open[k]); };
  const KernelArgument numbers{&a, sizeof a};
  open.launch(
      first, {{heads, tokens, splits}, kAttentionThreads},
      std::array{at(0), at(1), at(2), at(3), at(4), at(6), at(7), at(splits > 1 ? 8 : 5), numbers});
  if (splits > 1) open.launch(second, {{heads, tokens}, depth}, std::array{at(8), at(5), numbers});
  open.finish();
  return true;
}

}  // namespace

bool try_attend(const Stream& stream, const CachedAttentionWork& work) {
  if (stream.device().hardware().backend != "cuda" || !suits(work)) return false;
  return runs_if_supported(
      stream, [&] { return detail::runs_with_room([&] { return attend(stream, work); }); });
}

}  // namespace ferry::ops::gpu
