// Half-open ranges of bytes, and sorted lists of them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace ferry::detail {

struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::size_t size() const noexcept { return end - begin; }
  bool empty() const noexcept { return begin >= end; }
  bool overlaps(Range other) const noexcept { return begin < other.end && other.begin < end; }
  bool contains(Range other) const noexcept { return begin <= other.begin && other.end <= end; }
  Range clip(Range other) const noexcept {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  bool operator==(const Range&) const = default;
};

/// In rising order, with a gap between each and the next.
using Ranges = std::vector<Range>;

/// Adds `range`, which starts at or after the end of the last.
inline void append(Ranges& ranges, Range range) {
  if (!ranges.empty() && ranges.back().end == range.begin) {
    ranges.back().end = range.end;
  } else {
    ranges.push_back(range);
  }
}

inline Range hull(const Ranges& ranges) noexcept {
  return {ranges.front().begin, ranges.back().end};
}

inline std::size_t total_size(const Ranges& ranges) noexcept {
  std::size_t total = 0;
  for (const Range range : ranges) total += range.size();
  return total;
}

/// Into lists of `bytes` each, rounded up to whole pages, and a last with the rest.
inline std::vector<Ranges> cut(const Ranges& ranges, std::size_t bytes) {
  std::vector<Ranges> lists;
  std::size_t room = 0;
  for (Range range : ranges) {
    while (!range.empty()) {
      if (room == 0) {
        lists.emplace_back();
        room = (bytes + 4095) / 4096 * 4096;
      }
      const std::size_t size = std::min(room, range.size());
      lists.back().push_back({range.begin, range.begin + size});
      range.begin += size;
      room -= size;
    }
  }
  return lists;
}

}  // namespace ferry::detail
