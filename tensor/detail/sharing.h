// Which operands of one request must share memory.
#pragma once

#include <span>

#include "ferry/tensor/detail/elements.h"

namespace ferry::detail {

/// Operands that overlap, directly or through others. They get one copy, so that work in place sees
/// its own writes. Operands that are only read stay apart if that takes less memory, as for a row
/// and a column.
struct Group {
  Footprint bytes;  // Contains the bytes of all members.
  std::size_t members = 0;
  /// Set when the first member is given a copy.
  Copy* copy = nullptr;
};

class Sharing {
 public:
  explicit Sharing(std::span<const Operand> operands);

  /// If true, no two operands share a copy.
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
    std::size_t parent;  // A union-find link. A group's root is its own parent.
    Footprint own = {};  // The bytes of this operand alone.
    Range hull = {};     // From the first byte of any member to the last.
  };

  void join_for_writes(std::span<const Operand> operands,
                       std::span<const std::size_t> of_one_storage, Range limit);
  void join_to_save_memory(std::span<const std::size_t> of_one_storage, Range limit);
  /// The footprint that the groups `a` and `b` would need if they were joined.
  Footprint around(std::size_t a, std::size_t b, Range limit) const;
  void join(std::size_t root, std::size_t other, Footprint both);
  std::size_t root_of(std::size_t node) noexcept;

  std::vector<Node> nodes_;  // One for each operand, or none if no two overlap.
};

}  // namespace ferry::detail
