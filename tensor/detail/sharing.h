// Which operands of one request must share memory.
#pragma once

#include <span>

#include "ferry/tensor/detail/elements.h"

namespace ferry::detail {

/// Operands that overlap, also by way of others, are given one copy, so that work in place sees its
/// own writes. Reads alone stay apart if that takes less memory, as for a row and a column.
struct Group {
  Footprint bytes;  // It holds those of all members.
  std::size_t members = 0;
  /// Set by whoever places the first member.
  Copy* copy = nullptr;
};

class Sharing {
 public:
  explicit Sharing(std::span<const Operand> operands);

  /// Whether it is known that no operand shares.
  bool empty() const noexcept { return nodes_.empty(); }
  /// Null for an operand that shares with no other.
  Group* group_of(std::size_t operand) noexcept {
    if (empty()) return nullptr;
    Group& group = nodes_[root_of(operand)].group;
    return group.members > 1 ? &group : nullptr;
  }

 private:
  struct Node {
    Group group;
    std::size_t parent;     // Itself, if it is its group's root.
    std::size_t own_bytes;  // The memory that the members would take apart.
    Range hull = {};        // From the first byte of any member to the last.
  };

  void group(std::span<const Operand> operands, std::span<const std::size_t> of_one_storage);
  std::size_t root_of(std::size_t node) noexcept;

  std::vector<Node> nodes_;  // One for each operand, or none if no two overlap.
};

}  // namespace ferry::detail
