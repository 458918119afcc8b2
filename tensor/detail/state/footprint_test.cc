// Footprints and their index, against plain lists of bytes.
#include "ferry/tensor/detail/state/footprint.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "ferry/tensor/detail/state/footprint_index.h"
#include "tests/support/footprints.h"

namespace ferry::testing {
namespace {

using detail::Footprint;
using detail::FootprintIndex;
using detail::Pieces;
using detail::Range;
using Bytes = std::vector<std::size_t>;

constexpr std::size_t kSize = 600;

Footprint box(std::size_t row, std::size_t column, std::size_t rows, std::size_t columns,
              std::size_t pitch = 100) {
  Footprint made({row * pitch + column, row * pitch + column + columns});
  made.repeat({rows, pitch});
  return made;
}

bool share_a_byte(const Footprint& a, const Footprint& b) {
  const Bytes others = bytes_of(b);
  return std::ranges::any_of(
      bytes_of(a), [&](std::size_t byte) { return std::ranges::binary_search(others, byte); });
}

Bytes sorted_bytes(const Pieces& pieces) {
  Bytes all;
  for (const Footprint& piece : pieces) std::ranges::copy(bytes_of(piece), std::back_inserter(all));
  std::ranges::sort(all);
  return all;
}

TEST(Footprint, MergesRepeatsThatContinue) {
  EXPECT_EQ(box(2, 0, 3, 100), Footprint(Range{200, 500}));
  Footprint planes = box(0, 5, 4, 2);
  planes.repeat({3, 400});
  EXPECT_EQ(planes, box(0, 5, 12, 2));
  EXPECT_EQ(to_string(planes), "bytes [5, 7) x 12 every 100");
}

TEST(Footprint, OverlapsExactly) {
  std::mt19937 random;
  for (int i = 0; i < 20000; ++i) {
    const Footprint a = random_footprint(random, kSize);
    const Footprint b = random_footprint(random, kSize);
    ASSERT_EQ(a.overlaps(b), share_a_byte(a, b)) << to_string(a) << " and " << to_string(b);
  }
  const std::size_t many = std::size_t{1} << 40;
  EXPECT_FALSE(box(0, 1, many, 1).overlaps(box(0, 2, many, 1)));
  EXPECT_FALSE(box(0, 1, many, 1).overlaps(box(0, 2, many, 1, 150)));
}

TEST(Footprint, ClipsCutsAndJoinsWithoutLosingAByte) {
  std::mt19937 random;
  for (int i = 0; i < 3000; ++i) {
    const Footprint whole = random_footprint(random, kSize);
    const Bytes bytes = bytes_of(whole);
    const std::size_t edge = random() % kSize;
    Pieces parts;
    for (const Range range : {Range{0, edge}, Range{edge, kSize}}) {
      whole.clip(range, [&](const Footprint& part) {
        EXPECT_TRUE(range.contains(part.hull()));
        append(parts, part);
      });
    }
    ASSERT_EQ(sorted_bytes(parts), bytes) << to_string(whole) << " at " << edge;
    ASSERT_EQ(whole.count_before(edge), std::ranges::lower_bound(bytes, edge) - bytes.begin());
    ASSERT_EQ(whole.nth(edge % bytes.size()), bytes[edge % bytes.size()]);

    Pieces again;
    for (const Pieces& list : cut(parts, 1 + edge)) {
      EXPECT_LE(total_size(list), 1 + edge);
      std::ranges::copy(list, std::back_inserter(again));
    }
    ASSERT_EQ(sorted_bytes(again), bytes);
  }
}

TEST(Footprint, ABoundingOneHoldsBothAtFixedStrides) {
  EXPECT_EQ(bounding(box(1, 8, 2, 4), box(2, 6, 3, 4), {0, kSize}), box(1, 6, 4, 6));
  EXPECT_EQ(bounding(box(1, 1, 3, 70), box(2, 60, 1, 20), {0, kSize}), box(1, 1, 3, 79));
  EXPECT_EQ(bounding(box(0, 24, 10, 8, 72), box(27, 0, 27, 8, 24), {0, 1440}),
            box(1, 0, 53, 8, 24));
  std::mt19937 random;
  for (int i = 0; i < 5000; ++i) {
    const Footprint part = random_footprint(random, kSize);
    const Footprint both = bounding(part, random_footprint(random, kSize), {0, kSize});
    ASSERT_TRUE(both.holds(part));
    ASSERT_LE(both.hull().end, kSize);
    const std::size_t start = both.count_before(part.offset());
    Footprint packed({start, start + part.width()});
    for (const detail::Repeat& repeat : part.repeats())
      packed.repeat({repeat.count, both.packed_stride(repeat.stride)});
    Bytes found = bytes_of(packed);
    for (std::size_t& byte : found) byte = both.nth(byte);
    ASSERT_EQ(found, bytes_of(part)) << to_string(part) << " in " << to_string(both);
  }
}

TEST(FootprintIndex, FindsAllThatOverlap) {
  std::mt19937 random;
  FootprintIndex index;
  std::map<FootprintIndex::Id, Footprint> entries;
  for (int i = 0; i < 3000; ++i) {
    const FootprintIndex::Id id = random() % 60;
    if (const auto old = entries.extract(id)) index.erase(old.mapped(), id);
    index.insert(entries[id] = random_footprint(random, kSize), id, 1 + id % 3);

    const Footprint asked = random_footprint(random, kSize);
    std::set<FootprintIndex::Id> found;
    index.find(asked, [&](FootprintIndex::Id each) { return !found.insert(each).second; }, 1);
    for (const auto& [each, footprint] : entries) {
      if (each % 3 == 0 || footprint.overlaps(asked)) {
        ASSERT_EQ(found.contains(each), each % 3 != 0);
      }
    }
  }
}

TEST(FootprintIndex, TellsColumnsApart) {
  FootprintIndex index;
  Pieces columns(1000);
  for (std::size_t i = 0; i < 1000; ++i) index.insert(columns[i] = box(0, i, 50, 1, 1000), i);
  Bytes found;
  index.find(box(7, 500, 2, 1, 1000), [&](FootprintIndex::Id id) {
    found.push_back(id);
    return false;
  });
  EXPECT_EQ(found, Bytes{500});
}

}  // namespace
}  // namespace ferry::testing
