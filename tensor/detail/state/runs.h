// A range of bytes divided into runs, each with one value.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "ferry/tensor/detail/state/footprint.h"

namespace ferry::detail {

/// The runs lie side by side in short arrays, the leaves. So walking a thousand of them reads a few
/// kilobytes in order, and an insertion among a million moves only one leaf.
template <class Value>
class Runs {
 public:
  struct Run {
    std::size_t end;
    Value value;
  };
  /// Valid until the next `isolate` or `join`.
  struct Cursor {
    std::size_t leaf = 0;
    std::size_t index = 0;
  };

  Runs() = default;
  /// One run, of the bytes [0, end).
  Runs(std::size_t end, Value value) : ends_{end}, leaves_(1), size_(1) {
    leaves_[0].reserve(4);
    leaves_[0].push_back({end, std::move(value)});
  }

  std::size_t size() const noexcept { return size_; }
  std::size_t end() const noexcept { return ends_.back(); }

  const Value& value(Cursor at) const noexcept { return leaves_[at.leaf][at.index].value; }
  Value& value(Cursor at) noexcept { return leaves_[at.leaf][at.index].value; }
  Range range(Cursor at) const noexcept {
    const Leaf& leaf = leaves_[at.leaf];
    return {at.index != 0 ? leaf[at.index - 1].end : begin_of(at.leaf), leaf[at.index].end};
  }
  Cursor next(Cursor at) const noexcept {
    return at.index + 1 < leaves_[at.leaf].size() ? Cursor{at.leaf, at.index + 1}
                                                  : Cursor{at.leaf + 1, 0};
  }

  /// The run that holds `byte`. The search starts from the last result, because pieces are usually
  /// visited in order.
  Cursor find(std::size_t byte) const noexcept {
    if (byte >= ends_[near_.leaf] || byte < begin_of(near_.leaf)) near_ = guess(byte);
    const Run* const runs = leaves_[near_.leaf].data();
    std::size_t index = near_.index;
    while (runs[index].end <= byte) ++index;
    while (index != 0 && runs[index - 1].end > byte) --index;
    near_.index = index;
    return {near_.leaf, index};
  }

  /// Whether `test(part, value)` holds for the part of each run that lies in `wanted`.
  template <class Test>
  bool all(Range wanted, Test test) const {
    std::size_t begin = wanted.begin;
    for (Cursor at = find(begin);; at = {at.leaf + 1, 0}) {
      for (const Run& run : std::span(leaves_[at.leaf]).subspan(at.index)) {
        if (!test(Range{begin, std::min(run.end, wanted.end)}, run.value)) return false;
        if (run.end >= wanted.end) return true;
        begin = run.end;
      }
    }
  }

  /// Calls `visitor(range, value)` for the runs from `at` on, until it returns false. Returns where
  /// it stopped. It must stop at the last run at the latest.
  template <class Visitor>
  Cursor advance(Cursor at, Visitor visitor) {
    for (std::size_t begin = range(at).begin;; at = {at.leaf + 1, 0}) {
      Leaf& leaf = leaves_[at.leaf];
      for (Run *run = &leaf[at.index], *const end = leaf.data() + leaf.size(); run != end; ++run) {
        if (!visitor(Range{begin, run->end}, run->value))
          return near_ = {at.leaf, static_cast<std::size_t>(run - leaf.data())};
        begin = run->end;
      }
    }
  }

  /// Splits the run at `at` so that `part` of it is a run by itself, and returns that.
  Cursor isolate(Cursor at, Range part) {
    const Range whole = range(at);
    if (whole.begin < part.begin) at = next(split(at, part.begin));
    return part.end < whole.end ? split(at, part.end) : at;
  }

