#include "ferry/ops/gpu/mapping.h"

#include <algorithm>
#include <bit>

#include "ferry/ops/gpu/source.h"

namespace ferry::ops::gpu {
namespace {

using detail::Layout;
using detail::Task;
using std::int64_t;

constexpr int64_t kPackBytes = 16;
constexpr int64_t kThreads = 256;
constexpr int64_t kThreadsOnAUnit = 2048;
/// Beyond this, blocks take further work in a loop.
constexpr int64_t kMostBlocks = 1 << 23;

int64_t power_above(int64_t n) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::max<int64_t>(n, 1))));
}

class Chooser {
 public:
  Chooser(Mapping& mapping, const Task& task, const Layout& layout, const Target& target,
          std::span<const std::uint64_t> addresses)
      : mapping_(mapping),
        variant_(mapping.variant),
        task_(task),
        layout_(layout),
        target_(target),
        addresses_(addresses) {}

  void choose() {
    variant_.folded_rank = static_cast<std::uint8_t>(layout_.folded.size());
    variant_.kept_rank = static_cast<std::uint8_t>(layout_.kept.size());
    variant_.is_map = task_.program->stages == 0;
    variant_.is_wide = layout_.rows * layout_.columns > INT32_MAX;
    for (std::size_t k = 0; k < layout_.operands; ++k) describe(k);
    variant_.is_map ? choose_for_map() : choose_for_rows();
  }

 private:
  int64_t size_of(std::size_t k) const {
    return static_cast<int64_t>(task_.operands[k].view->dtype().size);
  }
  int64_t inner() const { return layout_.folded.empty() ? 1 : layout_.folded[0].extent; }
  int64_t full() const { return target_.units * (target_.is_serial ? 4 : kThreadsOnAUnit); }

  void describe(std::size_t k) {
    const detail::Input& input = task_.operands[k];
    Variant::Operand operand{.is_tensor = input.view != nullptr,
                             .is_gathered = input.view && input.axis >= 0};
    operand.is_unit = !layout_.folded.empty() && layout_.folded[0].strides[k] == 1;
    operand.is_flat = operand.is_unit;
    int64_t dense = 1, span = 0, axis = 0;
    for (const Layout::Axes* axes : {&layout_.folded, &layout_.kept}) {
      for (const Layout::Axis& along : *axes) {
        if (axes == &layout_.folded) operand.is_flat &= along.strides[k] == dense;
        dense *= along.extent;
        span += (along.extent - 1) * along.strides[k];
        operand.moves |= std::uint64_t{along.strides[k] != 0} << axis++;
      }
    }
    variant_.is_wide |= span > INT32_MAX;
    variant_.operands.push_back(operand);
    if (operand.is_tensor && operand.is_unit) widest_ = std::max(widest_, size_of(k));
  }

  /// Whether each group of `vector` elements is one aligned run.
  bool can_pack(std::size_t k, int64_t vector) const {
    const Variant::Operand& operand = variant_.operands[k];
    if (!operand.is_unit || (!operand.is_flat && (inner() & (vector - 1)) != 0)) return false;
    int64_t strides = operand.is_tensor ? layout_.extras[k].stride : layout_.extras[k].first;
    for (std::size_t axis = 1; !operand.is_flat && axis < layout_.folded.size(); ++axis)
      strides |= layout_.folded[axis].strides[k];
    for (const Layout::Axis& axis : layout_.kept) strides |= axis.strides[k];
    return (strides & (vector - 1)) == 0 &&
           (!operand.is_tensor || (addresses_[k] & (vector * size_of(k) - 1)) == 0);
  }

  void set_vector(int64_t vector) {
    variant_.vector = static_cast<std::uint8_t>(vector);
    variant_.has_whole_groups = layout_.folded.size() <= 1 || (inner() & (vector - 1)) == 0;
    variant_.has_tail = (layout_.columns & (vector - 1)) != 0;
    for (std::size_t k = 0; k < layout_.operands && vector > 1; ++k) {
      Variant::Operand& operand = variant_.operands[k];
      operand.is_packed =
          can_pack(k, vector) &&
          (operand.is_tensor ? vector * size_of(k) >= 4 : operand.is_flat && vector >= 4);
    }
  }

  int64_t longest_vector() const {
    return widest_ == 0 || target_.is_serial ? 1 : std::min<int64_t>(8, kPackBytes / widest_);
  }

