#include "ferry/ops/gpu/fused_attention.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/gpu/spelling.h"

namespace ferry::ops::gpu {
namespace {

using std::int64_t;

constexpr char kFusedAttentionKernels[] =
#include "ops/gpu/tiles.cu.inc"
// The next file uses what the one above defines.
#include "ops/gpu/fused_attention.cu.inc"
    ;

constexpr int64_t kChunkBytes = 16;
/// The kernel counts in `int`, and adds two such counts.
constexpr int64_t kMostCounted = 1 << 29;
/// What a card's cache can be trusted to keep while blocks read it again and again.
constexpr int64_t kCacheBytes = 16 << 20;

/// As fused_attention.cu has it.
struct FusedAttentionArguments {
  std::array<std::array<int64_t, 4>, 4> strides;
  int problems, key_heads, group, rows, keys, depth, width;
  int seen_by_first;
  int bands, splits, together;
  int is_packed;
  float scale;
};

float scale_for_powers_of_two(const AttentionWork& work) {
  return static_cast<float>(work.scale * std::numbers::log2e);
}

FusedAttentionArguments arguments_for(const AttentionWork& work, const AttentionPlan& plan) {
  const detail::AttentionSizes n(work);
  const int64_t bytes = n.keys * (n.depth + n.width) * static_cast<int64_t>(plan.dtype.size);
  const auto narrow = [](auto... counts) {
    return FusedAttentionArguments{{}, static_cast<int>(counts)...};
  };
  FusedAttentionArguments a = narrow(n.problems, n.key_heads, n.group, n.rows, n.keys, n.depth,
                                     n.width, n.seen_by_first, plan.bands, plan.splits,
                                     std::clamp<int64_t>(kCacheBytes / bytes, 1, n.problems), true);
  a.scale = scale_for_powers_of_two(work);
  return a;
}

/// Notes where open operand `k` lies, which is tensor `which` of q, k, v and the output.
void locate(FusedAttentionArguments& a, std::size_t which, const FixedOperands& open, std::size_t k,
            int64_t element_bytes) {
  const auto& strides = a.strides[which] = open.strides(k);
  const int64_t all = strides[0] | strides[1] | strides[2] | a.depth | a.width;
  a.is_packed &=
      strides[3] == 1 && all * element_bytes % kChunkBytes == 0 && open.is_aligned(k, kChunkBytes);
}

}  // namespace

std::optional<AttentionPlan> AttentionPlan::of(const AttentionWork& work,
                                               const cuda::DeviceInfo& card) {
  const detail::AttentionSizes n(work);
  const DType dtype = work.out.dtype();
  const float scale = scale_for_powers_of_two(work);
  // The kernel finds the largest score before it scales them.
  if (card.capability_major < 8 || dtype == DType::kFloat64 || work.q.dtype() != dtype ||
      work.k.dtype() != dtype || work.v.dtype() != dtype || n.depth == 0 ||
      std::max(n.depth, n.width) > 128 || std::max(n.problems * n.rows, n.keys) > kMostCounted ||
      !std::isnormal(scale) || scale < 0)
    return std::nullopt;

  const bool is_float = dtype == DType::kFloat32;
  const int depth = std::max(n.depth, n.width) > 64 ? 128 : 64;
  AttentionPlan plan{dtype, card.capability_major == 9 && !is_float,
                     depth, is_float ? 32 : 64,
                     128,   depth == 64 ? 3 : 2};
  // Twice the rows in a block halve what is read for each, if enough blocks are left.
  if (!is_float && n.rows > 64 &&
      n.problems * blocks_for(n.rows, 128) >= 2 * card.multiprocessors) {
    plan.threads = 256;
    plan.blocks_on_a_unit = depth == 64 && plan.uses_groups ? 2 : 1;
    if (depth == 128 && plan.uses_groups) plan.keys = 128;
  }
  plan.bands = blocks_for(n.rows, plan.threads / 2);
  // Joining splits costs a second kernel, which takes as long as several tiles of 16 bits.
  const int64_t tiles = blocks_for(n.keys, plan.keys);
  const int64_t spare = card.multiprocessors * plan.blocks_on_a_unit / (n.problems * plan.bands);
  plan.splits = tiles <= (is_float ? 3 : 8) ? 1 : std::clamp<int64_t>(spare, 1, tiles / 2);
  return plan;
}

std::string AttentionPlan::settings() const {
  const bool is_float = dtype == DType::kFloat32;
  return text("typedef ", is_float ? "float" : "ushort", " Element;\n#define KIND \"",
              is_float                   ? "f32"
              : dtype == DType::kFloat16 ? "f16"
                                         : "bf16",
              "\"\n#define IS_FLOAT ", int{is_float}, "\n#define USES_GROUPS ", int{uses_groups},
              "\n#define DEPTH ", depth, "\n#define KEYS ", keys, "\n#define THREADS ", threads,
              "\n#define BLOCKS_ON_A_UNIT ", blocks_on_a_unit, "\n");
}

std::string AttentionPlan::source() const {
  return Target{.is_cuda = true, .is_nvidia = true}.prelude() + settings() + kFusedAttentionKernels;
}

std::vector<std::string> AttentionPlan::options() const {
  if (uses_groups) return {"-arch=sm_90a"};
  return {};
}

void attend(const Stream& stream, const AttentionWork& work, const AttentionPlan& plan) {
  const Device device = stream.device();
  const Target target = Target::of(device);
  const auto kernel = [&](const char* name) {
    return device.cached_kernel(text("ferry::ops ", name, plan.settings()), [&] {
      return device.compile(plan.source(), plan.options()).kernel(name);
    });
  };
  FusedAttentionArguments a = arguments_for(work, plan);
  const auto element_bytes = static_cast<int64_t>(plan.dtype.size);
  const int64_t all_rows = int64_t{a.problems} * a.rows;
  const bool is_split = plan.splits > 1;
  const AnyView results = is_split
                              ? AnyTensor(DType::kFloat32, {all_rows, plan.splits, plan.depth + 2},
                                          "attention's partial results")
                              : work.out;
  launch_fixed(stream, target, kernel("attend"),
               {a.problems * plan.bands * plan.splits, plan.threads,
                4 * plan.keys * plan.depth * plan.dtype.size},
               std::array{reads(work.q), reads(work.k), reads(work.v), writes(results)},
               [&](const FixedOperands& open) {
                 for (std::size_t k = 0; k < (is_split ? 3 : 4); ++k)
                   locate(a, k, open, k, element_bytes);
                 return a;
               });
  if (!is_split) return;
  launch_fixed(stream, target, kernel("join"), {all_rows, 256},
               std::array{reads(results), writes(work.out)}, [&](const FixedOperands& open) {
                 locate(a, 3, open, 1, element_bytes);
                 return a;
               });
}

bool try_attend(const Stream& stream, const AttentionWork& work) {
  const Device device = stream.device();
  if (device.hardware().backend != "cuda" || detail::is_given(work.first_seen)) return false;
  const std::optional plan = AttentionPlan::of(work, cuda::Context(device).info());
  if (!plan || work.size_bytes() > detail::room_on(device)) return false;
  return runs_if_supported(
      stream, [&] { return detail::finds_room([&] { attend(stream, work, *plan); }); });
}

}  // namespace ferry::ops::gpu
