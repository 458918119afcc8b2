#include "ferry/tensor/detail/sharing.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kFewOperands = 8;
// A group gives up its search for another to join after it has rejected this many that overlap it.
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
    Node& node = nodes_.emplace_back(Node{{{}, 1}, i});
    if (operands[i].handle->size_bytes() == 0) continue;
    const Elements elements(*operands[i].handle);
    node.group.bytes = node.own = elements.bytes;
    node.hull = elements.bytes.hull();
    storages[i] = &elements.storage;
    order.push_back(i);
  }
  std::ranges::stable_sort(order, {}, [&](std::size_t i) {
    return std::pair(reinterpret_cast<std::uintptr_t>(storages[i]),
                     operands[i].mode != Mode::kRead);
  });
  for (auto first = order.begin(); first != order.end();) {
    const auto last = std::find_if(first, order.end(),
                                   [&](std::size_t i) { return storages[i] != storages[*first]; });
    if (last - first > 1) {
      const Range limit{0, storages[*first]->size()};
      if (operands[*std::prev(last)].mode != Mode::kRead)
        join_for_writes(operands, {first, last}, limit);
      join_to_save_memory({first, last}, limit);
    }
    first = last;
  }
}

/// Joins each operand that writes to every group that it overlaps. The writers come last in
/// `of_one_storage`.
void Sharing::join_for_writes(std::span<const Operand> operands,
                              std::span<const std::size_t> of_one_storage, Range limit) {
  FootprintIndex roots;
  FootprintIndex members;
  for (const std::size_t i : of_one_storage) {
    const Footprint& own = nodes_[i].own;
    std::size_t found = i;
    // A group's bounding box has corners that no member uses, so test the members too.
    const auto is_touched = [&](FootprintIndex::Id root) {
      found = root;
      const Group& group = nodes_[root].group;
      if (!group.bytes.overlaps(own)) return false;
      return group.members == 1 || members.find(own, [&](FootprintIndex::Id id) {
        return root_of(id) == root && nodes_[id].own.overlaps(own);
      });
    };
    while (operands[i].mode != Mode::kRead && roots.find(own, is_touched)) {
      roots.erase(nodes_[found].group.bytes, found);
      join(i, found, around(i, found, limit));
    }
    roots.insert(nodes_[i].group.bytes, i);
    members.insert(own, i);
  }
}

/// Joins groups that overlap, where one block takes no more memory than two.
void Sharing::join_to_save_memory(std::span<const std::size_t> of_one_storage, Range limit) {
  FootprintIndex roots;
  for (const std::size_t i : of_one_storage) {
    if (nodes_[i].parent != i) continue;
    const Footprint& bytes = nodes_[i].group.bytes;
    for (int crossings = 0; crossings < kMostCrossings;) {
      std::size_t found = i;
      Footprint both;
      roots.find(bytes, [&](FootprintIndex::Id id) {
        const Footprint& other = nodes_[id].group.bytes;
        if (!other.overlaps(bytes)) return false;
        both = around(i, id, limit);
        if (both.size() <= Pool::rounded(other.size()) + Pool::rounded(bytes.size())) found = id;
        return found != i || ++crossings == kMostCrossings;
      });
      if (found == i) break;
      roots.erase(nodes_[found].group.bytes, found);
      join(i, found, std::move(both));
    }
    roots.insert(bytes, i);
  }
}

Footprint Sharing::around(std::size_t a, std::size_t b, Range limit) const {
  const Footprint box = bounding(nodes_[b].group.bytes, nodes_[a].group.bytes, limit);
  // A bounding box can reach beyond the first or last byte of any member. The plain range between
  // those bytes may then be smaller.
  const Range hull = nodes_[a].hull.join(nodes_[b].hull);
  return hull.size() <= box.size() ? hull : box;
}

void Sharing::join(std::size_t root, std::size_t other, Footprint both) {
  Node& node = nodes_[root];
  nodes_[other].parent = root;
  node.hull = node.hull.join(nodes_[other].hull);
  node.group = {std::move(both), node.group.members + nodes_[other].group.members};
}

std::size_t Sharing::root_of(std::size_t node) noexcept {
  while (nodes_[node].parent != node)
    node = nodes_[node].parent = nodes_[nodes_[node].parent].parent;
  return node;
}

}  // namespace ferry::detail
