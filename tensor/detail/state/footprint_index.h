// Finding the footprints that may overlap another, among many.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "ferry/tensor/detail/state/footprint.h"

namespace ferry::detail {

/// A balanced tree in the order of offsets, where each node knows the bounds of all below it.
///
/// The hulls of a matrix's columns all overlap, so hulls alone would not tell them apart. The
/// bounds therefore also say where a footprint lies within a row, for the first few strides that
/// the index has seen.
class FootprintIndex {
 public:
  /// The caller's name for an entry. No two entries have the same.
  using Id = std::uintptr_t;
  /// Entries of one group can be left out of a search without being looked at.
  using Group = std::uint64_t;
  static constexpr Group kNoGroup = 0;

  FootprintIndex() noexcept;
  ~FootprintIndex();
  FootprintIndex(const FootprintIndex&) = delete;
  FootprintIndex& operator=(const FootprintIndex&) = delete;

  /// `footprint` must stay where it is, unchanged, until it is erased.
  void insert(const Footprint& footprint, Id id, Group group = kNoGroup);
  void erase(const Footprint& footprint, Id id) noexcept;

  /// Calls `found(id)` for each entry that overlaps `footprint`, and perhaps for some that only
  /// come near, until it returns true. Returns whether it did. `found` must not change the index.
  bool find(const Footprint& footprint, FunctionRef<bool(Id)> found, Group except = kNoGroup) const;

 private:
  static constexpr std::size_t kStrides = 3;
  /// The hull, and then for each of `strides_`, the range of the bytes' offsets modulo that stride.
  using Bounds = std::array<Range, kStrides + 1>;
  struct Node;
  using Tree = std::unique_ptr<Node>;
  struct Search;

  Bounds bounds_of(const Footprint& footprint) const noexcept;
  void learn_strides(const Footprint& footprint) noexcept;
  void measure_again(Node* node) const noexcept;

  Tree root_;
  std::array<std::size_t, kStrides> strides_{};
  std::size_t stride_count_ = 0;
  std::size_t size_ = 0;
  std::size_t inserts_since_learning_ = 0;
};

}  // namespace ferry::detail
