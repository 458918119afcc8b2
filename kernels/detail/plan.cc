#include "ferry/kernels/detail/plan.h"

#include <algorithm>
#include <bit>

#include "ferry/kernels/detail/types.h"

namespace ferry::detail::portable {
int g_tune[16];  // TUNE
#define TUNE(i, v) (g_tune[i] ? g_tune[i] : (v))
namespace {

constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kThreadsOnAUnit = 2048;
constexpr std::int64_t kVectorBytes = 16;
/// OpenCL promises 32 KiB, and a reduction needs some too.
constexpr std::size_t kMostSharedBytes = 24 << 10;
constexpr std::size_t kMostSharedBytesOnNvidia = 40 << 10;
/// A reduction of no more points than this needs only one block, and so only one launch.
constexpr std::int64_t kPointsForOneBlock = 4096;
constexpr std::array<std::int64_t, 3> kLargestGrid{(1LL << 31) - 1, 65535, 65535};

std::int64_t parts(std::int64_t total, std::int64_t each) { return (total + each - 1) / each; }

/// It is the same for every range, because PoCL can abort when one kernel runs with two sizes.
std::int64_t walkers(const Target& target) { return std::max<std::int64_t>(256, 4 * target.units); }

class Planner {
 public:
  Planner(const Call& call, const Target& target, const Operands& operands,
          std::span<const ViewStrides> strides, Plan& plan)
      : call_(call),
        program_(call.program),
        target_(target),
        operands_(operands),
        strides_(strides),
        plan_(plan),
        variant_(plan.variant),
        extents_(plan.extents) {}

  void run() {
    for (int axis = 0, axes = call_.site.axes; axis < axes; ++axis)
      extents_[std::min<int>(axes - 1 - axis, kZ)] *= call_.box.end[axis] - call_.box.begin[axis];
    variant_.program = program_.id;
    variant_.most_threads = static_cast<std::uint16_t>(target_.most_threads);
    describe_views();
    if (target_.walks) {
      variant_.walks = true;
      variant_.has_partials = program_.reduces;
      plan_.config.grid = walkers(target_);
      return;
    }
    if (!program_.views_along_loop.empty() && target_.is_nvidia) choose_lanes();
    // With less work than this, it is better spread over more threads.
    if (!program_.has_open_loop && target_.most_threads >= kWarp &&
        call_.count >= target_.units * kThreadsOnAUnit)
      choose_unrolling();
    choose_block();
    choose_grid();
  }

 private:
  void describe_views() {
    for (std::size_t p = 0; p < call_.size(); ++p) {
      Variant::View& view = variant_.views[p] = {static_cast<std::uint8_t>(p), true, 1, false};
      const HandleBase* const handle = call_.handle(p);
      if (!handle) continue;
      const Type& type = call_.parameter(p).type;
      view.is_contiguous = type.rank <= 0 || strides_[p][type.rank - 1] == 1;
      bool clashes = false;
      for (std::size_t q = 0; q < call_.size(); ++q) {
        if (!call_.clash(p, q)) [[likely]]
          continue;
        clashes = true;
        variant_.has_overlaps |= !are_same(p, q);
      }
      for (std::size_t q = p; clashes && q-- > 0;) {
        if (are_same(p, q)) view.same_as = static_cast<std::uint8_t>(q);
      }
      if (program_.usages[p].accumulates) consider_copy(p);
    }
  }

  bool are_same(std::size_t p, std::size_t q) const {
    const Type& one = call_.parameter(p).type;
    const Type& other = call_.parameter(q).type;
    return is_view(one) && is_view(other) && one.dtype == other.dtype &&
           one.record == other.record && call_.handle(p)->aliases(*call_.handle(q));
  }

