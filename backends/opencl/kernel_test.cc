#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "backends/opencl/test_device.h"

namespace ferry::testing {
namespace {

constexpr char kSource[] = R"(
typedef struct { int scale; int shift; } Line;
__kernel void add(__global int* values, int amount) { values[get_global_id(0)] += amount; }
__kernel void map(__constant char* in, Line line, __global char* out) {
  out[get_global_id(0)] = in[get_global_id(0)] * line.scale + line.shift;
}
__kernel void chain(__global int* a, __global int* b) { a[1] = 50; b[1] = b[0] + 1; }
__kernel void reverse(__global int* values, __local int* dynamic) {
  __local int fixed[4];
  const int i = get_local_id(0);
  dynamic[i] = fixed[i] = values[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  values[get_global_id(0)] = dynamic[3 - i] + 100 * fixed[3 - i];
}
__kernel void place(__global int* out) {
  out[(get_global_id(2) * 4 + get_global_id(1)) * 3 + get_global_id(0)] = get_group_id(2);
})";

class OpenCl : public OnOpenCl {
 protected:
  Kernel kernel(const std::string& name) const { return device.compile(kSource).kernel(name); }
};

TEST_F(OpenCl, TakesSlicesAtAnyOffset) {
  struct Line {
    int scale, shift;
  };
  const auto in = tensor_of<char>({1, 2, 3, 4, 5});
  const auto out = tensor_of<char>({0, 0, 0, 0, 0});
  launch(stream, kernel("map"), {1, 2}, read(in.slice(3, 5)), Line{10, 1},
         write_only(out.slice(1, 3)));
  launch(stream, kernel("map"), {1, 1}, read(in), Line{1, 1}, write_only(out.slice(0, 1)));
  EXPECT_EQ(contents(out), (std::vector<char>{2, 41, 51, 0, 0}));
}

TEST_F(OpenCl, OverlappingSlicesShareMemory) {
  const auto x = tensor_of(ramp(4));
  launch(stream, kernel("chain"), {1, 1}, read_write(x.slice(1, 3)), read_write(x.slice(2, 4)));
  EXPECT_EQ(contents(x), (Ints{0, 1, 50, 51}));
}

TEST_F(OpenCl, HasLocalMemoryWithAndWithoutAnOffset) {
  for (const int first : {0, 3}) {
    constexpr int kGroups = 5000;
    const auto x = tensor_of(ramp(first + 4 * kGroups, -first)).slice(first, first + 4 * kGroups);
    launch(stream, kernel("reverse"), {kGroups, 4, 16}, read_write(x));
    Ints expected = ramp(4 * kGroups);
    for (int& value : expected) value = 101 * (value ^ 3);
    EXPECT_TRUE(contents(x) == expected) << first;
  }
}

TEST_F(OpenCl, HasThreeDimensionsAndAClock) {
  const SharedTensor<int> x({2, 4, 3});
  const LaunchConfig config{{3, 2, 2}, {1, 2, 1}};
  if (find_extension<ITiming>(backend_of(stream))) {
    EXPECT_GT(timed_launch(stream, kernel("place"), config, write_only(x)).count(), 0);
  } else {
    EXPECT_FERRY_ERROR(timed_launch(stream, kernel("place"), config, write_only(x)), kUnsupported,
                       "cannot time");
    launch(stream, kernel("place"), config, write_only(x));
  }
  EXPECT_EQ(contents(x.slice(0, 1)), Ints(12, 0));
  EXPECT_EQ(contents(x.slice(1, 2)), Ints(12, 1));
}

TEST_F(OpenCl, ThreadsShareAKernel) {
  const auto x = tensor_of(Ints(3));
  {
    std::vector<std::jthread> threads(3);
    for (int t = 0; t < 3; ++t) {
      threads[t] = std::jthread([&, t, own = device.new_stream(), add = kernel("add")] {
        for (int i = 0; i < 100; ++i)
          launch(own, add, {1, 1}, read_write(x.slice(t, t + 1)), t + 1);
      });
    }
  }
  EXPECT_EQ(contents(x), (Ints{100, 200, 300}));
}

TEST_F(OpenCl, MistakesSayWhatIsWrong) {
  const auto x = tensor_of(ramp(4));
  const Kernel add = kernel("add");
  EXPECT_FERRY_ERROR(device.compile("__kernel void f() { nonsense; }"), kCompile, "nonsense");
  EXPECT_FERRY_ERROR(kernel("missing"), kInvalidArgument, "no kernel named 'missing'");
  EXPECT_FERRY_ERROR(launch(stream, add, {1, 4}, read_write(x)), kInvalidArgument,
                     "'add': it takes 2");
  EXPECT_FERRY_ERROR(launch(stream, add, {1, 4}, read_write(x), 1.0), kInvalidArgument,
                     "argument 2");
  EXPECT_FERRY_ERROR(launch(stream, add, {1, 4}, 1L, 1), kInvalidArgument, "1 must be a tensor");
  EXPECT_FERRY_ERROR(launch(stream, add, {1, 1 << 20}, read_write(x), 1), kInvalidArgument,
                     "block");
  EXPECT_FERRY_ERROR(launch(stream, add, {1, 4, 8}, read_write(x), 1), kInvalidArgument, "shared");
  EXPECT_FERRY_ERROR(opencl::native(host()), kInvalidArgument, "not an OpenCL device");
  const auto access = x.slice(1, 2).read(stream);
  EXPECT_FERRY_ERROR(access.data(), kUnsupported, "no address");
  EXPECT_NE(access.memory<opencl::Memory>().native(), nullptr);
  EXPECT_EQ(contents(x), ramp(4));
}

TEST_F(OpenCl, SaysHowLargeABlockMayBe) {
  const Kernel add = kernel("add");
  const std::size_t most = opencl::largest_block(add);
  const auto x = tensor_of(ramp(most));
  EXPECT_FERRY_ERROR(launch(stream, add, {1, most + 1}, read_write(x), 1), kInvalidArgument,
                     "the most is " + std::to_string(most));
  launch(stream, add, {1, most}, read_write(x), 1);
  EXPECT_EQ(contents(x), ramp(most, 1));
}

TEST_F(OpenCl, SaysWhetherItHasDoubles) {
  const bool refused =
      throws([&] { device.compile("__kernel void f(__global double* x) { *x += 1; }"); },
             ErrorCode::kCompile, "double");
  EXPECT_EQ(opencl::Context(device).has_doubles(), !refused);
}

TEST_F(OpenCl, ANumberOfTheWrongKindIsRefused) {
  const Kernel line = device
                          .compile(R"(
__kernel void line(__global float* x, long stride, const float a, unsigned int b) {
  x[get_global_id(0) * stride] = a * x[get_global_id(0) * stride] + b;
})")
                          .kernel("line");
  const auto x = tensor_of<float>({1, 2});
  EXPECT_FERRY_ERROR(launch(stream, line, {1, 2}, read_write(x), 1L, 2, 1), kInvalidArgument,
                     "'line': argument 3 is an integer, and the kernel takes a floating-point");
  EXPECT_FERRY_ERROR(launch(stream, line, {1, 2}, read_write(x).with_strides(), 2.0F, 1.0F),
                     kInvalidArgument, "argument 4 is a floating-point number");
  launch(stream, line, {1, 2}, read_write(x).with_strides(), 2.0F, 1);
  EXPECT_EQ(contents(x), (std::vector<float>{3, 5}));
  launch(stream, line, {1, 2}, read_write(x), 1UL, 0, 7U);  // Zero has the same bytes as 0.0F.
  EXPECT_EQ(contents(x), (std::vector<float>{7, 7}));
}

TEST_F(OpenCl, TypedefsStructsVectorsAndEnumsAreNotRefused) {
  const Kernel sum = device
                         .compile(R"(
typedef float Real;
typedef struct { float value; } Box;
__kernel void sum(__global float* out, Real a, Box b, float c, uchar4 d, float2 e, int f) {
  *out = a + b.value + c + d.x + e.y + f;
})")
                         .kernel("sum");
  struct Box {
    float value;
  };
  enum Count { kSix = 6 };
  const SharedTensor<float> x({1});
  launch(stream, sum, {1, 1}, write_only(x), 1.0F, 2.0F, Box{3}, 0x04040404U,
         std::array{0.0F, 5.0F}, kSix);
  EXPECT_EQ(contents(x), std::vector<float>{21});
}

TEST_F(OpenCl, AForkedChildIsRefusedRatherThanLeftHanging) {
  const auto x = tensor_of(ramp(4));
  touch(x, stream);
  const pid_t child = fork();
  if (child == 0)
    _exit(throws([&] { touch(x, stream); }, ErrorCode::kNoDevice, "forked") &&
                  contents(x) == ramp(4)
              ? 0
              : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(OpenCl, DevicesOfOneContextCopyDirectly) {
  Device peer = device;
  try {
    peer = open("opencl:1");
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  if (peer == device || opencl::Context(peer).native() != opencl::Context(device).native()) {
    GTEST_SKIP() << "the two devices have different contexts";
  }
  const auto x = tensor_of(ramp(4));
  launch(stream, kernel("add"), {1, 4}, read_write(x), 1);
  const Meter on_host(host());
  launch(peer, peer.compile(kSource).kernel("add"), {1, 4}, read_write(x), 1);
  EXPECT_EQ(on_host.bytes_in(), 0);
  EXPECT_EQ(contents(x), ramp(4, 2));
}

}  // namespace
}  // namespace ferry::testing
