// Which copies suit captured work.
#include "ferry/tensor/detail/residency/frame.h"

#include "ferry/tensor/detail/elements.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

// Another thread can evict a copy that a launch in parts still means to look at.
TEST(Frame, DoesNotAcceptACopyThatIsBeingWrittenBack) {
  constexpr std::size_t kInts = 1 << 14, kBytes = kInts * sizeof(int);
  const Device device = sim::new_device({.max_delay = {}});
  device.set_memory_budget(kBytes);
  const Stream stream = device.new_stream();
  const SharedTensor<int> evicted({kInts}), successor({kInts});
  const Hold hold(stream);
  fill_on(stream, evicted, 1);
  fill_on(stream, successor, 2);

  const detail::Footprint whole = detail::Range{0, kBytes};
  int departed = 0;
  detail::Storage::Locked(detail::Elements::storage_of(evicted))
      ->copies.visit(whole, [&](const detail::Copy& copy) {
        if (copy.has_memory()) return;
        ++departed;
        const auto anchor = std::make_shared<detail::Anchor>(copy.device->backend(), kBytes);
        EXPECT_FALSE((detail::Frame{whole, true, anchor}.accepts(copy)));
        EXPECT_FALSE(detail::Frame{whole}.accepts(copy));
      });
  EXPECT_EQ(departed, 1);
}

}  // namespace
}  // namespace ferry::testing