  /// Neighbouring threads would be far apart in any large operand that cannot be packed.
  bool all_large_can_pack(int64_t vector) const {
    for (std::size_t k = 0; k < layout_.operands; ++k) {
      const Variant::Operand& operand = variant_.operands[k];
      const bool is_large =
          std::popcount(operand.moves) == variant_.folded_rank || operand.is_gathered;
      if (operand.is_tensor && is_large && (operand.moves & 1) != 0 && !can_pack(k, vector))
        return false;
    }
    return true;
  }

  void choose_for_map() {
    int64_t vector = longest_vector();
    while (vector > 1 && !all_large_can_pack(vector)) vector /= 2;
    set_vector(vector);
    // Once there are enough threads to fill the device, each should have 32 bytes of an operand in
    // flight.
    const int64_t groups = layout_.columns >> std::countr_zero(variant_.vector);
    const int64_t unroll =
        groups < 2 * full() || target_.is_serial
            ? 1
            : std::clamp<int64_t>(32 / (vector * std::max<int64_t>(widest_, 2)), 2, 8);
    set_block(std::min(kThreads, target_.most_threads), std::min(kThreads, target_.most_threads),
              unroll);
    mapping_.splits =
        std::clamp<int64_t>(blocks_for(groups, variant_.lanes * unroll), 1, kMostBlocks);
    mapping_.grid = mapping_.splits;
  }

  /// The first tensor that differs both within rows and between them.
  bool lies_across() const {
    if (layout_.kept.empty() || layout_.folded.empty()) return false;
    for (std::size_t k = 0; k < task_.first_output(); ++k) {
      const int64_t along = layout_.folded[0].strides[k], across = layout_.kept[0].strides[k];
      if (!task_.operands[k].view || along == 0 || across == 0) continue;
      return across < along || (layout_.folded.size() > 1 && inner() * size_of(k) < 32 &&
                                across < layout_.folded[1].strides[k]);
    }
    return false;
  }

  // The order of a sum follows from what is chosen here, so nothing here may depend on an address.
  void choose_for_rows() {
    int64_t vector = longest_vector();
    // The one row of a whole sum is as good as aligned whatever its length.
    const bool is_one_run = layout_.rows == 1 && layout_.folded.size() == 1 && only_reduces();
    while (!is_one_run && inner() % vector != 0) vector /= 2;
    set_vector(vector);
    const int64_t groups = layout_.columns / vector;
    variant_.is_across = lies_across();
    if (target_.is_serial) {
      set_block(std::min({power_above(layout_.rows / full()), int64_t{16}, target_.most_threads}),
                1, 1);
    } else if (variant_.is_across) {
      choose_across(groups);
    } else if (only_reduces() || !choose_resident(groups)) {
      choose_along(groups);
    }
    const int64_t bands = blocks_for(layout_.rows, variant_.threads / variant_.lanes);
    const int64_t turns = blocks_for(groups, int64_t{variant_.lanes} * variant_.unroll);
    variant_.is_resident = turns <= 1 && !variant_.has_tail && !target_.is_serial;
    if (variant_.is_resident)
      set_block(variant_.threads, variant_.lanes, blocks_for(groups, variant_.lanes));
    // Splitting a row needs a second kernel, which costs about as much as several iterations of the
    // loop.
    if (only_reduces() && turns > 8) {
      const int64_t wanted =
          std::max(full() / variant_.threads / bands,
                   blocks_for(layout_.columns / variant_.lanes, target_.longest_walk));
      mapping_.splits = std::clamp<int64_t>(wanted, 1, std::min<int64_t>(turns / 2, 65535));
    }
    variant_.is_split = mapping_.splits > 1;
    variant_.is_wide |= bands > kMostBlocks;
    mapping_.grid = {std::min(bands, kMostBlocks), mapping_.splits};
  }

  bool only_reduces() const { return task_.program->only_reduces; }

  /// Enough groups that a thread has 32 to 64 bytes in flight.
  int64_t deep_unroll() const {
    const int64_t bytes =
        variant_.vector *
        (widest_ != 0 ? widest_ : static_cast<int64_t>(task_.operands[0].view ? size_of(0) : 4));
    return std::clamp<int64_t>(32 / bytes, 4, 16);
  }

  void choose_across(int64_t groups) {
    const int64_t threads = std::min(kThreads, target_.most_threads);
    const int64_t unroll = std::min(deep_unroll(), power_above(groups));
    // Whole threads go to rows when there are many, and otherwise a warp's worth of rows is shared.
    const int64_t most_lanes =
        threads / std::min({power_above(layout_.rows), int64_t{32}, threads});
    const int64_t wanted = std::max(power_above(full() / layout_.rows), most_lanes / 8);
    set_block(threads, std::min({most_lanes, wanted, power_above(blocks_for(groups, unroll))}),
              unroll);
  }

