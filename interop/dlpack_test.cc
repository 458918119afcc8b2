#include "ferry/interop/dlpack.h"

#include <thread>

#include "ferry/interop/detail/dlpack_abi.h"
#include "tests/support/abi.h"
#include "tests/support/on_gpu.h"

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif

namespace ferry::testing {
namespace {

dlpack::Versioned& open_up(DLManagedTensorVersioned* tensor) {
  return *reinterpret_cast<dlpack::Versioned*>(tensor);
}

Ints elements_of(const AnyView& view) {
  const SharedTensor<int> dense(view.shape());
  dense.copy_from(host(), view);
  return contents(dense);
}

TEST(DLPackAbi, MatchesTheHeader) {
#if defined(DLPACK_MAJOR_VERSION) && DLPACK_MINOR_VERSION >= 1
  EXPECT_EQ(sizeof(dlpack::Versioned), sizeof(DLManagedTensorVersioned));
  EXPECT_EQ(sizeof(dlpack::Legacy), sizeof(DLManagedTensor));
  FERRY_EXPECT_SAME_FIELD(dlpack::Tensor, data, DLTensor, data);
  FERRY_EXPECT_SAME_FIELD(dlpack::Tensor, device_type, DLTensor, device.device_type);
  FERRY_EXPECT_SAME_FIELD(dlpack::Tensor, device_id, DLTensor, device.device_id);
  FERRY_EXPECT_SAME_FIELD(dlpack::Tensor, rank, DLTensor, ndim);
  FERRY_EXPECT_SAME_FIELD(dlpack::Tensor, type.code, DLTensor, dtype.code);
  FERRY_EXPECT_SAME_FIELD(dlpack::Tensor, type.bits, DLTensor, dtype.bits);
  FERRY_EXPECT_SAME_FIELD(dlpack::Tensor, type.lanes, DLTensor, dtype.lanes);
  FERRY_EXPECT_SAME_FIELD(dlpack::Tensor, shape, DLTensor, shape);
  FERRY_EXPECT_SAME_FIELD(dlpack::Tensor, strides, DLTensor, strides);
  FERRY_EXPECT_SAME_FIELD(dlpack::Tensor, byte_offset, DLTensor, byte_offset);
  FERRY_EXPECT_SAME_FIELD(dlpack::Legacy, tensor, DLManagedTensor, dl_tensor);
  FERRY_EXPECT_SAME_FIELD(dlpack::Legacy, context, DLManagedTensor, manager_ctx);
  FERRY_EXPECT_SAME_FIELD(dlpack::Legacy, deleter, DLManagedTensor, deleter);
  FERRY_EXPECT_SAME_FIELD(dlpack::Versioned, major, DLManagedTensorVersioned, version.major);
  FERRY_EXPECT_SAME_FIELD(dlpack::Versioned, minor, DLManagedTensorVersioned, version.minor);
  FERRY_EXPECT_SAME_FIELD(dlpack::Versioned, context, DLManagedTensorVersioned, manager_ctx);
  FERRY_EXPECT_SAME_FIELD(dlpack::Versioned, deleter, DLManagedTensorVersioned, deleter);
  FERRY_EXPECT_SAME_FIELD(dlpack::Versioned, flags, DLManagedTensorVersioned, flags);
  FERRY_EXPECT_SAME_FIELD(dlpack::Versioned, tensor, DLManagedTensorVersioned, dl_tensor);
  EXPECT_EQ((Ints{dlpack::kMajor, dlpack::kCpu, dlpack::kCuda, dlpack::kCudaHost, dlpack::kReadOnly,
                  dlpack::kIsCopied}),
            (Ints{DLPACK_MAJOR_VERSION, kDLCPU, kDLCUDA, kDLCUDAHost, DLPACK_FLAG_BITMASK_READ_ONLY,
                  DLPACK_FLAG_BITMASK_IS_COPIED}));
  EXPECT_EQ(dlpack::kCudaManaged, kDLCUDAManaged);
  EXPECT_EQ(dlpack::kIsPadded, DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED);

  using Kind = DType::Kind;
  const std::vector<std::pair<DType, DLDataTypeCode>> codes{
      {{Kind::kInt, 4}, kDLInt},
      {{Kind::kUInt, 1}, kDLUInt},
      {{Kind::kFloat, 4}, kDLFloat},
      {{Kind::kBFloat, 2}, kDLBfloat},
      {{Kind::kComplex, 8}, kDLComplex},
      {{Kind::kBool, 1}, kDLBool},
      {{Kind::kFloat8E4M3, 1}, kDLFloat8_e4m3fn},
      {{Kind::kFloat8E4M3Fnuz, 1}, kDLFloat8_e4m3fnuz},
      {{Kind::kFloat8E5M2Fnuz, 1}, kDLFloat8_e5m2fnuz},
      {{Kind::kFloat8E8M0, 1}, kDLFloat8_e8m0fnu},
      {{Kind::kFloat6E2M3x4, 3}, kDLFloat6_e2m3fn},
      {{Kind::kFloat6E3M2x4, 3}, kDLFloat6_e3m2fn},
      {{Kind::kFloat4x2, 1}, kDLFloat4_e2m1fn}};
  for (const auto& [dtype, code] : codes) {
    DLManagedTensorVersioned* typed = to_dlpack(host(), read(AnyTensor(dtype, {0})));
    EXPECT_EQ(typed->dl_tensor.dtype.code, code) << to_string(dtype);
    typed->deleter(typed);
  }

  DLManagedTensorVersioned* real =
      to_dlpack(host(), read(AnyTensor({DType::Kind::kFloat8E5M2, 1}, {0, 3})));
  EXPECT_EQ(real->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  EXPECT_EQ(real->dl_tensor.device.device_type, kDLCPU);
  EXPECT_EQ(real->dl_tensor.dtype.code, kDLFloat8_e5m2);
  EXPECT_EQ(real->dl_tensor.strides[0], 3);
  EXPECT_EQ(real->dl_tensor.shape[1], 3);
  real->deleter(real);
#else
  GTEST_SKIP() << "needs the header of DLPack 1.1 or later";
#endif
}

TEST(DLPackExport, IsAnAccessUntilItIsDeleted) {
  const auto x = tensor_of(ramp(4), "x");
  dlpack::Versioned& reading = open_up(to_dlpack(host(), read(x)));
  EXPECT_EQ(reading.flags, dlpack::kReadOnly);
  EXPECT_EQ(contents(x), ramp(4));
  std::jthread([&] {
    EXPECT_FERRY_ERROR(x.write_only(host()), kAccessConflict, "an export");
  }).join();
  std::jthread([&] { reading.deleter(&reading); }).join();

  add_on(open("sim"), x, 1);
  dlpack::Versioned& writing = open_up(to_dlpack(host(), read_write(x.slice(2, 4))));
  static_cast<int*>(writing.tensor.data)[0] *= 10;
  EXPECT_FERRY_ERROR(x.read(host()), kAccessConflict, "an export");
  writing.deleter(&writing);
  add_on(open("sim"), x, 1);
  EXPECT_EQ(contents(x), (Ints{2, 3, 31, 5}));
  EXPECT_FERRY_ERROR(to_dlpack(open("sim"), read(x)), kUnsupported, "sim:0");
}

TEST(DLPackExport, ComesBackWithoutACopy) {
  const auto x = tensor_of<BFloat16>({BFloat16(1), BFloat16(2)});
  const AnyTensor back = from_dlpack(to_dlpack(host(), read(x)));
  const AnyTensor legacy = from_dlpack(to_legacy(to_dlpack(host(), read(x))));
  EXPECT_TRUE(back.is_read_only());
  EXPECT_EQ(legacy.dtype(), DType::kBFloat16);
  const auto [a, b, c] = acquire(host(), read(AnyTensor(x)), read(back), read(legacy));
  EXPECT_EQ(a.data(), b.data());
  EXPECT_EQ(a.data(), c.data());
}

TEST(DLPackExport, AViewComesBackWithItsStridesAndWithoutACopy) {
  const auto x = tensor_of(ramp(12)).reshaped({3, 4});
  {
    DLManagedTensorVersioned* exported =
        to_dlpack(host(), read_write(x.block({{1, 3}, {1, 4}}).permute({1, 0})));
    EXPECT_EQ(open_up(exported).tensor.strides[0], 1);
    EXPECT_EQ(open_up(exported).tensor.strides[1], 4);
    const TensorView<int> back = view_from_dlpack(to_legacy(exported)).as<int>();
    EXPECT_EQ(elements_of(back), (Ints{5, 9, 6, 10, 7, 11}));
    EXPECT_EQ(elements_of(x.block({{0, 3}, {0, 1}})), (Ints{0, 4, 8}));
    back.slice(2, 3).copy_from(host(), tensor_of<int>({-1, -2}).reshaped({1, 2}));
  }
  EXPECT_EQ(contents(x), (Ints{0, 1, 2, 3, 4, 5, 6, -1, 8, 9, 10, -2}));
}

// An overload would break a program that passes one of these by name.
static_assert(std::is_function_v<decltype(to_dlpack)> &&
              std::is_function_v<decltype(dlpack_view)> && std::is_function_v<decltype(to_legacy)>);

TEST(DLPackExport, AnOpenAccessToAViewIsNeverTakenForDense) {
  const auto x = tensor_of(ramp(6)).reshaped({2, 3});
  const AnyView turned = x.permute({1, 0});
  const auto access = turned.read_write(host());
  EXPECT_EQ(
      elements_of(view_from_dlpack(detail::dlpack_view_with_strides(access, turned, host(), true))),
      (Ints{0, 3, 1, 4, 2, 5}));
  EXPECT_FERRY_ERROR(dlpack_view(access, x, host(), true), kInvalidArgument, "another tensor");
}

class DLPackImporting : public ::testing::Test {
 protected:
  AnyTensor take(bool allow_copy = false) {
    return from_dlpack(reinterpret_cast<DLManagedTensorVersioned*>(&managed),
                       {.allow_copy = allow_copy});
  }

  AnyView take_view(bool allow_copy = false) {
    return view_from_dlpack(reinterpret_cast<DLManagedTensorVersioned*>(&managed),
                            {.allow_copy = allow_copy});
  }

  Ints values = ramp(16);
  std::array<std::int64_t, 2> shape{2, 3};
  std::array<std::int64_t, 2> strides{3, 1};
  int deleted = 0;
  dlpack::Versioned managed{
      1,        0,
      &deleted, [](dlpack::Versioned* self) { ++*static_cast<int*>(self->context); },
      0,        {values.data(), dlpack::kCpu, 0, 2, {0, 32, 1}, shape.data(), strides.data(), 0}};
};

TEST_F(DLPackImporting, CopiesOtherStridesOnlyIfAllowed) {
  strides = {-1, 2};
  managed.tensor.byte_offset = 4;
  EXPECT_FERRY_ERROR(take(), kUnsupported, "has stride 2");
  EXPECT_EQ(contents(take(true).as<int>()), (Ints{1, 3, 5, 0, 2, 4}));
  strides = {INT64_MAX, 1};
  EXPECT_FERRY_ERROR(take(true), kInvalidArgument, "overflow");
  managed.tensor.strides = nullptr;
  shape = {1, 5};
  EXPECT_EQ(contents(take().as<int>()), ramp(5, 1));
  EXPECT_EQ(deleted, 4);
}

TEST_F(DLPackImporting, TransposedSlicedAndSteppedDataIsAViewOrACopy) {
  for (const auto& [steps, expected] :
       std::vector<std::pair<decltype(strides), Ints>>{{{1, 2}, {0, 2, 4, 1, 3, 5}},
                                                       {{5, 1}, {0, 1, 2, 5, 6, 7}},
                                                       {{5, 2}, {0, 2, 4, 5, 7, 9}},
                                                       {{2, 5}, {0, 5, 10, 2, 7, 12}}}) {
    strides = steps;
    deleted = 0;
    const AnyView view = take_view();
    EXPECT_EQ(elements_of(view), expected);
    const auto access = view.read(host());
    EXPECT_EQ(static_cast<const void*>(access.data()), values.data());
    EXPECT_FERRY_ERROR(take(), kUnsupported, "allow a copy");
    EXPECT_EQ(contents(take(true).as<int>()), expected);
    EXPECT_EQ(deleted, 2);
  }
}

TEST_F(DLPackImporting, TheStrideOfAnAxisWithOneIndexDoesNotMatter) {
  shape = {1, 3};
  managed.flags = dlpack::kReadOnly;
  for (const std::int64_t stride : {0, -7, 3}) {
    strides = {stride, 2};
    EXPECT_EQ(elements_of(take_view()), (Ints{0, 2, 4}));
    EXPECT_TRUE(take_view().is_read_only());
  }
}

TEST_F(DLPackImporting, WhatNoViewDescribesNeedsACopy) {
  managed.tensor.byte_offset = 4;
  for (const auto& [steps, expected] :
       std::vector<std::pair<decltype(strides), Ints>>{{{-1, 2}, {1, 3, 5, 0, 2, 4}},
                                                       {{0, 1}, {1, 2, 3, 1, 2, 3}},
                                                       {{3, 2}, {1, 3, 5, 4, 6, 8}}}) {
    strides = steps;
    EXPECT_FERRY_ERROR(take_view(), kUnsupported, "allow a copy");
    EXPECT_EQ(elements_of(take_view(true)), expected);
  }
  strides = {3, 1};
  managed.tensor.byte_offset = 3;
  EXPECT_FERRY_ERROR(take_view(), kUnsupported, "misaligned");
  EXPECT_EQ(elements_of(take_view(true)).back(), 6 << 8);
  EXPECT_EQ(deleted, 8);
}

TEST_F(DLPackImporting, HostMemoryWaitsForTheDeviceStreamThatFillsIt) {
  const Stream producer = sim::new_device().new_stream();
  delay(producer);
  producer.enqueue([data = static_cast<int*>(managed.tensor.data)] { std::fill_n(data, 6, 9); });
  const AnyTensor x =
      from_dlpack(reinterpret_cast<DLManagedTensorVersioned*>(&managed), {.stream = producer});
  EXPECT_EQ(contents(x.as<int>()), Ints(6, 9));
}

TEST_F(DLPackImporting, ManagedMemoryIsHostMemoryThatWaitsForTheProducer) {
  managed.tensor.device_type = dlpack::kCudaManaged;
  managed.tensor.device_id = 1;
  EXPECT_EQ(contents(take().as<int>()), ramp(6));
  const Stream producer = sim::new_device().new_stream();
  delay(producer);
  producer.enqueue([data = static_cast<int*>(managed.tensor.data)] { std::fill_n(data, 6, 9); });
  const auto x =
      from_dlpack(reinterpret_cast<DLManagedTensorVersioned*>(&managed), {.stream = producer})
          .as<int>();
  EXPECT_EQ(x.devices(), std::vector<Device>{host()});
  EXPECT_EQ(contents(x), Ints(6, 9));
  const auto in = x.read(host());
  EXPECT_EQ(in.data(), values.data());
}

class DLPackSubByte : public DLPackImporting {
 protected:
  static constexpr DType kFloat4{DType::Kind::kFloat4x2, 1};
  static constexpr DType kFloat6{DType::Kind::kFloat6E3M2x4, 3};

  DLPackSubByte() { managed.tensor.data = letters.data(); }

  static std::string text_of(const AnyView& view) {
    const AnyTensor dense(view.dtype(), view.shape());
    dense.copy_from(host(), view);
    const auto in = dense.read(host());
    return {reinterpret_cast<const char*>(in.data()), in.size()};
  }

  std::string letters = "abcdefghijklmnopqrstuvwxyz";
};

TEST_F(DLPackSubByte, PacksKeepTheirShapeBothWays) {
  for (const auto& [type, dtype] :
       std::vector<std::pair<dlpack::Type, DType>>{{{17, 4, 2}, kFloat4},
                                                   {{16, 6, 4}, kFloat6},
                                                   {{15, 6, 4}, {DType::Kind::kFloat6E2M3x4, 3}}}) {
    managed.tensor.type = type;
    const AnyTensor x = take();
    EXPECT_EQ(x.dtype(), dtype);
    EXPECT_EQ(x.shape(), Shape({2, 3}));
    EXPECT_EQ(text_of(x), letters.substr(0, 6 * dtype.size));
    DLManagedTensorVersioned* const exported = to_dlpack(host(), read(x.permute({1, 0})));
    EXPECT_EQ(open_up(exported).tensor.type, type);
    EXPECT_EQ(open_up(exported).tensor.data, letters.data());
    EXPECT_EQ(open_up(exported).flags, dlpack::kReadOnly);
    const AnyView back = view_from_dlpack(exported);
    EXPECT_EQ(text_of(back), dtype == kFloat4 ? "adbecf" : "abcjkldefmnoghipqr");
  }
}

TEST_F(DLPackSubByte, SingleValuesBecomePacks) {
  const auto expect = [&](const AnyView& view, const Shape& packs, const std::string& text) {
    EXPECT_EQ(view.shape(), packs);
    EXPECT_EQ(text_of(view), text);
  };
  managed.tensor.type = {17, 4, 1};
  expect(take(), {3}, "abc");
  shape = {2, 4};
  strides = {4, 1};
  expect(take(), {2, 2}, "abcd");
  EXPECT_EQ(take().dtype(), kFloat4);
  strides = {8, 1};
  expect(take_view(), {2, 2}, "abef");
  expect(take(true), {2, 2}, "abef");
  managed.tensor.type = {16, 6, 1};
  expect(take_view(), {2, 1}, "abcghi");
  managed.tensor.strides = nullptr;
  shape = {2, 6};
  expect(take(), {3}, "abcdefghi");
  EXPECT_EQ(take().dtype(), kFloat6);
  shape = {0, 8};
  expect(take(), {0, 2}, "");
}

TEST_F(DLPackSubByte, WhatIsNotWholePacksIsRefused) {
  managed.tensor.type = {17, 4, 1};
  shape = {1, 3};
  EXPECT_FERRY_ERROR(take(true), kUnsupported, "do not fill whole bytes");
  shape = {2, 4};
  for (const auto& split : {decltype(strides){1, 2}, {5, 1}, {8, 2}}) {
    strides = split;
    EXPECT_FERRY_ERROR(take_view(true), kUnsupported, "split the packs");
  }
  managed.tensor.rank = 0;
  EXPECT_FERRY_ERROR(take(true), kUnsupported, "do not fill whole bytes");
  managed.tensor.type = {17, 8, 1};
  EXPECT_FERRY_ERROR(take(true), kUnsupported, "1 x 8 bits");
  managed.tensor.type = {17, 4, 1};
  managed.flags = dlpack::kIsPadded;
  EXPECT_FERRY_ERROR(take(true), kUnsupported, "padded to a byte each");
  EXPECT_EQ(deleted, 7);
  // The flag says nothing about other types.
  managed.tensor.type = {1, 8, 1};
  EXPECT_EQ(text_of(take()), "a");
}

TEST_F(DLPackImporting, RefusesWhatItDoesNotKnowAndStillDeletesIt) {
  managed.tensor.type.lanes = 4;
  EXPECT_FERRY_ERROR(take(), kUnsupported, "4 x 32 bits");
  managed.tensor.device_type = 7;
  EXPECT_FERRY_ERROR(take(), kUnsupported, "device type 7");
  managed.major = 2;
  EXPECT_FERRY_ERROR(take(), kUnsupported, "version 2");
  EXPECT_EQ(deleted, 3);
}

class DLPackOnGpu : public OnGpu {};

TEST_F(DLPackOnGpu, KeepsStreamOrderBothWays) {
  const auto x = tensor_of(ramp(8));
  const Stream consumer = gpu.new_stream();
  const Kernel add = kernel("add");
  spin(stream);
  launch(stream, add, {1, 8}, read_write(x), 1);
  const Meter meter(gpu);
  {
    const AnyTensor shared = from_dlpack(to_dlpack(consumer, read_write(x)), {.stream = consumer});
    launch(gpu, add, {1, 8}, read_write(shared), 10);
  }
  EXPECT_EQ(meter.bytes_in() + meter.bytes_out(), 0);
  EXPECT_EQ(contents(x), ramp(8, 11));
  Ints on_host(4);
  EXPECT_FERRY_ERROR(borrow(stream, on_host.data(), {4}), kInvalidArgument, "not memory of");
}

TEST_F(DLPackOnGpu, AViewIsSharedOrPackedWithoutLeavingTheCard) {
  const TensorView<int> tile = tensor_of(ramp(12)).reshaped({3, 4}).block({{1, 3}, {1, 3}});
  touch(tile, stream);
  const Meter meter(gpu);
  const AnyView shared = view_from_dlpack(to_dlpack(stream, read(tile)), {.stream = stream});
  const AnyTensor packed = from_dlpack(to_dlpack(stream, read(tile.permute({1, 0}))),
                                       {.stream = stream, .allow_copy = true});
  EXPECT_EQ(meter.bytes_in() + meter.bytes_out(), 0);
  EXPECT_EQ(elements_of(shared), (Ints{5, 6, 9, 10}));
  EXPECT_EQ(contents(packed.as<int>()), (Ints{5, 9, 6, 10}));
}

}  // namespace
}  // namespace ferry::testing