  /// Joins neighbours that are `equal`, in `changed` and at its edges.
  template <class Equal>
  void join(Range changed, Equal equal) noexcept {
    if (size_ == 1) return;
    Cursor at = find(changed.begin == 0 ? 0 : changed.begin - 1);
    near_ = {at.leaf, 0};
    for (bool more = true; more; at = {at.leaf + 1, 0}) {
      Leaf& leaf = leaves_[at.leaf];
      Run* kept = &leaf[at.index];
      Run* read = kept + 1;
      for (const Run* const end = leaf.data() + leaf.size();
           read != end && kept->end <= changed.end; ++read) {
        if (equal(kept->value, read->value)) {
          kept->end = read->end;
        } else if (++kept != read) {
          std::swap(*kept, *read);
        }
      }
      size_ -= read - kept - 1;
      leaf.erase(leaf.begin() + (kept + 1 - leaf.data()), leaf.begin() + (read - leaf.data()));
      more = ends_[at.leaf] <= changed.end && at.leaf + 1 < leaves_.size();
      if (!more || !equal(leaf.back().value, leaves_[at.leaf + 1].front().value)) continue;
      // The two runs are equal, so drop this one, and the next leaf's first run covers its bytes.
      leaf.pop_back();
      --size_;
      ends_[at.leaf] = leaf.empty() ? begin_of(at.leaf) : leaf.back().end;
    }
    remove_empty_leaves(near_.leaf, at.leaf);
  }

  /// Calls `visitor(run)` for each, in order.
  template <class Visitor>
  void for_each(Visitor visitor) {
    for (Leaf& leaf : leaves_) std::ranges::for_each(leaf, visitor);
  }

 private:
  using Leaf = std::vector<Run>;
  static constexpr std::size_t kLargestLeaf = 64;

  std::size_t begin_of(std::size_t leaf) const noexcept { return leaf == 0 ? 0 : ends_[leaf - 1]; }

  /// Finds the leaf of `byte`, and guesses its run as if the leaf's runs were equally long. A
  /// binary search in the leaf would miss the cache several times.
  [[gnu::noinline]] Cursor guess(std::size_t byte) const noexcept {
    std::size_t leaf = std::min(ends_.size() - 1, byte / (end() / ends_.size()));
    leaf += byte >= ends_[leaf];
    if (byte >= ends_[leaf] || byte < begin_of(leaf))
      leaf = std::ranges::upper_bound(ends_, byte) - ends_.begin();
    const std::size_t count = leaves_[leaf].size();
    const std::size_t mean = (ends_[leaf] - begin_of(leaf)) / count;
    return {leaf, std::min(count - 1, (byte - begin_of(leaf)) / mean)};
  }

  /// Splits the run at `byte`, and returns the first of the two parts.
  Cursor split(Cursor at, std::size_t byte) {
    if (leaves_[at.leaf].size() == kLargestLeaf) at = split_leaf(at);
    Leaf& leaf = leaves_[at.leaf];
    leaf.insert(leaf.begin() + at.index, {byte, leaf[at.index].value});
    ++size_;
    return near_ = at;
  }

  Cursor split_leaf(Cursor at) {
    constexpr std::size_t kHalf = kLargestLeaf / 2;
    // All that can fail comes first.
    Leaf upper;
    upper.reserve(kHalf);
    if (leaves_.size() == std::min(leaves_.capacity(), ends_.capacity())) {
      leaves_.reserve(2 * leaves_.size());
      ends_.reserve(2 * leaves_.size());
    }
    Leaf& lower = leaves_[at.leaf];
    std::move(lower.begin() + kHalf, lower.end(), std::back_inserter(upper));
    lower.erase(lower.begin() + kHalf, lower.end());
    ends_.insert(ends_.begin() + at.leaf, lower.back().end);
    leaves_.insert(leaves_.begin() + at.leaf + 1, std::move(upper));
    return near_ = at.index < kHalf ? at : Cursor{at.leaf + 1, at.index - kHalf};
  }

  void remove_empty_leaves(std::size_t first, std::size_t last) noexcept {
    std::size_t kept = first;
    for (std::size_t i = first; i < last; ++i) {
      if (leaves_[i].empty()) continue;
      leaves_[kept].swap(leaves_[i]);
      ends_[kept++] = ends_[i];
    }
    leaves_.erase(leaves_.begin() + kept, leaves_.begin() + last);
    ends_.erase(ends_.begin() + kept, ends_.begin() + last);
  }

  std::vector<std::size_t> ends_;  // The end of each leaf's last run.
  std::vector<Leaf> leaves_;       // None is empty.
  std::size_t size_ = 0;
  mutable Cursor near_;
};

}  // namespace ferry::detail