  void choose_along(int64_t groups) {
    // With few lanes a warp reads several rows at once, and deep unrolling would spread each load
    // over too many cache lines.
    const int64_t unroll = std::min(groups > 128 ? deep_unroll() : 4, power_above(groups));
    int64_t lanes = power_above(blocks_for(groups, unroll));
    // Rows that can fill the device by themselves need less time to join their lanes' results.
    const bool has_many = only_reduces() && layout_.rows * 32 >= 4 * full();
    const int64_t most = has_many ? std::clamp<int64_t>(power_above(lanes / 8), 32, kThreads)
                                  : std::clamp<int64_t>(power_above(full() / 2 / layout_.rows),
                                                        only_reduces() ? kThreads : 512, 1024);
    lanes = std::min({lanes, most, target_.most_threads});
    set_block(std::max(lanes, std::min(kThreads, target_.most_threads)), lanes, unroll);
  }

  /// Returns false if a row is too long for a block's registers.
  bool choose_resident(int64_t groups) {
    const auto arrays = std::ranges::count_if(
        variant_.operands.begin(), variant_.operands.begin() + task_.first_output(),
        [&](const Variant::Operand& x) {
          return x.is_tensor && x.is_unit &&
                 (variant_.kept_rank == 0 || x.moves >> variant_.folded_rank != 0);
        });
    const int64_t most = (arrays > 1 || task_.program->uses_doubles ? 16 : 32) / variant_.vector;
    const int64_t usual =
        groups <= 128 ? std::min<int64_t>(4, most) : std::max<int64_t>(16 / variant_.vector, 2);
    int64_t lanes = power_above(blocks_for(groups, usual));
    if (lanes > kThreads) lanes = std::max(kThreads, power_above(blocks_for(groups, most)));
    if (lanes > target_.most_threads) return false;
    set_block(std::max(lanes, std::min<int64_t>(128, target_.most_threads)), lanes,
              blocks_for(groups, lanes));
    return true;
  }

  void set_block(int64_t threads, int64_t lanes, int64_t unroll) {
    variant_.threads = static_cast<std::uint16_t>(threads);
    variant_.lanes = static_cast<std::uint16_t>(lanes);
    variant_.unroll = static_cast<std::uint8_t>(unroll);
  }

  Mapping& mapping_;
  Variant& variant_;
  const Task& task_;
  const Layout& layout_;
  const Target& target_;
  std::span<const std::uint64_t> addresses_;
  int64_t widest_ = 0;  // The largest element among the tensors whose groups are runs.
};

}  // namespace

void Variant::append_key(detail::Small<char, 256>& key) const {
  const auto bits = [](auto... flags) {
    int all = 0;
    ((all = 2 * all + flags), ...);
    return all;
  };
  const auto put = [&](auto... numbers) { (key.push_back(static_cast<char>(numbers)), ...); };
  put(folded_rank, kept_rank, vector, unroll, std::countr_zero(lanes), std::countr_zero(threads),
      bits(is_map, is_wide, is_across, has_whole_groups, has_tail, is_resident, is_split,
           is_finish));
  for (const Operand& operand : operands) {
    put(bits(operand.is_unit, operand.is_flat, operand.is_packed));
    for (int axis = 0; axis < folded_rank + kept_rank; axis += 8) put(operand.moves >> axis);
  }
}

Mapping::Mapping(const Task& task, const Layout& layout, const Target& target,
                 std::span<const std::uint64_t> addresses) {
  Chooser(*this, task, layout, target, addresses).choose();
}

Mapping Mapping::finish(const Layout& layout, const Target& target) const {
  Mapping next = *this;
  Variant& last = next.variant;
  last.is_finish = true;
  last.is_split = last.is_across = last.has_tail = false;
  last.vector = last.unroll = 1;
  last.threads =
      static_cast<std::uint16_t>(target.is_serial ? 1 : std::min(kThreads, target.most_threads));
  last.lanes =
      static_cast<std::uint16_t>(std::min<int64_t>(last.threads, splits <= 8     ? 1
                                                                 : splits <= 128 ? 32
                                                                                 : kThreads));
  next.grid = std::min(blocks_for(layout.rows, last.threads / last.lanes),
                       last.is_wide ? kMostBlocks : INT32_MAX);
  return next;
}

}  // namespace ferry::ops::gpu
