// The map of cells, against an array with one entry for each byte.
#include "ferry/tensor/detail/state/cell_map.h"

#include <gtest/gtest.h>

#include "ferry/tensor/detail/state/missing.h"
#include "tests/support/footprints.h"

namespace ferry::testing {
namespace {

using detail::Cell;
using detail::CellMap;
using detail::Content;
using detail::Footprint;
using detail::Pieces;
using detail::Range;

/// Two states that forgetting finished work leaves alone, in each of two fields.
int state_of(const Cell& cell) { return 2 * (cell.content == Content::kHeld) + cell.exclusive; }

void set(CellMap& map, const Footprint& bytes, int state, int unless = -1) {
  map.update(
      {&bytes, 1}, [&](const Cell& cell) { return state_of(cell) != unless; },
      [&](Cell& cell) {
        cell.content = state >= 2 ? Content::kHeld : Content::kStale;
        cell.exclusive = state % 2 == 1;
      });
}

TEST(CellMap, IsExactForAnyMixOfFootprints) {
  std::mt19937 random;
  for (int round = 0; round < 150; ++round) {
    const std::size_t size = round % 10 == 0 ? 5000 : 700;
    CellMap map(size);
    std::vector<int> model(size);
    for (int step = 0; step < 40; ++step) {
      const Footprint changed = random_footprint(random, size);
      const int state = static_cast<int>(random() % 4);
      const int unless = static_cast<int>(random() % 8);
      set(map, changed, state, unless);
      for (const std::size_t byte : bytes_of(changed)) {
        if (model[byte] != unless) model[byte] = state;
      }

      const Footprint asked = step % 8 == 0 ? Range{0, size} : random_footprint(random, size);
      std::vector<std::size_t> seen;
      map.visit(asked, [&](const Footprint& piece, const Cell& cell) {
        for (const std::size_t byte : bytes_of(piece)) {
          if (state_of(cell) == model[byte]) seen.push_back(byte);
        }
      });
      std::ranges::sort(seen);
      ASSERT_EQ(seen, bytes_of(asked)) << "round " << round << ", step " << step;
      ASSERT_EQ(map.all(asked, [&](const Cell& cell) { return state_of(cell) != 0; }),
                std::ranges::all_of(seen, [&](std::size_t byte) { return model[byte] != 0; }));
    }
    set(map, Range{0, size}, 2);
    ASSERT_LE(map.weight(), 1);
  }
}

TEST(CellMap, ChangesManyFragmentsAtOnce) {
  constexpr std::size_t kSize = 20000;
  std::mt19937 random;
  CellMap map(kSize);
  std::vector<int> model(kSize);
  for (int round = 0; round < 60; ++round) {
    const int state = static_cast<int>(random() % 4);
    const auto is_odd = [](const Cell& cell) { return cell.exclusive; };
    // Either whole runs, as a transfer has, or pieces that start and end anywhere.
    Pieces pieces = round % 3 == 2 ? map.select(Range{0, kSize}, is_odd) : Pieces();
    for (std::size_t at = random() % 50; round % 3 != 2 && at + 9 < kSize;
         at += 9 + random() % (1 + 20 * round))
      pieces.emplace_back(Range{at, at + 1 + random() % 9});
    map.update(
        pieces, [](const Cell&) { return true; },
        [&](Cell& cell) {
          cell = {state >= 2 ? Content::kHeld : Content::kStale, state % 2 == 1};
        });
    for (const Footprint& piece : pieces) std::fill_n(&model[piece.offset()], piece.size(), state);
    std::vector<int> found(kSize);
    map.visit(Range{0, kSize}, [&](const Footprint& piece, const Cell& cell) {
      std::fill_n(&found[piece.offset()], piece.size(), state_of(cell));
    });
    ASSERT_EQ(found, model) << "round " << round;
  }
}

TEST(CellMap, DoesNotGrowWithTheRowsOfABox) {
  const auto weight = [](std::size_t side) {
    // The array starts in the middle of a row of the map's patterns.
    constexpr std::size_t kStart = 37;
    CellMap map(kStart + side * side * side);
    for (std::size_t i = 0; i < 3; ++i) {
      const std::size_t corner = kStart + i * side / 4 * (side * side + side + 1);
      Footprint cube({corner, corner + side / 2});
      cube.repeat({side / 2, side});
      cube.repeat({side / 2, side * side});
      set(map, cube, 1 + static_cast<int>(i));
    }
    return map.weight();
  };
  EXPECT_LT(weight(256), 100);
  EXPECT_EQ(weight(1 << 20), weight(256));
}

TEST(CellMap, DoesNotGrowAsRowsTimesColumns) {
  constexpr std::size_t kSide = 400;
  std::mt19937 random;
  CellMap map(kSide * kSide);
  std::vector<int> model(kSide * kSide);
  for (std::size_t step = 0; step < kSide; ++step) {
    const std::size_t index = random() % kSide;
    Footprint line = Range{index * kSide, (index + 1) * kSide};
    if (step % 2 == 0) {
      line = Range{index, index + 1};
      line.repeat({kSide, kSide});
    }
    // As an access does: first the stale pieces arrive, and then all of it is written.
    map.update(
        map.select(line, [](const Cell& cell) { return state_of(cell) == 0; }),
        [](const Cell&) { return true; }, [](Cell& cell) { cell.content = Content::kHeld; });
    for (const std::size_t byte : bytes_of(line)) model[byte] |= 2;
    if (step % 40 < 2) {
      std::vector<int> found(model.size());
      map.visit(Range{0, model.size()}, [&](const Footprint& piece, const Cell& cell) {
        for (const std::size_t byte : bytes_of(piece)) found[byte] = state_of(cell);
      });
      ASSERT_TRUE(found == model) << "step " << step;
    }
    set(map, line, 3, 3);
    for (const std::size_t byte : bytes_of(line)) model[byte] = 3;
  }
  EXPECT_LT(map.weight(), 10 * kSide);
}

TEST(Missing, GivesEachByteToTheFirstCopyThatHasIt) {
  constexpr std::size_t kSize = 500;
  std::mt19937 random;
  for (const std::size_t copies : {2, 20, 2, 20, 2, 20}) {
    std::vector<bool> wanted(kSize, true);
    detail::Missing missing({Range{0, kSize}}, copies, kSize);
    for (std::size_t i = 0; i < copies; ++i) {
      const Footprint extent = random_footprint(random, kSize);
      CellMap cells(kSize);
      set(cells, extent, 2);
      std::size_t expected = 0;
      for (const std::size_t byte : bytes_of(extent)) {
        expected += wanted[byte];
        wanted[byte] = false;
      }
      const auto has = [](const Cell& cell) { return cell.is_current(); };
      EXPECT_EQ(total_size(missing.take(cells, extent, has)), expected);
    }
    EXPECT_EQ(total_size(missing.rest()), std::ranges::count(wanted, true));
    EXPECT_EQ(missing.empty(), std::ranges::count(wanted, true) == 0);
  }
}

}  // namespace
}  // namespace ferry::testing
