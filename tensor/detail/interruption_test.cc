// A binding's check ends a wait, and the tensor is none the worse for it.
#include "ferry/framework/detail/interruption.h"

#include <future>

#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

struct Interrupted {};

void interrupt() { throw Interrupted(); }

TEST(Interruption, EndsAWaitForAnotherThreadsGuard) {
  const SharedTensor<int> x = tensor_of<int>({1});
  Access<int> guard = x.read_write(host());
  guard.detach();
  {
    const detail::Interruption interruption(interrupt);
    EXPECT_THROW(x.read(host()).release(), Interrupted);
  }
  guard.data()[0] = 2;
  guard.release();
  EXPECT_EQ(contents(x), std::vector{2});
}

TEST(Interruption, EndsAWaitForADeviceWhoseWorkGoesOn) {
  for (const bool pins : {false, true}) {
    const Device device = sim::new_device({.pins = pins});
    const Stream stream = device.new_stream();
    const SharedTensor<int> x({1});
    std::promise<void> go;
    {
      const auto out = x.write_only(stream);
      stream.enqueue([at = out.data(), gate = go.get_future().share()] {
        gate.wait();
        *at = 7;
      });
    }
    {
      const detail::Interruption interruption(interrupt);
      EXPECT_THROW(x.read(host()).release(), Interrupted);
      EXPECT_THROW(stream.synchronize(), Interrupted);
      EXPECT_THROW(stream.record().synchronize(), Interrupted);
      EXPECT_THROW(device.synchronize(), Interrupted);
    }
    go.set_value();
    EXPECT_EQ(contents(x), std::vector{7});
  }
}

TEST(Interruption, ACheckMayUseTensorsAndLetTheWaitGoOn) {
  static Access<int> guard;
  const SharedTensor<int> x = tensor_of<int>({1});
  guard = x.read_write(host());
  guard.detach();
  const detail::Interruption interruption([] {
    EXPECT_FALSE(detail::Interruption::is_possible());
    guard.data()[0] = contents(tensor_of<int>({3}))[0];
    guard.release();
  });
  EXPECT_EQ(contents(x), std::vector{3});
}

}  // namespace
}  // namespace ferry::testing
