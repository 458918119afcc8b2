#include "ferry/tensor/detail/state/footprint_index.h"

#include <utility>

namespace ferry::detail {

/// The tree is a treap: sorted by key, and a heap by a hash of the key, which keeps it balanced.
struct FootprintIndex::Node {
  using Key = std::pair<std::size_t, Id>;

  Key key() const noexcept { return {own[0].begin, id}; }

  std::uint64_t priority() const noexcept {
    std::uint64_t hash = id;
    for (int round = 0; round < 3; ++round) hash = (hash ^ hash >> 31) * 0x9E3779B97F4A7C15 + 1;
    return hash;
  }

  void include(const Bounds& more, bool is_of_this_group) noexcept {
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = all[i].join(more[i]);
    one_group = one_group && is_of_this_group;
  }

  void summarise() noexcept {
    all = own;
    one_group = true;
    for (const Node* child : {left.get(), right.get()}) {
      if (child) include(child->all, child->one_group && child->group == group);
    }
  }

  /// Leaves the keys before `key` in `tree`, and returns the rest.
  static Tree split(Tree& tree, Key key) noexcept {
    if (!tree) return nullptr;
    if (tree->key() < key) {
      Tree rest = split(tree->right, key);
      tree->summarise();
      return rest;
    }
    Tree rest = std::move(tree);
    tree = std::move(rest->left);
    rest->left = split(tree, key);
    rest->summarise();
    return rest;
  }

  static Tree join(Tree low, Tree high) noexcept {
    if (!low || !high) return low ? std::move(low) : std::move(high);
    if (low->priority() > high->priority()) {
      low->right = join(std::move(low->right), std::move(high));
      low->summarise();
      return low;
    }
    high->left = join(std::move(low), std::move(high->left));
    high->summarise();
    return high;
  }

  static void insert(Tree& tree, Tree node) noexcept {
    if (tree && tree->priority() > node->priority()) {
      // This spares a look at the child that does not change.
      tree->include(node->own, node->group == tree->group);
      Tree& side = node->key() < tree->key() ? tree->left : tree->right;
      return insert(side, std::move(node));
    }
    node->right = split(tree, node->key());
    node->left = std::move(tree);
    tree = std::move(node);
    tree->summarise();
  }

  static void erase(Tree& tree, Key key) noexcept {
    if (tree->key() == key) {
      tree = join(std::move(tree->left), std::move(tree->right));
      return;
    }
    erase(key < tree->key() ? tree->left : tree->right, key);
    tree->summarise();
  }

  const Footprint* footprint;
  Id id;
  Group group;
  Bounds own;
  Bounds all = {};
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

  bool run(const Node* node) const {
    if (!node || !meets(node->all)) return false;
    const bool left_out = except != kNoGroup && node->group == except;
    if (left_out && node->one_group) return false;
    return (!left_out && meets(node->own) && found(node->id)) || run(node->left.get()) ||
           run(node->right.get());
  }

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
    // Learning means measuring every entry again, so a known stride is replaced only now and then.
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
  node->own = bounds_of(*node->footprint);
  node->summarise();
}

void FootprintIndex::insert(const Footprint& footprint, Id id, Group group) {
  learn_strides(footprint);
  Node::insert(root_, std::make_unique<Node>(Node{&footprint, id, group, bounds_of(footprint)}));
  ++size_;
}

void FootprintIndex::erase(const Footprint& footprint, Id id) noexcept {
  Node::erase(root_, {footprint.offset(), id});
  --size_;
}

bool FootprintIndex::find(const Footprint& footprint, FunctionRef<bool(Id)> found,
                          Group except) const {
  return Search{bounds_of(footprint), found, except}.run(root_.get());
}

}  // namespace ferry::detail
