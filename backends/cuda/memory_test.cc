#include "tests/support/on_gpu.h"

namespace ferry::testing {
namespace {

class CudaMemory : public OnGpu {
 protected:
  static std::span<std::byte> bytes(std::string& text) {
    return std::as_writable_bytes(std::span(text));
  }
};

TEST_F(CudaMemory, ReadsAndWritesAtAnOffset) {
  const cuda::Memory memory(gpu, 10);
  std::string digits = "0123456789";
  std::string letters = "abc";
  std::string seen(6, '?');
  memory.write(stream, 0, bytes(digits));
  spin(stream);
  memory.write_async(stream, 3, bytes(letters));
  memory.read(stream, 1, bytes(seen));
  EXPECT_EQ(seen, "12abc6");
  memory.read_async(stream, 7, bytes(letters));
  memory.write_async(stream, 10, {});
  stream.synchronize();
  EXPECT_EQ(letters, "789");

  EXPECT_FERRY_ERROR(memory.write(stream, 8, bytes(letters)), kInvalidArgument, "runs past");
  EXPECT_FERRY_ERROR(memory.read(stream, SIZE_MAX, bytes(letters)), kInvalidArgument, "runs past");
  EXPECT_FERRY_ERROR(memory.read(host(), 0, bytes(letters)), kInvalidArgument, "CUDA stream");
  EXPECT_FERRY_ERROR(cuda::Memory(gpu, std::size_t{1} << 50), kOutOfMemory, "the card has only");
}

TEST_F(CudaMemory, AFailedStreamTakesNoCopy) {
  std::string text = "abc";
  stream.enqueue([] { throw std::runtime_error("planted"); });
  EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "planted");
  EXPECT_FERRY_ERROR(cuda::Memory(gpu, 3).write_async(stream, 0, bytes(text)), kDevice, "planted");
}

TEST_F(CudaMemory, SeesTheUploadOfAnAccess) {
  const auto x = tensor_of<char>({'a', 'b', 'c'});
  spin(stream);
  const auto access = x.slice(1, 3).read(stream);
  std::string seen = "??";
  access.memory<cuda::Memory>().read(stream, access.offset(), bytes(seen));
  EXPECT_EQ(seen, "bc");
}

TEST_F(CudaMemory, CopiesRectangles) {
  std::string source =
      "abcde"
      "fghij"
      "klmno";
  std::string target(9, '.');
  const cuda::Memory first(gpu, 100);
  const cuda::Memory second(gpu, 6);
  cuda::copy_2d(stream, bytes(source), first, {3, 2, {6, 5}, {1, 37}});
  cuda::copy_2d(stream, first, second, {3, 2, {1, 37}, {0, 3}});
  cuda::copy_2d(stream, second, bytes(target), {3, 2, {0, 3}, {1, 4}});
  cuda::copy_2d(stream, second, bytes(target), {3, 0, {}, {}});
  stream.synchronize();
  EXPECT_EQ(target, ".ghi.lmn.");

  EXPECT_FERRY_ERROR(cuda::copy_2d(stream, first, second, {3, 2, {0, 3}, {1, 3}}), kInvalidArgument,
                     "target of 6 bytes");
  EXPECT_FERRY_ERROR(cuda::copy_2d(stream, first, second, {3, 2, {0, 2}, {0, 3}}), kInvalidArgument,
                     "overlap");
  EXPECT_FERRY_ERROR(cuda::copy_2d(stream, first, second, {1, 3, {0, SIZE_MAX / 2 + 1}, {0, 1}}),
                     kInvalidArgument, "source");
}

}  // namespace
}  // namespace ferry::testing
