// The contract for `IPitchedCopies`.
#include <random>

#include "tests/conformance/fixture.h"

namespace ferry::conformance {
namespace {

using Boxes = std::vector<PitchedRegion>;

class PitchedCopies : public OnDevice {
 protected:
  void SetUp() override {
    if (!offered) GTEST_SKIP() << "not offered: boxes are copied as a region for each row";
  }

  /// Calls `visit(source_offset, target_offset, width)` for each row.
  template <class Visit>
  static void for_each_row(const Boxes& boxes, Visit visit) {
    for (const auto& [source, target, width, rows, planes] : boxes) {
      for (std::size_t p = 0; p < planes.count; ++p) {
        for (std::size_t r = 0; r < rows.count; ++r) {
          visit(source + p * planes.source_pitch + r * rows.source_pitch,
                target + p * planes.target_pitch + r * rows.target_pitch, width);
        }
      }
    }
  }

  /// What `target` must hold after a call. One that was declined must have changed nothing.
  static Bytes after(SyncResult result, Bytes target, const Bytes& source, const Boxes& boxes) {
    if (result == SyncResult::kNoRoute) return target;
    for_each_row(boxes, [&](std::size_t from, std::size_t to, std::size_t width) {
      std::copy_n(source.data() + from, width, target.data() + to);
    });
    return target;
  }

  SyncResult upload(const boost::any& target, const HostBuffer& source, const Boxes& boxes) {
    return offered->pitched_in(target, backend_of(host()), source.memory, boxes,
                               backend_of(stream));
  }

  SyncResult download(const boost::any& source, const HostBuffer& target, const Boxes& boxes) {
    return offered->pitched_out(source, backend_of(host()), target.memory, boxes,
                                backend_of(stream));
  }

  bool reaches_itself(const boost::any& memory) {
    return backend.sync_out(memory, backend, memory, {}, backend_of(stream)) ==
           SyncResult::kEnqueued;
  }

  /// Copies the boxes up, down and within the device, and compares every byte of each target. The
  /// device's memory ends with the last row. Host memory is pinned whole, or only in
  /// `pinned_parts`.
  void check(const Boxes& boxes, const std::optional<std::vector<std::size_t>>& pinned_parts = {}) {
    std::size_t source_size = 1;
    std::size_t target_size = 1;
    for_each_row(boxes, [&](std::size_t from, std::size_t to, std::size_t width) {
      source_size = std::max(source_size, from + width);
      target_size = std::max(target_size, to + width);
    });
    Probe scratch(device);
    const auto on_host = [&](const Bytes& contents) {
      return pinned_parts ? scratch.buffer(contents, *pinned_parts) : scratch.buffer(contents);
    };
    const Bytes source = noise(source_size, 1);
    const Bytes guard = noise(target_size, 2);
    const boost::any on_device = scratch.allocate(source);
    const boost::any up = scratch.allocate(guard);
    const boost::any within = scratch.allocate(guard);
    const HostBuffer down = on_host(guard);

    const SyncResult went_up = upload(up, on_host(source), boxes);
    const SyncResult went_down = download(on_device, down, boxes);
    const SyncResult went_within =
        reaches_itself(on_device)
            ? offered->pitched_out(on_device, backend, within, boxes, backend_of(stream))
            : SyncResult::kNoRoute;
    stream.synchronize();
    EXPECT_TRUE(same(scratch.contents(up, target_size), after(went_up, guard, source, boxes)))
        << "from the host";
    EXPECT_TRUE(same(down.contents(), after(went_down, guard, source, boxes))) << "to the host";
    EXPECT_TRUE(
        same(scratch.contents(within, target_size), after(went_within, guard, source, boxes)))
        << "within the device";
  }

