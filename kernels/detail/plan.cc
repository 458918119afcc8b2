#include "ferry/kernels/detail/plan.h"

#include <algorithm>
#include <bit>

#include "ferry/kernels/detail/types.h"

namespace ferry::detail::portable {
namespace {

/// In a reduction or a histogram, blocks loop over the range and then combine their results. More
/// threads than this on a compute unit would only add to the work of combining.
constexpr std::int64_t kLastingThreadsOnAUnit = 1024;
/// Where blocks keep copies of views, a compute unit gets another block only if each thread would
/// still have this many vectors to process.
constexpr std::int64_t kVectorsWorthABlock = 32;
/// A block keeps more than one copy of a view only if all its copies fit in this many bytes.
constexpr std::int64_t kBytesForSeveralCopies = 32 << 10;
/// A reduction of no more points than this is quickest in one block.
constexpr std::int64_t kPointsForOneBlock = 4096;
/// OpenCL counts threads along x, and many drivers do so in 32 bits.
constexpr std::array<std::int64_t, 3> kLargestGrid{1 << 22, 65535, 65535};

/// `total / each`, rounded up and at least 1. It avoids the division where it can, since that is
/// slow enough to show in the time of a small launch.
std::int64_t parts(std::int64_t total, std::int64_t each) {
  return total <= each ? 1 : each == 1 ? total : (total + each - 1) / each;
}

/// The number of blocks for a CPU device. It is the same for every range, because PoCL can abort
/// when one kernel runs with two sizes of grid.
std::int64_t walkers(const Target& target) { return std::max<std::int64_t>(256, 4 * target.units); }

std::int64_t threads_for(const Program& program, bool is_cuda) {
  // Each block ends with an atomic for every bin, so a light body is best in few, large blocks.
  if (is_cuda && program.accumulates && program.is_streaming && !program.has_open_loop) return 1024;
  if (is_cuda && (program.reduces || program.accumulates)) return 512;
  // Small blocks suit two cases: points of uneven cost, since a block occupies its compute unit
  // until its slowest thread ends, and stencils, which need many registers.
  return program.has_open_loop || program.is_stencil ? 128 : 256;
}

bool are_same(const Call& call, std::size_t p, std::size_t q) {
  const Type& one = call.parameter(p).type;
  const Type& other = call.parameter(q).type;
  return is_view(one) && is_view(other) && one.dtype == other.dtype && one.record == other.record &&
         call.handle(p)->aliases(*call.handle(q));
}

[[gnu::noinline]] void note_clash(const Call& call, std::size_t p, std::size_t q,
                                  Variant& variant) {
  variant.has_overlaps |= !are_same(call, p, q);
  for (const std::size_t each : {p, q}) {
    for (std::size_t earlier = each; earlier-- > 0;) {
      if (are_same(call, each, earlier))
        variant.views[each].same_as = static_cast<std::uint8_t>(earlier);
    }
  }
}

/// Chooses how many private copies of view `p` each block keeps in shared memory. It keeps none
/// unless clearing and combining them is cheap beside the block's own work.
[[gnu::noinline]] void choose_copies(const Call& call, const Target& target, std::size_t p,
                                     Plan& plan) {
  if (!call.can_copy(p)) return;
  const auto size = static_cast<std::int64_t>(call.handle(p)->size());
  const auto bytes = static_cast<std::int64_t>((call.handle(p)->size_bytes() + 7) / 8 * 8);
  const auto used = static_cast<std::int64_t>(plan.config.shared_bytes);
  if (used + bytes > target.shared_bytes ||
      size * (target.walks ? walkers(target) / 4 : 16) > call.count)
    return;
  // With more copies, fewer threads want one memory bank at once.
  std::int64_t copies = target.walks ? 1 : kWarp;
  while (copies > 1 &&
         (used + copies * bytes > std::min(target.shared_bytes, kBytesForSeveralCopies) ||
          copies * size * 4 * target.units > call.count))
    copies /= 2;
  plan.variant.views[p].copies = static_cast<std::uint8_t>(copies);
  plan.config.shared_bytes += copies * bytes;
  plan.copied_elements += copies * size;
}

[[gnu::noinline]] void choose_lanes(const Call& call, const Target& target, Variant& variant) {
  std::int64_t length = 0;
  for (const std::size_t p : call.program.views_along_loop) {
    if (!call.handle(p) || !variant.views[p].is_contiguous) continue;
    // A view of one axis is taken to be all the points' rows end to end, as in a sparse matrix.
    const std::span<const std::int64_t> shape = call.handle(p)->shape().extents();
    length = std::max(length, shape.size() == 1 ? shape[0] / call.count : shape.back());
  }
  if (length < 2) return;
  // With about three elements for each lane, a row of average length takes one round of passes.
  const std::int64_t lanes = std::clamp<std::int64_t>(length / 3, 1, kWarp);
  variant.lanes = static_cast<std::uint8_t>(std::bit_floor(static_cast<std::uint64_t>(lanes)));
  // The two compilers use registers differently, and these were the fastest on an H100.
  variant.passes = target.is_cuda ? 6 : 8;
}

std::int64_t points_of_thread(const Variant& variant, int axis) {
  return variant.unroll[axis] * (axis == kX ? variant.vector : 1);
}

void choose_block(int axes, Plan& plan) {
  const Variant& variant = plan.variant;
  const std::int64_t threads = variant.most_threads;
  const auto needs = [&](Axis axis) {
    return parts(plan.extents[axis], points_of_thread(variant, axis));
  };
  std::int64_t x = std::min(needs(kX), threads) * variant.lanes;
  x = std::min({x < kWarp ? x : (x + kWarp - 1) / kWarp * kWarp, plan.widest, threads});
  Dim3& block = plan.config.block;
  block.x = variant.width != 0 ? variant.width : x;
  const auto left = [&](std::int64_t used) -> std::int64_t {
    return static_cast<unsigned>(threads) / static_cast<unsigned>(used);
  };
  if (axes > 1) block.y = std::min(needs(kY), left(block.x));
  if (axes > 2) block.z = std::min({needs(kZ), left(block.x * block.y), std::int64_t{64}});
}

void choose_grid(const Call& call, const Target& target, Plan& plan) {
  Variant& variant = plan.variant;
  constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();
  std::int64_t room = target.most_blocks;
  if (plan.copied_elements != 0) {
    const bool fills_unit =
        target.is_cuda && std::cmp_greater(plan.config.shared_bytes, target.shared_bytes / 2);
    std::int64_t on_a_unit = fills_unit ? 1 : kLastingThreadsOnAUnit / variant.most_threads;
    if (variant.vector > 1) {
      const std::int64_t vectors =
          call.count / (variant.vector * target.units * variant.most_threads);
      on_a_unit = std::clamp<std::int64_t>(vectors / kVectorsWorthABlock, 1, on_a_unit);
    }
    const std::int64_t worthwhile =
        std::max<std::int64_t>(1, call.count / plan.copied_elements / 2);
    room = std::min({room, target.units * on_a_unit, worthwhile});
  }
  const Dim3& block = plan.config.block;
  const std::array<std::int64_t, 3> points{block.x >> std::countr_zero(variant.lanes), block.y,
                                           block.z};
  std::array<std::int64_t, 3> grid{1, 1, 1};
  for (int axis = 0; axis < std::min(call.site.axes, 3); ++axis) {
    const std::int64_t tiles =
        parts(plan.extents[axis], points[axis] * points_of_thread(variant, axis));
    grid[axis] = std::min({tiles, room, kLargestGrid[axis]});
    variant.repeats |= grid[axis] < tiles;
    if (room != kNoLimit) room /= grid[axis];
  }
  plan.config.grid = {grid[kX], grid[kY], grid[kZ]};
  variant.has_partials = call.program.reduces && grid[kX] * grid[kY] * grid[kZ] > 1;
}

}  // namespace

Target::Target(const Hardware& hardware, const Program& program)
    : is_cuda(std::string_view(hardware.backend) == "cuda"),
      is_nvidia(is_cuda || hardware.name.starts_with("NVIDIA") ||
                hardware.name.starts_with("Tesla")),
      // Mesa's llvmpipe runs a block's threads as the lanes of a vector, as a GPU does.
      walks(hardware.type == HardwareType::kCpu && !hardware.name.starts_with("llvmpipe")),
      units(std::max(hardware.compute_units, 1)),
      most_threads(walks ? 1 : threads_for(program, is_cuda)) {
  if (is_nvidia) shared_bytes = 40 << 10;
}

Plan::Plan(const Call& call, const Target& target, const Operands& operands)
    : widest(target.most_threads) {
  const Program& program = call.program;
  for (int axis = 0, axes = call.site.axes; axis < axes; ++axis)
    extents[std::min<int>(axes - 1 - axis, kZ)] *= call.box.end[axis] - call.box.begin[axis];
  variant.most_threads = static_cast<std::uint16_t>(target.most_threads);
  for (std::size_t p = 0; p < call.size(); ++p) {
    const int rank = call.parameter(p).type.rank;
    variant.views[p] = {
        .same_as = static_cast<std::uint8_t>(p),
        .is_contiguous = rank <= 0 || !call.handle(p) || operands.strides(p)[rank - 1] == 1};
    for (std::size_t q = 0; q < p; ++q) {
      if (call.clash(p, q)) [[unlikely]]
        note_clash(call, p, q, variant);
    }
    if (program.accumulates) choose_copies(call, target, p, *this);
  }
  if (target.walks) {
    variant.walks = true;
    variant.has_partials = program.reduces;
    config.grid = walkers(target);
    return;
  }
  if (!program.views_along_loop.empty() && target.is_nvidia) choose_lanes(call, target, variant);
  // Less work than this is better spread over more threads.
  if (call.count >= target.units * 2048 && !program.has_open_loop && target.most_threads >= kWarp)
    choose_unrolling(call, target, operands, *this);
  choose_block(call.site.axes, *this);
  choose_grid(call, target, *this);
}

std::int64_t most_blocks_to_reduce(const Call& call, const Target& target) {
  if (target.walks) return walkers(target);
  if (call.count <= (call.program.has_open_loop ? 1 : kPointsForOneBlock)) return 1;
  // Enough to fill the device, and more where a thread's own sum of floats would grow too long.
  const std::int64_t filling = target.units * (call.program.has_open_loop ? 2 : 1) *
                               kLastingThreadsOnAUnit / target.most_threads;
  const std::int64_t rounds =
      std::max<std::int64_t>(call.count / 4096 / (filling * target.most_threads), 1);
  return std::min({call.count, filling * rounds, std::int64_t{1} << 16});
}

}  // namespace ferry::detail::portable
