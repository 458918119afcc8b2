// What the suite's tests share: a device, and ways to use it that need no kernel.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferry/backends/native/cpu.h"
#include "ferry/framework/extensions.h"
#include "tests/support/helpers.h"

/// Runs a fixture's tests on each chosen device.
#define FERRY_FOR_EACH_DEVICE(Fixture)                                                             \
  INSTANTIATE_TEST_SUITE_P(, Fixture, ::testing::ValuesIn(::ferry::conformance::chosen_devices()), \
                           ::ferry::testing::DeviceLabel())

namespace ferry::conformance {

using namespace ferry::testing;
using Bytes = std::vector<std::uint8_t>;

/// Set before GoogleTest starts.
std::vector<std::string>& chosen_devices();

/// Bytes with no short period, different for each seed.
Bytes noise(std::size_t size, unsigned seed);

/// Says where the first difference is, rather than printing both.
::testing::AssertionResult same(const Bytes& actual, const Bytes& expected);

/// Whether `Stream::enqueue` returns before the function has run.
inline bool can_be_held(const Stream& stream) {
  return find_extension<IHostFunctions>(backend_of(stream)) ||
         find_extension<IGates>(backend_of(stream));
}

/// Host memory for raw copies: pinned if the device can, so that copies are really asynchronous.
struct HostBuffer {
  boost::any memory;
  std::span<std::uint8_t> bytes;

  Bytes contents() const { return {bytes.begin(), bytes.end()}; }
  Ints ints() const;
};

/// Raw copies between the host and one device, outside the core's tracking and statistics.
class Probe {
 public:
  /// A `FlatBox` this large has its pages to itself.
  static constexpr std::size_t kPart = 64 << 10;

  explicit Probe(const Device& device) : device_(device) {}
  /// Waits for the device, so that no copy outlives its memory.
  ~Probe();
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  HostBuffer buffer(const Bytes& contents);
  /// The same, in parts of `kPart` bytes. Only those listed are pinned, each by itself.
  HostBuffer buffer(const Bytes& contents, const std::vector<std::size_t>& pinned_parts);
  boost::any allocate(std::size_t size);
  /// Device memory that holds `contents` once this returns.
  boost::any allocate(const Bytes& contents);
  Bytes contents(const boost::any& memory, std::size_t size);

  void upload(const Stream& stream, const boost::any& target, const HostBuffer& source,
              const std::vector<Region>& regions);
  void download(const Stream& stream, const boost::any& source, const HostBuffer& target,
                const std::vector<Region>& regions);

  /// Stands for a kernel that writes the tensor on `stream`.
  void write(const Stream& stream, const SharedTensor<int>& tensor, const Ints& values);
  /// Stands for one that reads it. The buffer is filled when the stream gets there.
  HostBuffer read(const Stream& stream, const SharedTensor<int>& tensor);
  /// The same, waiting for the result.
  Ints read_now(const Stream& stream, const SharedTensor<int>& tensor);

 private:
  void pin(const native::FlatBox& box, std::size_t offset, std::size_t size);

  Device device_;
  std::vector<boost::any> memories_;
  std::vector<std::shared_ptr<void>> pins_;
};

class OnDevice : public ::testing::TestWithParam<std::string> {
 protected:
  /// How many bytes must be transferred to or from the device for `bytes` of data: none, if the
  /// device is the host.
  std::uint64_t crossing(std::uint64_t bytes) const { return device.is_host() ? 0 : bytes; }

  const Device device = open(GetParam());
  IDevice& backend = backend_of(device);
  const Stream stream = device.new_stream();
  const Stream other = device.new_stream();
  Probe probe{device};
  const Meter meter{device};
};

}  // namespace ferry::conformance