  IPitchedCopies* const offered = find_extension<IPitchedCopies>(backend);
};
FERRY_FOR_EACH_DEVICE(PitchedCopies);

TEST_P(PitchedCopies, MoveThinAndWideRows) {
  for (const std::size_t width : {1, 2, 3, 4, 7, 8, 12, 16, 24, 33, 64, 200, 4096}) {
    SCOPED_TRACE(width);
    check({{width, 0, width, {width < 4096 ? 1100U : 20U, 3 * width, 2 * width}}});
  }
}

TEST_P(PitchedCopies, PackAndUnpack) {
  check({{40, 0, 8, {2000, 64, 8}}});
  check({{0, 40, 8, {2000, 8, 64}}});
  check({{3, 5, 8, {10, 8, 8}, {7, 80, 80}}});
}

TEST_P(PitchedCopies, TakeAnyAlignment) {
  for (const std::size_t odd : {1, 2, 4, 8}) {
    SCOPED_TRACE(odd);
    check({{odd, 0, 32, {9, 64, 48}}, {0, 512 + odd, 32, {9, 64, 48}}});
    check({{0, 0, 32, {9, 64 + odd, 48}}, {0, 512, 2048, {9, 4096, 2048 + odd}}});
  }
}

TEST_P(PitchedCopies, TakeRowsThatCrossAMultipleOfThePitch) {
  check({{1900, 2900, 700, {5, 1000, 1500}, {3, 7000, 9000}}});
}

TEST_P(PitchedCopies, MovePlanes) {
  for (const std::size_t width : {4, 1024}) {
    check({{width, 2 * width, width, {5, 2 * width, 3 * width}, {11, 16 * width, 18 * width}}});
    check({{0, 0, width, {11, 16 * width, 18 * width}, {5, 2 * width, 3 * width}}});
  }
  check({{6, 0, 6, {50, 12, 6}, {30, 720, 360}}});
  check({{0, 6, 6, {50, 6, 12}, {30, 360, 720}}});
}

TEST_P(PitchedCopies, TakePitchesThatAreNoMultipleOfEachOther) {
  check({{1, 2, 5, {13, 7, 9}, {4, 101, 131}}});
  check({{0, 0, 1024, {3, 1040, 1056}, {9, 4096, 5008}}});
  check({{0, 0, 4, {20, 16, 8}, {2, 24 * 16 + 4, 20 * 8 - 4}}});
}

TEST_P(PitchedCopies, Transpose) {
  for (const std::size_t width : {1, 2, 4, 8, 12, 16}) {
    SCOPED_TRACE(width);
    check({{width, 0, width, {131, 70 * width, width}, {67, width, 133 * width}}});
  }
  check({{0, 0, 4, {3, 4, 2000}, {500, 12, 4}}});
  check({{0, 0, 4, {3, 2000, 4}, {500, 4, 12}}});
  check({{0, 0, 4, {70, 8, 400}, {40, 600, 8}}});
}

TEST_P(PitchedCopies, IgnoreThePitchOfAnAxisOfOne) {
  check({{1, 2, 50, {1, 0, SIZE_MAX}, {1, SIZE_MAX, 3}}});
  check({{1, 2, 50, {1, 0, SIZE_MAX}, {6, 70, 60}}});
  check({{1, 2, 50, {6, 70, 60}, {1, SIZE_MAX, 0}}});
}

TEST_P(PitchedCopies, TakeManyBoxesOfDifferentShapes) {
  std::minstd_rand random;
  Boxes boxes;
  std::size_t end = 0;
  for (int i = 0; i < 300; ++i) {
    const std::size_t word = std::size_t{1} << random() % 5;
    const std::size_t width = word * (1 + random() % 3);
    const std::size_t rows = i % 5 == 0 ? 1 : 1 + random() % 12;
    const std::size_t planes = i % 2 == 0 ? 1 : 1 + random() % 12;
    const std::size_t pitch = width + word * (random() % 2);
    end = (end + word - 1) / word * word;
    boxes.push_back({word * (random() % 100),
                     end,
                     width,
                     {rows, i % 3 == 0 ? planes * width : width + word, pitch},
                     {planes, i % 3 == 0 ? width : rows * (width + 2 * word), rows * pitch}});
    end += planes * rows * pitch;
  }
  check(boxes);
  check({});

  // Tiles of several sizes, each transposed.
  boxes.clear();
  for (std::size_t i = 0; i < 70; ++i)
    boxes.push_back({4 * i, 4000 * i, 4, {10 + i, 48, 4}, {10, 4, 400}});
  check(boxes);
}

TEST_P(PitchedCopies, MoveABoxWithinOneMemory) {
  const Bytes before = noise(4000, 1);
  const boost::any memory = probe.allocate(before);
  if (!reaches_itself(memory)) GTEST_SKIP() << "not offered: copies within the device";
  const Boxes boxes{{0, 92, 8, {20, 100, 100}}, {20, 3000, 8, {20, 100, 10}}};
  const SyncResult result = offered->pitched_in(memory, backend, memory, boxes, backend_of(stream));
  stream.synchronize();
  EXPECT_TRUE(same(probe.contents(memory, before.size()), after(result, before, before, boxes)));
}

TEST_P(PitchedCopies, WorkWithHostMemoryThatIsPinnedInParts) {
  // Each box ends exactly where its part does.
  for (const std::size_t width : {4, 4096}) {
    Boxes boxes;
    for (std::size_t part = 0; part < 4; ++part) {
      const std::size_t start = part * Probe::kPart + 8192 - width;
      boxes.push_back({start, start, width, {8, 8192, 8192}});
    }
    check(boxes, {{0, 1, 3}});
    check(boxes, {{1, 2}});
    for (const PitchedRegion& box : boxes)
      check({box, {0, 0, 1}}, {{box.source_offset / Probe::kPart}});
  }
  check({{0, 0, 4, {30, 80, 4}, {20, 4, 128}}}, std::vector<std::size_t>());
}

TEST_P(PitchedCopies, RunInStreamOrderAndDoNotKeepTheCallersList) {
  const Bytes data = noise(1000, 1);
  const Bytes zeros(data.size());
  for (const HostBuffer& source : {probe.buffer(zeros), probe.buffer(zeros, {})}) {
    const boost::any memory = probe.allocate(zeros);
    const Boxes boxes{{4, 8, 4, {50, 20, 16}}};
    Boxes scratch = boxes;
    upload(memory, source, boxes);
    delay(stream);
    stream.enqueue([&] { std::ranges::copy(data, source.bytes.begin()); });
    const SyncResult result = upload(memory, source, scratch);
    scratch[0].rows.count = 1;
    stream.synchronize();
    EXPECT_TRUE(same(probe.contents(memory, data.size()), after(result, zeros, data, boxes)));
  }
}

TEST_P(PitchedCopies, RefuseABoxOutOfBounds) {
  const boost::any memory = probe.allocate(noise(64, 1));
  const HostBuffer buffer = probe.buffer(noise(128, 2));
  const PitchedRegion good{0, 0, 4, {2, 8, 8}};
  for (const PitchedRegion& bad : Boxes{{17, 17, 8, {3, 20, 20}},
                                        {16, 16, 4, {2, 8, 8}, {2, 37, 37}},
                                        {16, 16, 4, {3, SIZE_MAX / 2 + 1, SIZE_MAX / 2 + 1}}}) {
    for (const bool up : {true, false}) {
      try {
        EXPECT_EQ(up ? upload(memory, buffer, {good, bad}) : download(memory, buffer, {good, bad}),
                  SyncResult::kNoRoute);
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::kInvalidArgument);
      }
    }
  }
  stream.synchronize();
  EXPECT_TRUE(same(probe.contents(memory, 64), noise(64, 1)));
  EXPECT_TRUE(same(buffer.contents(), noise(128, 2)));
}

}  // namespace
}  // namespace ferry::conformance
