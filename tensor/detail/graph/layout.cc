#include "ferry/tensor/detail/graph/layout.h"

#include <numeric>

#include "ferry/tensor/detail/graph/framing.h"

namespace ferry::detail {
namespace {

/// Uploading a gap of this size costs less than a separate block and transfer would.
constexpr std::size_t kSmall = std::size_t{64} << 10;

using Joins = Layout::Joins;

struct Member {
  const StepOperand* operand;
  std::size_t step;
  std::size_t* item;
};

/// Makes the items of one storage on one device.
class Gatherer {
 public:
  Gatherer(std::vector<Item>& items, Storage& storage, DeviceState& device, std::size_t room,
           Joins joins)
      : items_(items), storage_(storage), device_(device), room_(room), joins_(joins) {}

  void gather(std::vector<Member>& members) {
    // Exact frames come first. Then sort by offset, and at equal offsets put the longer first.
    std::ranges::stable_sort(members, {}, [](const Member& member) {
      const auto& [extent, is_exact, anchor] = member.operand->frame;
      return std::tuple(!is_exact, extent.offset(), SIZE_MAX - extent.hull().end);
    });
    for (const auto [operand, step, item] : members) {
      const Frame& frame = operand->frame;
      *item = frame.is_exact ? exact_item(frame) : loose_item(frame.extent.hull(), step);
      if (frame.is_exact) exact_in_step_.emplace(step, *item);
      items_[*item].used = operand->bytes;
    }
  }

 private:
  std::size_t add(Frame frame) {
    items_.push_back({&storage_, &device_, std::move(frame)});
    return items_.size() - 1;
  }

  std::size_t exact_item(const Frame& frame) {
    const auto [first, last] = exact_.equal_range(frame.extent.offset());
    const auto known = std::find_if(
        first, last, [&](const auto& entry) { return items_[entry.second].frame == frame; });
    return (known != last ? known : exact_.emplace(frame.extent.offset(), add(frame)))->second;
  }

  std::size_t loose_item(Range bytes, std::size_t step) {
    // Prefer an exact item of the same step. In another block, the bytes would have to be copied to
    // and from that item.
    for (auto [own, end] = exact_in_step_.equal_range(step); own != end; ++own) {
      if (Frame{bytes}.accepts(items_[own->second].frame.extent)) return own->second;
    }
    if (auto before = exact_.upper_bound(bytes.begin);
        before != exact_.begin() && joins_ != Joins::kEquals) {
      const std::size_t item = (--before)->second;
      if (Frame{bytes}.accepts(items_[item].frame.extent)) return item;
    }
    if (last_loose_) {
      Footprint& extent = items_[*last_loose_].frame.extent;
      if (should_join(extent.hull(), bytes)) {
        extent = extent.hull().join(bytes);
        return *last_loose_;
      }
    }
    bytes.begin -= bytes.begin % Frame::kAlignment;
    return *(last_loose_ = add({bytes}));
  }

  bool should_join(Range earlier, Range later) const {
    const std::size_t both = earlier.join(later).size();
    if (joins_ == Joins::kEquals)
      return later.end == earlier.end && later.begin - earlier.begin < Frame::kAlignment;
    if (earlier.contains(later)) return true;
    if (both > device_.pool().block_limit()) return false;
    if (joins_ == Joins::kNeighbours)
      return later.begin <= earlier.end + std::max(kSmall, earlier.size() / 8);
    return both <= (earlier.overlaps(later) ? room_ / 8 : std::min(kSmall, room_ / 64));
  }

  std::vector<Item>& items_;
  Storage& storage_;
  DeviceState& device_;
  const std::size_t room_;
  const Joins joins_;
  std::multimap<std::size_t, std::size_t> exact_;  // The exact items, by their offset.
  std::multimap<std::size_t, std::size_t> exact_in_step_;
  std::optional<std::size_t> last_loose_;
};

}  // namespace

Layout::Layout(const Recording& recording, DeviceState& device, std::size_t room, Joins joins)
    : item_of(recording.steps.size()) {
  // In the order of first use, so that the result does not depend on addresses.
  std::vector<std::pair<Storage*, DeviceState*>> keys;
  std::map<std::pair<Storage*, DeviceState*>, std::vector<Member>> members;
  for (std::size_t i = 0; i < recording.steps.size(); ++i) {
    const Step& step = recording.steps[i];
    item_of[i].resize(step.operands.size());
    for (std::size_t k = 0; k < step.operands.size(); ++k) {
      const auto [entry, is_new] = members.try_emplace({step.operands[k].storage, step.device});
      if (is_new) keys.push_back(entry->first);
      entry->second.push_back({&step.operands[k], i, &item_of[i][k]});
    }
  }
  for (const auto& [storage, where] : keys) {
    Gatherer(items, *storage, *where, room, where == &device ? joins : Joins::kNeighbours)
        .gather(members[{storage, where}]);
  }
  for (Item& item : items) {
    if (item.device == &device && !home_on(*item.storage, device))
      item.size = Pool::rounded(item.frame.extent.size());
  }
}

std::size_t Layout::size() const noexcept {
  return std::accumulate(items.begin(), items.end(), std::size_t{0},
                         [](std::size_t sum, const Item& item) { return sum + item.size; });
}

std::size_t Layout::size_for(std::size_t step) const {
  std::size_t bytes = 0;
  for (const std::size_t item : std::set(item_of[step].begin(), item_of[step].end()))
    bytes += items[item].size;
  return bytes;
}

}  // namespace ferry::detail
