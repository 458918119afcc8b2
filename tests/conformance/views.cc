// Views on a backend, with its pitched copies if it has them, and with the core's lists of rows.
#include "tests/support/views.h"
#include "tests/conformance/fixture.h"

namespace ferry::conformance {
namespace {

/// The same backend, as if it had no `IPitchedCopies`.
class WithoutPitchedCopies : public IDevice {
 public:
  explicit WithoutPitchedCopies(const Device& device)
      : device_(device), inner_(backend_of(device)) {}

  Hardware hardware() const override { return inner_.hardware(); }
  boost::any alloc_memory(std::size_t bytes) override { return inner_.alloc_memory(bytes); }
  std::unique_ptr<IStream> create_stream() override { return inner_.create_stream(); }
  SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                     std::span<const Region> regions, IStream& stream) override {
    return inner_.sync_in(target, &other == this ? inner_ : other, source, regions, stream);
  }
  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override {
    return inner_.sync_out(source, &other == this ? inner_ : other, target, regions, stream);
  }
  void* extension(const boost::typeindex::type_index& type) override {
    return type == boost::typeindex::type_id<IPitchedCopies>() ? nullptr : inner_.extension(type);
  }

 private:
  Device device_;
  IDevice& inner_;
};

class Views : public OnDevice {
 protected:
  /// Runs `test` on the device as it is, and again without pitched copies if that is different.
  template <class Test>
  void both_ways(Test test) {
    test(device);
    if (device.is_host() || !find_extension<IPitchedCopies>(backend)) return;
    SCOPED_TRACE("without pitched copies");
    test(make_device(std::make_shared<WithoutPitchedCopies>(device)));
  }

  /// Makes the view newest on `on`, and spoils the host's bytes behind Ferry's back, so that only a
  /// real download can put them right.
  static void send_away(const TensorView<int>& view, const Device& on) {
    if (on.is_host()) return;
    touch(view, on);
    on.synchronize();
    {
      const auto on_host = view.read(host());
      for (const std::int64_t at : positions(on_host, view.shape()))
        const_cast<int*>(on_host.data())[at] = -1;
    }
    view.read_write(on).release();
  }
};
FERRY_FOR_EACH_DEVICE(Views);

// A first trip is staged, and later ones are pinned.
TEST_P(Views, MoveOnlyTheirElementsTheFirstTimeAndAgain) {
  both_ways([&](const Device& on) {
    host().release_cached_memory();
    const auto x = counting({13, 70, 701});
    const std::array views{x.block({{0, 13}, {0, 70}, {700, 701}}), x.block({{0, 13}, {3, 4}}),
                           x.block({{1, 12}, {5, 69}, {3, 650}}).permute({2, 0, 1})};
    for (int trip = 0; trip < 2; ++trip) {
      for (const TensorView<int>& view : views) {
        x.read_write(host()).release();
        const Meter meter(on);
        send_away(view, on);
        ASSERT_TRUE(contents(x) == ramp(x.size()));
        EXPECT_EQ(meter.bytes_in(), crossing(view.size_bytes()));
        EXPECT_EQ(meter.bytes_out(), crossing(view.size_bytes()));
        EXPECT_EQ(meter.transfers_in(), crossing(1));
      }
    }
  });
}

TEST_P(Views, AreCopiedAndTransposed) {
  both_ways([](const Device& on) {
    const auto x = counting({5, 33, 47});
    const TensorView<int> box = x.block({{1, 4}, {2, 33}, {5, 45}});
    for (const bool starts_there : {false, true}) {
      if (starts_there) send_away(box, on);
      for (const TensorView<int>& from : {box, box.permute({0, 2, 1}), box.permute({2, 1, 0})}) {
        const SharedTensor<int> to(from.shape());
        to.copy_from(on, from);
        const Ints copied = contents(to);
        EXPECT_TRUE(copied == contents(from));
        if (starts_there) send_away(box, on);
      }
    }
    EXPECT_TRUE(contents(x) == ramp(x.size()));
  });
}

TEST_P(Views, GetCompactMemoryAndAreWrittenBackFromIt) {
  if (device.is_host()) GTEST_SKIP() << "not offered: the host is where evicted bytes go";
  both_ways([](const Device& on) {
    const auto x = counting({300, 1000});
    const std::uint64_t before = on.memory_budget();
    on.set_memory_budget(400'000);
    for (int column = 0; column < 1000; column += 100) {
      const TensorView<int> strip = x.block({{0, 300}, {column, column + 100}});
      send_away(strip, on);
      EXPECT_EQ(strip.read(on).stride(0), 100);
    }
    EXPECT_LE(on.stats().allocated_bytes, 400'000);
    on.set_memory_budget(before);
    EXPECT_TRUE(contents(x) == ramp(x.size()));
  });
}

}  // namespace
}  // namespace ferry::conformance
