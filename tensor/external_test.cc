#include <cmath>
#include <cstring>
#include <thread>

#include "tests/support/fake_backend.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

class Existing : public ::testing::Test {
 protected:
  const Device device = sim::new_device();
  const Stream stream = device.new_stream();
  Ints mine = ramp(64);
};

TEST_F(Existing, BorrowedMemoryIsUsedInPlaceAndUpdatedOnRequest) {
  const auto x = borrow(std::span(mine));
  {
    const auto access = x.read(host());
    EXPECT_EQ(access.data(), mine.data());
  }
  add_on(stream, x, 1);
  stream.synchronize();
  x.drop(host());
  EXPECT_EQ(mine, ramp(64));
  x.write_back();
  EXPECT_EQ(mine, ramp(64, 1));
}

TEST_F(Existing, TheLastHandleWaitsForTransfers) {
  const SharedTensor<int> copy({64});
  {
    const auto x = borrow(std::span(mine));
    delay(stream);
    const auto [in, out] = acquire(stream, read(x), write_only(copy));
    stream.enqueue([from = in.data(), to = out.data()] { std::copy_n(from, 64, to); });
  }
  mine.assign(64, -1);
  EXPECT_EQ(contents(copy), ramp(64));
}

TEST_F(Existing, AdoptedMemoryIsFreedOnceAndAfterItsWork) {
  const int* const address = mine.data();
  const auto moved = adopt(std::move(mine));
  const auto access = moved.read(host());
  EXPECT_EQ(access.data(), address);

  Ints at_deletion;
  const auto deleter = [&](const int* data) {
    at_deletion.push_back(*data);
    delete data;
  };
  const Stream worker = host().new_stream();
  delay(worker);
  add_on(worker, adopt(host(), new int(1), {}, deleter), 1);
  EXPECT_FERRY_ERROR(adopt(fake_device(), new int(7), {}, deleter), kUnsupported,
                     "no memory but its own");
  EXPECT_EQ(at_deletion, (Ints{2, 7}));
}

TEST_F(Existing, ReadOnlyMemoryRefusesWritesAnywhere) {
  const auto x = borrow(std::span(std::as_const(mine)));
  EXPECT_TRUE(x.is_read_only());
  EXPECT_FERRY_ERROR(x.write_only(host()), kInvalidArgument, "read-only");
  EXPECT_FERRY_ERROR(x.slice(1, 2).read_write(stream), kInvalidArgument, "read-only");
  EXPECT_FERRY_ERROR(x.discard(), kInvalidArgument, "read-only");
  const auto copy = x.clone();
  add_on(stream, copy, 1);
  EXPECT_EQ(contents(copy), ramp(64, 1));
  EXPECT_FERRY_ERROR(borrow(host(), static_cast<int*>(nullptr), {1}), kInvalidArgument, "null");
}

TEST_F(Existing, BorrowedDeviceMemoryIsOrderedAndNeverEvicted) {
  device.set_memory_budget(256);
  delay(stream);
  stream.enqueue([&] { mine[0] = 100; });
  const auto x = borrow(stream, mine.data(), {64});
  for (int i = 0; i < 2; ++i) touch(tensor_of(ramp(64)), stream);
  EXPECT_TRUE(x.is_current(device));
  EXPECT_EQ(contents(x.slice(0, 2)), (Ints{100, 1}));
  assign(x, ramp(64, 5));
  x.write_back();
  EXPECT_EQ(mine, ramp(64, 5));
}

TEST_F(Existing, MisalignedMemoryIsNeverHandedOut) {
  std::array<char, 12> bytes{};
  char* const odd = bytes.data() + (reinterpret_cast<std::uintptr_t>(bytes.data()) % 2 == 0);
  std::memcpy(odd, &mine[7], 8);
  const auto x = wrap_memory(host(), {odd, DType::kInt32, {2}}).as<int>();
  add_on(host(), x, 1);
  add_on(stream, x, 1);
  x.write_back();
  EXPECT_EQ(std::memcmp(odd, &mine[9], 8), 0);
}

TEST_F(Existing, RetainedMemoryOutlivesItsGuardAndTensor) {
  device.set_memory_budget(256);
  std::shared_ptr<void> retained;
  {
    const auto x = tensor_of(ramp(64));
    const auto access = x.read(stream);
    retained = access.retain();
  }
  EXPECT_FERRY_ERROR(touch(tensor_of(ramp(64)), stream), kOutOfMemory, "256 held");
  retained.reset();
  EXPECT_EQ(device.stats().allocated_bytes, 0);
}

TEST_F(Existing, TheLastHandleWaitsThoughMemoryIsRetained) {
  for (const Device& retained_on : {host(), device}) {
    mine = ramp(64);
    std::shared_ptr<void> retained;
    {
      const auto x = borrow(std::span(mine));
      retained = x.read(retained_on).retain();
      touch(x, device);
      const Stream worker = host().new_stream();
      delay(worker);
      add_on(worker, x, 1);
    }
    EXPECT_EQ(mine, ramp(64, 1));
    EXPECT_EQ(device.stats().allocated_bytes, retained_on == device ? 256 : 0);
  }
}

TEST_F(Existing, NoEvictionWritesToItOnceTheLastHandleHasGone) {
  device.set_memory_budget(256);
  std::thread::id deleted_on;
  auto x = adopt(host(), mine.data(), {64}, [&](int*) { deleted_on = std::this_thread::get_id(); });
  touch(x, stream);
  stream.synchronize();
  delay(stream, std::chrono::milliseconds(60));
  add_on(stream, x, 1);
  std::thread evicting([&] { touch(tensor_of(ramp(64)), device); });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  x = {};
  EXPECT_EQ(deleted_on, std::this_thread::get_id());
  mine.assign(64, 7);
  evicting.join();
  EXPECT_EQ(mine, Ints(64, 7));
}

TEST_F(Existing, OtherCopiesAreFreedBeforeTheWaitAndTheDeleter) {
  device.set_memory_budget(256);
  std::uint64_t still_held = 1;
  touch(
      adopt(host(), mine.data(), {64}, [&](int*) { still_held = device.stats().allocated_bytes; }),
      stream);
  EXPECT_EQ(still_held, 0);
}

TEST(HalfTypes, RoundToEvenAndKeepSpecialValues) {
  EXPECT_EQ(Half(2049).bits, Half(2048).bits);
  EXPECT_EQ(Half(1).bits, 0x3C00);
  EXPECT_EQ(static_cast<float>(Half(1e6F)), INFINITY);
  EXPECT_EQ(static_cast<float>(BFloat16(257)), 256);
  EXPECT_EQ(static_cast<float>(BFloat16(259)), 260);
  EXPECT_TRUE(std::isnan(static_cast<float>(BFloat16(std::bit_cast<float>(0x7FFFFFFF)))));
  EXPECT_EQ(to_string(SharedTensor<BFloat16>().dtype()), "bfloat16");
}

}  // namespace
}  // namespace ferry::testing
