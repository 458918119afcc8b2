#include "ferry/tensor/detail/sharing.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kFewOperands = 8;
// A read that crosses many others stops looking for one to share with.
constexpr int kMostCrossings = 8;

bool any_two_overlap(std::span<const Operand> operands) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      if (operands[i].handle->overlaps(*operands[j].handle)) return true;
    }
  }
  return false;
}

}  // namespace

Sharing::Sharing(std::span<const Operand> operands) {
  if (operands.size() <= kFewOperands && !any_two_overlap(operands)) return;
  std::vector<const Storage*> storages(operands.size());
  std::vector<std::size_t> order;
  nodes_.reserve(operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Node& node =
        nodes_.emplace_back(Node{{{}, 1}, i, Pool::rounded(operands[i].handle->size_bytes())});
    if (node.own_bytes == 0) continue;
    const Elements elements(*operands[i].handle);
    node.group.bytes = elements.bytes;
    node.hull = elements.bytes.hull();
    storages[i] = &elements.storage;
    order.push_back(i);
  }
  // The writes of each storage come last, and each joins all that it touches.
  std::ranges::stable_sort(order, {}, [&](std::size_t i) {
    return std::pair(reinterpret_cast<std::uintptr_t>(storages[i]),
                     operands[i].mode != Mode::kRead);
  });
  for (auto first = order.begin(); first != order.end();) {
    const auto last = std::find_if(first, order.end(),
                                   [&](std::size_t i) { return storages[i] != storages[*first]; });
    if (last - first > 1) group(operands, {first, last});
    first = last;
  }
}

void Sharing::group(std::span<const Operand> operands,
                    std::span<const std::size_t> of_one_storage) {
  const Range limit{0, Elements(*operands[of_one_storage.front()].handle).storage.size()};
  FootprintIndex roots;
  for (const std::size_t i : of_one_storage) {
    Node& node = nodes_[i];
    const bool writes = operands[i].mode != Mode::kRead;
    for (int crossings = 0; crossings < kMostCrossings;) {
      std::size_t found = i;
      Footprint both;
      roots.find(node.group.bytes, [&](FootprintIndex::Id id) {
        const Node& other = nodes_[id];
        if (!other.group.bytes.overlaps(node.group.bytes)) return false;
        both = bounding(other.group.bytes, node.group.bytes, limit);
        if (writes || both.size() <= other.own_bytes + node.own_bytes) found = id;
        return found != i || ++crossings == kMostCrossings;
      });
      if (found == i) break;
      Node& other = nodes_[found];
      roots.erase(other.group.bytes, found);
      other.parent = i;
      // The corners of a bounding box can lie beyond all members, and then need not be kept.
      node.hull = node.hull.join(other.hull);
      if (node.hull.size() <= both.size()) both = node.hull;
      node.group = {std::move(both), node.group.members + other.group.members};
      node.own_bytes += other.own_bytes;
    }
    roots.insert(node.group.bytes, i);
  }
}

std::size_t Sharing::root_of(std::size_t node) noexcept {
  while (nodes_[node].parent != node)
    node = nodes_[node].parent = nodes_[nodes_[node].parent].parent;
  return node;
}

}  // namespace ferry::detail
