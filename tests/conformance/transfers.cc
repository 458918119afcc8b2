// Each way in which the core moves a tensor, and eviction, with odd sizes and offsets.
#include "tests/conformance/fixture.h"

namespace ferry::conformance {
namespace {

class Transfers : public OnDevice {
 protected:
  /// Changes pieces on the host, moves them up, and reads everything back from the device.
  void round_trip(const SharedTensor<std::uint8_t>& x, Bytes& expected, std::size_t step,
                  std::size_t longest) {
    const Bytes fresh = noise(x.size(), ++seed_);
    for (std::size_t at = 3; at + longest <= x.size(); at += step) {
      const std::size_t size = step > x.size() ? longest : 1 + at % longest;
      const auto out = x.slice(at, at + size).write_only(host());
      std::copy_n(&fresh[at], size, out.data());
      std::copy_n(&fresh[at], size, &expected[at]);
    }
    touch(x, stream);
    stream.synchronize();
    // Marking pieces as rewritten on the device brings them back down. The host's own bytes are
    // spoiled first, behind Ferry's back, so that only a real download can put them right.
    for (std::size_t at = 1; !device.is_host() && at + longest <= x.size(); at += step) {
      const auto piece = x.slice(at, at + longest);
      {
        const auto on_host = piece.read(host());
        std::fill_n(const_cast<std::uint8_t*>(on_host.data()), longest, 0);
      }
      piece.read_write(stream).release();
    }
    EXPECT_TRUE(same(contents(x), expected));
  }

 private:
  unsigned seed_ = 1;
};
FERRY_FOR_EACH_DEVICE(Transfers);

// A first trip is staged, and later ones are pinned.
TEST_P(Transfers, OfAnySizeWorkTheFirstTimeAndAgain) {
  for (const std::size_t size : {9, 20'001, 70'003, (5 << 20) + 7}) {
    SCOPED_TRACE(size);
    host().release_cached_memory();
    Bytes expected = noise(size, 0);
    const auto x = tensor_of(expected);
    for (int trip = 0; trip < 2; ++trip) round_trip(x, expected, SIZE_MAX / 2, size - 5);
  }
}

TEST_P(Transfers, OfFragmentsWorkTheFirstTimeAndAgain) {
  for (const std::size_t longest : {33, 4096, 70'001}) {
    SCOPED_TRACE(longest);
    Bytes expected = noise(1 << 20, 0);
    auto x = tensor_of(expected);
    if (!device.is_host()) {
      // New host memory, so that the first fragments are staged.
      x.prefetch(device);
      x.drop(host());
      host().release_cached_memory();
    }
    for (int trip = 0; trip < 3; ++trip) round_trip(x, expected, 2 * longest + 2001, longest);
  }
}

TEST_P(Transfers, BringAFirstDownloadWhole) {
  const Ints values = ramp((3 << 19) + 1);
  const SharedTensor<int> x({values.size()});
  host().release_cached_memory();
  delay(stream);
  probe.write(stream, x, values);
  EXPECT_TRUE(contents(x.slice(1, x.size())) == ramp(x.size() - 1, 1));
}

TEST_P(Transfers, WorkThroughATensorLargerThanTheBudget) {
  if (device.is_host()) GTEST_SKIP() << "not offered: the host is where evicted bytes go";
  const SharedTensor<int> x({100'000});
  const std::uint64_t before = device.memory_budget();
  device.set_memory_budget(100'000);
  for (int at = 0; at < 100'000; at += 9'999) {
    const int end = std::min(at + 10'001, 100'000);
    probe.write(at % 2 == 0 ? stream : other, x.slice(at, end), ramp(end - at, at));
    EXPECT_LE(device.stats().allocated_bytes + device.stats().cached_bytes, 100'000);
  }
  EXPECT_TRUE(probe.read_now(stream, x.slice(5'000, 25'000)) == ramp(20'000, 5'000));
  device.set_memory_budget(before);
  EXPECT_TRUE(contents(x) == ramp(100'000));
}

}  // namespace
}  // namespace ferry::conformance
