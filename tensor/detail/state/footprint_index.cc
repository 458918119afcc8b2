#include "ferry/tensor/detail/state/footprint_index.h"

#include <utility>

namespace ferry::detail {

/// The tree is a treap: sorted by key, and a heap by a hash of the key, which keeps it balanced.
struct FootprintIndex::Node {
  using Key = std::pair<std::size_t, Id>;

  Key key() const noexcept { return {footprint->offset(), id}; }

  std::uint64_t priority() const noexcept {
    std::uint64_t hash = id;
    for (int round = 0; round < 3; ++round) hash = (hash ^ hash >> 31) * 0x9E3779B97F4A7C15 + 1;
    return hash;
  }

  void include(const Bounds& more, bool is_of_this_group) noexcept {
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = all[i].join(more[i]);
    one_group = one_group && is_of_this_group;
  }

  void summarise(const FootprintIndex& index) noexcept {
    all = index.bounds_of(*footprint);
    one_group = true;
    for (const Node* child : {left.get(), right.get()}) {
      if (child) include(child->all, child->one_group && child->group == group);
    }
  }

  /// Leaves the keys before `key` in `tree`, and returns the rest.
  static Tree split(const FootprintIndex& index, Tree& tree, Key key) noexcept {
    if (!tree) return nullptr;
    if (tree->key() < key) {
      Tree rest = split(index, tree->right, key);
      tree->summarise(index);
      return rest;
    }
    Tree rest = std::move(tree);
    tree = std::move(rest->left);
    rest->left = split(index, tree, key);
    rest->summarise(index);
    return rest;
  }

  static Tree join(const FootprintIndex& index, Tree low, Tree high) noexcept {
    if (!low || !high) return low ? std::move(low) : std::move(high);
    if (low->priority() > high->priority()) {
      low->right = join(index, std::move(low->right), std::move(high));
      low->summarise(index);
      return low;
    }
    high->left = join(index, std::move(low), std::move(high->left));
    high->summarise(index);
    return high;
  }

  static void insert(const FootprintIndex& index, Tree& tree, Tree node) noexcept {
    if (tree && tree->priority() > node->priority()) {
      // Widening the bounds here is cheaper than `summarise`, which would read the other child too.
      tree->include(node->all, node->group == tree->group);
      Tree& side = node->key() < tree->key() ? tree->left : tree->right;
      return insert(index, side, std::move(node));
    }
    node->right = split(index, tree, node->key());
    node->left = std::move(tree);
    tree = std::move(node);
    tree->summarise(index);
  }

  static void erase(const FootprintIndex& index, Tree& tree, Key key) noexcept {
    if (tree->key() == key) {
      tree = join(index, std::move(tree->left), std::move(tree->right));
      return;
    }
    erase(index, key < tree->key() ? tree->left : tree->right, key);
    tree->summarise(index);
  }

  const Footprint* footprint;
  Id id;
  Group group;
  Bounds all;             // The bounds of this entry and all below it.
  bool one_group = true;  // All below it are of its group.
  Tree left = nullptr;
  Tree right = nullptr;
};

struct FootprintIndex::Search {
  bool meets(const Bounds& other) const noexcept {
    for (std::size_t i = 0; i < bounds.size(); ++i) {
      if (!bounds[i].overlaps(other[i])) return false;
    }
    return true;
  }

  bool meets_entry(const Node& node) const noexcept {
    return bounds[0].overlaps(node.footprint->hull()) && meets(index.bounds_of(*node.footprint));
  }

  bool run(const Node* node) const {
    if (!node || !meets(node->all)) return false;
    const bool left_out = except != kNoGroup && node->group == except;
    if (left_out && node->one_group) return false;
    return (!left_out && meets_entry(*node) && found(node->id)) || run(node->left.get()) ||
           run(node->right.get());
  }

  const FootprintIndex& index;
  Bounds bounds;
  FunctionRef<bool(Id)> found;
  Group except;
};

FootprintIndex::FootprintIndex() noexcept = default;
FootprintIndex::~FootprintIndex() = default;

FootprintIndex::Bounds FootprintIndex::bounds_of(const Footprint& footprint) const noexcept {
  Bounds bounds;
  bounds.fill({0, SIZE_MAX});
  bounds[0] = footprint.hull();
  for (std::size_t i = 0; i < stride_count_; ++i) {
    const std::size_t begin = footprint.offset() % strides_[i];
    std::size_t end = begin + footprint.width();
    for (const Repeat& repeat : footprint.repeats())
      end += (repeat.count - 1) * (repeat.stride % strides_[i]);
    if (end <= strides_[i]) bounds[i + 1] = {begin, end};
  }
  return bounds;
}

void FootprintIndex::learn_strides(const Footprint& footprint) noexcept {
  ++inserts_since_learning_;
  bool learned = false;
  for (const Repeat& repeat : footprint.repeats()) {
    if (std::ranges::find(strides_, repeat.stride) != strides_.end()) continue;
    // A new stride means computing every entry's bounds again, so a known stride is replaced only
    // now and then.
    if (stride_count_ == kStrides && 2 * inserts_since_learning_ < size_) break;
    std::shift_right(strides_.begin(), strides_.end(), 1);
    strides_[0] = repeat.stride;
    stride_count_ = std::min(stride_count_ + 1, kStrides);
    learned = true;
  }
  if (!learned) return;
  inserts_since_learning_ = 0;
  measure_again(root_.get());
}

void FootprintIndex::measure_again(Node* node) const noexcept {
  if (!node) return;
  measure_again(node->left.get());
  measure_again(node->right.get());
  node->summarise(*this);
}

void FootprintIndex::insert(const Footprint& footprint, Id id, Group group) {
  learn_strides(footprint);
  Node::insert(*this, root_,
               std::make_unique<Node>(Node{&footprint, id, group, bounds_of(footprint)}));
  ++size_;
}

void FootprintIndex::erase(const Footprint& footprint, Id id) noexcept {
  Node::erase(*this, root_, {footprint.offset(), id});
  --size_;
}

bool FootprintIndex::find(const Footprint& footprint, FunctionRef<bool(Id)> found,
                          Group except) const {
  return Search{*this, bounds_of(footprint), found, except}.run(root_.get());
}

}  // namespace ferry::detail
