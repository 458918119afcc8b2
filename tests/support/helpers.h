// What most tests need: error checks, filling and reading tensors, counting bytes.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <future>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "ferry/ferry.h"

/// Expects a `ferry::Error` with this code, whose message contains `text`.
#define EXPECT_FERRY_ERROR(statement, code, text)                             \
  EXPECT_TRUE(::ferry::testing::throws([&] { static_cast<void>(statement); }, \
                                       ::ferry::ErrorCode::code, text))

namespace ferry::testing {

::testing::AssertionResult throws(const std::function<void()>& action, ErrorCode code,
                                  const std::string& text);

using Ints = std::vector<int>;

/// `count` values, rising from `first`.
Ints ramp(std::size_t count, int first = 0);

/// Writes on the host.
template <class T>
void assign(const SharedTensor<T>& tensor, const std::vector<T>& values) {
  ASSERT_EQ(tensor.size(), values.size());
  const auto access = tensor.write_only(host());
  std::ranges::copy(values, access.data());
}

template <class T>
SharedTensor<T> tensor_of(const std::vector<T>& values, const std::string& name = {}) {
  SharedTensor<T> tensor({values.size()}, name);
  assign(tensor, values);
  return tensor;
}

/// Reads on the host.
template <class T>
std::vector<T> contents(const SharedTensor<T>& tensor) {
  const auto access = tensor.read(host());
  return {access.span().begin(), access.span().end()};
}

/// Reads and does nothing, which makes the tensor current there.
template <class Tensor>
void touch(const Tensor& tensor, Where where) {
  const auto access = tensor.read(where);
}

/// For streams that run host code: native and sim.
void fill_on(const Stream& stream, const SharedTensor<int>& tensor, int value);
void add_on(const Stream& stream, const SharedTensor<int>& tensor, int amount);

/// `add(int* values, int amount)`, with a thread for each value, if the device speaks CUDA C++ or
/// OpenCL C.
std::optional<Kernel> add_kernel(const Device& device);

/// Counts a device's transfers from now.
class Meter {
 public:
  explicit Meter(const Device& device) : device_(device), start_(device.stats()) {}

  std::uint64_t bytes_in() const { return device_.stats().bytes_in - start_.bytes_in; }
  std::uint64_t bytes_out() const { return device_.stats().bytes_out - start_.bytes_out; }
  std::uint64_t transfers_in() const { return device_.stats().transfers_in - start_.transfers_in; }

 private:
  Device device_;
  Stats start_;
};

/// Makes a stream late by long enough that a missing wait shows.
void delay(const Stream& stream, std::chrono::milliseconds time = std::chrono::milliseconds(15));

/// Holds a stream until `release` or the end of the scope. Whatever wrongly waits for it hangs.
class Hold {
 public:
  explicit Hold(const Stream& stream);
  ~Hold() { release(); }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

  void release();

 private:
  std::promise<void> promise_;
  bool released_ = false;
};

/// Runs `body` in a fresh run of the test program, where its expectations must hold.
void expect_in_new_process(const std::function<void()>& body);

std::vector<std::string> first_device_of_each_backend();

/// Names a parameterised test after its device: "cuda:0" gives "cuda_0".
struct DeviceLabel {
  std::string operator()(const ::testing::TestParamInfo<std::string>& info) const {
    return of(info.param);
  }
  static std::string of(std::string name);
};

}  // namespace ferry::testing