  /// Clearing a copy and folding it in must be small beside the work that a block does with it.
  void consider_copy(std::size_t p) {
    if (!call_.can_copy(p)) return;
    const HandleBase& view = *call_.handle(p);
    const std::size_t bytes = plan_.config.shared_bytes + bytes_of_copy(view);
    const auto size = static_cast<std::int64_t>(view.size());
    const std::int64_t least_blocks = target_.walks ? walkers(target_) / 4 : 4;
    if (bytes > (target_.is_nvidia ? kMostSharedBytesOnNvidia : kMostSharedBytes) ||
        size * least_blocks > call_.count)
      return;
    variant_.views[p].is_copied = true;
    plan_.config.shared_bytes = bytes;
    copied_elements_ += size;
  }

  void choose_lanes() {
    std::int64_t passes = 0;
    for (const std::size_t p : program_.views_along_loop) {
      if (!call_.handle(p) || !variant_.views[p].is_contiguous) continue;
      // A view of one axis is taken to be all the points' rows end to end, as in a sparse matrix.
      const std::span<const std::int64_t> shape = call_.handle(p)->shape().extents();
      passes = std::max(passes, shape.size() == 1 ? shape[0] / call_.count : shape.back());
    }
    const std::int64_t lanes = std::clamp<std::int64_t>(passes * 2 / TUNE(0, 7), 1, kWarp);
    variant_.lanes = static_cast<std::uint8_t>(std::bit_floor(static_cast<std::uint64_t>(lanes)));
  }

  /// A thread with several points has several loads under way at once, which is what fills a GPU's
  /// memory bus. In a stencil, its points also share what they load.
  void choose_unrolling() {
    if (!program_.is_streaming && extents_[kX] >= kWarp && extents_[kY] >= 8) {
      const bool is_deep = extents_[kZ] >= 8 && call_.site.axes == 3;
      variant_.unroll = {1, static_cast<std::uint8_t>(is_deep ? TUNE(1, 2) : TUNE(2, 4)),
                         static_cast<std::uint8_t>(is_deep ? TUNE(3, 4) : 1)};
      widest_ = is_deep ? TUNE(4, 64) : TUNE(5, 128);
      return;
    }
    std::int64_t smallest = 8;
    for (std::size_t p = 0; p < call_.size(); ++p) {
      if (program_.usages[p].follows_row)
        smallest = std::min<std::int64_t>(smallest, call_.parameter(p).type.dtype.size);
    }
    if (program_.is_streaming && target_.is_nvidia && TUNE(6, 1) == 1 &&
        try_vectors(kVectorBytes / std::bit_ceil<std::uint64_t>(smallest)))
      return;
    const std::int64_t unroll = TUNE(7, smallest < 4 ? 8 : 4);
    if (extents_[kX] < unroll * kWarp) return;
    widest_ = extents_[kX] >= 4 * unroll * target_.most_threads ? target_.most_threads : kWarp;
    variant_.unroll[kX] = static_cast<std::uint8_t>(unroll);
    variant_.step = static_cast<std::uint16_t>(widest_);
  }

  /// Gives each thread `width` neighbouring points, if it can then load them as one vector.
  bool try_vectors(std::int64_t width) {
    if (extents_[kX] < width || call_.box.begin[call_.site.axes - 1] % width != 0) return false;
    for (std::size_t p = 0; p < call_.size(); ++p) {
      if (!program_.usages[p].follows_row) continue;
      const Type& type = call_.parameter(p).type;
      const auto size = static_cast<std::int64_t>(type.dtype.size);
      const auto start = reinterpret_cast<std::uintptr_t>(operands_[p].data) +
                         (target_.is_cuda ? 0 : operands_[p].offset);
      if (type.record || !variant_.views[p].is_contiguous || size * width > 4 * kVectorBytes ||
          start % std::min(kVectorBytes, size * width) != 0)
        return false;
      // Joined axes leave every other index at zero.
      for (int axis = 0; axis + 1 < type.rank && !call_.is_joined; ++axis) {
        if (strides_[p][axis] % width != 0) return false;
      }
    }
    for (std::size_t p = 0; p < call_.size(); ++p) {
      if (program_.usages[p].follows_row)
        variant_.views[p].vector = static_cast<std::uint8_t>(width);
    }
    variant_.unroll[kX] = static_cast<std::uint8_t>(width);
    return true;
  }

