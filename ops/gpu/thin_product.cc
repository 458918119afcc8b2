#include "ferry/ops/gpu/thin_product.h"

#include <algorithm>
#include <bit>

#include "ferry/backends/cuda/detail/early_start.h"
#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/implementations.h"
#include "ferry/ops/detail/operands.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/sums_of_products.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/gpu/spelling.h"

namespace ferry::ops::gpu {
namespace {

using std::int64_t;

constexpr char kKernel[] =
#include "ops/gpu/thin_product.cu.inc"
    ;

constexpr int64_t kLoadBytes = 16;

/// As thin_product.cu has it.
struct ThinProductArguments {
  int64_t n, k;
  float alpha, beta;
};

int64_t power_of_two_for(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

/// Whether a program has added a layer or a product of its own, which is meant to do this work.
bool is_replaced(const Device& device) {
  const std::string& backend = device.hardware().backend;
  return !detail::may_fuse_layers(device) ||
         last_added(detail::implementations<Linear>(), backend) >
             last_added(detail::implementations<detail::HalfLinear>(), backend);
}

bool launch(const Stream& stream, const ThinProduct& op, const ThinPlan& plan) {
  const Device device = stream.device();
  const Kernel kernel = device.cached_kernel("ferry::ops thin " + plan.settings, [&] {
    return device.compile(plan.source(), {cuda::detail::early_start_option(1)}).kernel("thin");
  });
  const std::array uses{reads(op.b), reads(op.a), reads(op.bias),
                        op.options.beta == 0 ? writes(op.c) : updates(op.c)};
  const Where where(stream);
  FixedOperands open(where, Target::of(device), uses);
  if (!open.is_aligned(0, kLoadBytes) ||
      (op.options.transpose_b && !open.is_aligned(1, kLoadBytes)))
    return false;
  open.launch(kernel, {plan.blocks, plan.threads},
              ThinProductArguments{op.n, op.k, static_cast<float>(op.options.alpha),
                                   static_cast<float>(op.options.beta)});
  return true;
}

}  // namespace

std::optional<ThinPlan> ThinPlan::of(const ThinProduct& op, int64_t multiprocessors) {
  const bool by_rows = op.options.transpose_b;
  const int64_t pack = kLoadBytes / static_cast<int64_t>(op.b.dtype().size);
  if (op.m > kMostThinRows || op.n < 256 || op.k < 256 || op.k > detail::kLongestPlainSum ||
      (by_rows ? op.k : op.n) % pack != 0 || op.b.dtype() == DType::kFloat64 ||
      op.options.alpha == 0 || (op.options.transpose_a && op.m > 1))
    return std::nullopt;

  ThinPlan plan{.threads = 256};
  int64_t lanes = 0, turns = 0;
  if (by_rows) {
    lanes = std::clamp<int64_t>(power_of_two_for(blocks_for(op.k / pack, 4)), 32, plan.threads);
    turns = std::min<int64_t>(blocks_for(op.k / pack, lanes), 4);
    plan.blocks = blocks_for(op.n, 2 * plan.threads / lanes);
  } else {
    // Wide strips are read faster, while there are enough of them to go round.
    for (lanes = 8; lanes > 2 && blocks_for(op.n, lanes * pack) < 2 * multiprocessors;) lanes /= 2;
    plan.blocks = blocks_for(op.n, lanes * pack);
    if (plan.blocks < multiprocessors / 2 && op.b.size_bytes() > 8 << 20) return std::nullopt;
    if (op.k * lanes > 8 * plan.threads) plan.threads = 512;
    turns = std::min<int64_t>(blocks_for(op.k * lanes, plan.threads), op.m * pack > 8 ? 8 : 12);
  }
  if (plan.blocks > INT32_MAX) return std::nullopt;
  const auto types = [](const char* name, const AnyView& x) {
    return types_of(name, detail::stored_of("gemm", x.dtype()));
  };
  plan.settings = text(types("A", op.a), types("B", op.b),
                       types("BIAS", detail::is_given(op.bias) ? op.bias : op.c), types("C", op.c),
                       "#define M ", op.m, "\n#define ACTIVATION ", static_cast<int>(op.activation),
                       "\n#define THREADS ", plan.threads, "\n#define BY_ROWS ", int{by_rows},
                       "\n#define LANES ", lanes, "\n#define TURNS ", turns, "\n");
  return plan;
}

std::string ThinPlan::source() const {
  return Target{.is_cuda = true, .is_nvidia = true}.prelude() + settings + kKernel;
}

bool try_thin(const Stream& stream, const ThinProduct& op) {
  if (op.m > kMostThinRows) return false;
  const Device device = stream.device();
  if (std::string_view(device.hardware().backend) != "cuda") return false;
  std::size_t bytes = 0;
  for (const AnyView* x : {&op.a, &op.b, &op.bias, &op.c}) {
    if (!x->is_dense() || (x != &op.c && x->overlaps(op.c))) return false;
    bytes += x->size_bytes();
  }
  const std::optional<ThinPlan> plan = ThinPlan::of(op, device.hardware().compute_units);
  if (!plan || bytes > detail::room_on(device) || is_replaced(device)) return false;
  return runs_if_supported(
      stream, [&] { return detail::runs_with_room([&] { return launch(stream, op, *plan); }); });
}

}  // namespace ferry::ops::gpu
