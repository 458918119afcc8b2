#include "tests/support/helpers.h"

#include <thread>

namespace ferry::testing {

::testing::AssertionResult throws(const std::function<void()>& action, ErrorCode code,
                                  const std::string& text) {
  auto failure = ::testing::AssertionFailure()
                 << "expected " << to_string(code) << " with \"" << text << "\", but ";
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code && std::string(error.what()).find(text) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return failure << "got " << to_string(error.code()) << ": " << error.what();
  }
  return failure << "nothing was thrown";
}

Ints ramp(std::size_t count, int first) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

void fill_on(const Stream& stream, const SharedTensor<int>& tensor, int value) {
  const auto access = tensor.write_only(stream);
  stream.enqueue(
      [data = access.data(), size = access.size(), value] { std::fill_n(data, size, value); });
}

void add_on(const Stream& stream, const SharedTensor<int>& tensor, int amount) {
  const auto access = tensor.read_write(stream);
  stream.enqueue([values = std::span(access.data(), access.size()), amount] {
    for (int& value : values) value += amount;
  });
}

std::optional<Kernel> add_kernel(const Device& device) {
  try {
    return device
        .compile(R"(
#ifdef __OPENCL_VERSION__
__kernel void add(__global int* values, int amount) { values[get_global_id(0)] += amount; }
#else
__global__ void add(int* values, int amount) {
  values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}
#endif)")
        .kernel("add");
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kCompile && error.code() != ErrorCode::kUnsupported) throw;
    return std::nullopt;
  }
}

void delay(const Stream& stream, std::chrono::milliseconds time) {
  stream.enqueue([time] { std::this_thread::sleep_for(time); });
}

Hold::Hold(const Stream& stream) {
  stream.enqueue([released = promise_.get_future().share()] { released.wait(); });
}

void Hold::release() {
  if (!std::exchange(released_, true)) promise_.set_value();
}

void expect_in_new_process(const std::function<void()>& body) {
  const auto run = [&] {
    body();
    const auto& result = *::testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

std::vector<std::string> first_device_of_each_backend() {
  std::vector<std::string> names;
  for (const BackendInfo& backend : backends()) {
    if (!backend.hardware.empty()) names.push_back(backend.hardware.front().device_name());
  }
  return names;
}

std::string DeviceLabel::of(std::string name) {
  std::ranges::replace_if(name, [](char c) { return c == ':' || c == '-'; }, '_');
  return name;
}

}  // namespace ferry::testing

// The C++ library counts an exception's owners in code that ThreadSanitizer does not see.
// NOLINTNEXTLINE(bugprone-reserved-identifier): its hook
extern "C" FERRY_API const char* __tsan_default_suppressions() {
  return "race:std::__exception_ptr::exception_ptr::_M_release\nrace:ferry::Error::~Error\n";
}