  void choose_block() {
    const std::int64_t threads = target_.most_threads;
    const auto needs = [&](Axis axis) {
      const std::int64_t extent = std::max<std::int64_t>(extents_[axis], 1);
      return variant_.unroll[axis] == 1 ? extent : parts(extent, variant_.unroll[axis]);
    };
    std::int64_t x = std::min(needs(kX), threads) * variant_.lanes;
    x = std::min({x < kWarp ? x : parts(x, kWarp) * kWarp, widest_, threads});
    if (variant_.step != 1) x = variant_.step;
    Dim3& block = plan_.config.block;
    block.x = x;
    if (call_.site.axes > 1) block.y = std::min(needs(kY), threads / x);
    if (call_.site.axes > 2)
      block.z = std::min({needs(kZ), threads / (x * block.y), std::int64_t{64}});
  }

  void choose_grid() {
    std::int64_t room = std::numeric_limits<std::int64_t>::max();
    if (program_.reduces) room = most_blocks_to_reduce(call_, target_);
    if (copied_elements_ != 0) {
      room = std::min({room, target_.units * TUNE(8, 8),
                       std::max<std::int64_t>(1, call_.count / copied_elements_ / 4)});
    }
    const Dim3& block = plan_.config.block;
    const std::array<std::int64_t, 3> points{block.x / variant_.lanes, block.y, block.z};
    std::array<std::int64_t, 3> grid{1, 1, 1};
    for (int axis = 0; axis < std::min(call_.site.axes, 3); ++axis) {
      const std::int64_t tiles =
          std::max<std::int64_t>(1, parts(extents_[axis], points[axis] * variant_.unroll[axis]));
      // OpenCL counts threads, and many drivers do so in 32 bits.
      const std::int64_t largest =
          axis == kX && !target_.is_cuda ? kLargestGrid[kX] >> 8 : kLargestGrid[axis];
      grid[axis] = std::min({tiles, room, largest});
      variant_.repeats |= grid[axis] < tiles;
      if (program_.reduces || copied_elements_ != 0) room /= grid[axis];
    }
    plan_.config.grid = {grid[kX], grid[kY], grid[kZ]};
    variant_.has_partials = program_.reduces && grid[kX] * grid[kY] * grid[kZ] > 1;
  }

  const Call& call_;
  const Program& program_;
  const Target& target_;
  const Operands& operands_;
  const std::span<const ViewStrides> strides_;
  Plan& plan_;
  Variant& variant_;
  std::array<std::int64_t, 3>& extents_;
  std::int64_t widest_ = target_.most_threads;  // Of a block, along x.
  std::int64_t copied_elements_ = 0;
};

}  // namespace

Target::Target(const Hardware& hardware)
    : is_cuda(std::string_view(hardware.backend) == "cuda"),
      is_nvidia(is_cuda || hardware.name.starts_with("NVIDIA") ||
                hardware.name.starts_with("Tesla")),
      // Mesa's llvmpipe runs a block's threads as the lanes of a vector, as a GPU does.
      walks(hardware.type == HardwareType::kCpu && !hardware.name.starts_with("llvmpipe")),
      units(std::max(hardware.compute_units, 1)),
      most_threads(walks ? 1 : TUNE(10, 256)) {}

Plan::Plan(const Call& call, const Target& target, const Operands& operands,
           std::span<const ViewStrides> strides) {
  Planner(call, target, operands, strides, *this).run();
}

std::int64_t most_blocks_to_reduce(const Call& call, const Target& target) {
  if (target.walks) return walkers(target);
  if (call.count <= (call.program.has_open_loop ? 1 : kPointsForOneBlock)) return 1;
  // Enough to fill the device, and more where a thread's own sum of floats would grow too long.
  const std::int64_t filling = std::max<std::int64_t>(256, target.units * TUNE(9, 8));
  return std::min(call.count, std::max(filling, std::min<std::int64_t>(call.count >> 18, 1 << 16)));
}

}  // namespace ferry::detail::portable
