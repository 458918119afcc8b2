#include "tests/conformance/fixture.h"

#include <cstring>

namespace ferry::conformance {

std::vector<std::string>& chosen_devices() {
  static std::vector<std::string> names;
  return names;
}

Bytes noise(std::size_t size, unsigned seed) {
  Bytes bytes(size);
  std::uint8_t* out = bytes.data();
  for (std::uint32_t state = seed * 2654435761U + 1; size-- > 0;) {
    state = state * 1664525U + 1013904223U;
    *out++ = static_cast<std::uint8_t>(state >> 24);
  }
  return bytes;
}

::testing::AssertionResult same(const Bytes& actual, const Bytes& expected) {
  if (actual == expected) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "the first difference is at byte "
         << std::ranges::mismatch(actual, expected).in1 - actual.begin() << " of "
         << expected.size();
}

Ints HostBuffer::ints() const {
  Ints values(bytes.size() / sizeof(int));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

Probe::~Probe() {
  try {
    device_.synchronize();
  } catch (const Error& error) {
    ADD_FAILURE() << "a failure was left behind: " << error.what();
  }
}

HostBuffer Probe::buffer(const Bytes& contents) {
  HostBuffer whole = buffer(contents, {});
  const auto& box = boost::any_cast<const native::FlatBox&>(whole.memory);
  pin(box, 0, box.size());
  return whole;
}

HostBuffer Probe::buffer(const Bytes& contents, const std::vector<std::size_t>& pinned_parts) {
  const native::FlatBox box((contents.size() / kPart + 1) * kPart);
  memories_.emplace_back(box);
  const std::span bytes(reinterpret_cast<std::uint8_t*>(box.data()), contents.size());
  std::copy(contents.begin(), contents.end(), bytes.data());
  for (const std::size_t part : pinned_parts) pin(box, part * kPart, kPart);
  return {box, bytes};
}

void Probe::pin(const native::FlatBox& box, std::size_t offset, std::size_t size) {
  if (auto* pinning = find_extension<IPinning>(backend_of(device_)))
    pins_.push_back(pinning->pin({box.data() + offset, [box](void*) {}}, size));
}

boost::any Probe::allocate(std::size_t size) {
  return memories_.emplace_back(backend_of(device_).alloc_memory(size));
}

boost::any Probe::allocate(const Bytes& contents) {
  boost::any memory = allocate(contents.size());
  const Stream stream = device_.new_stream();
  upload(stream, memory, buffer(contents), {{0, 0, contents.size()}});
  stream.synchronize();
  return memory;
}

Bytes Probe::contents(const boost::any& memory, std::size_t size) {
  const HostBuffer target = buffer(Bytes(size));
  const Stream stream = device_.new_stream();
  download(stream, memory, target, {{0, 0, size}});
  stream.synchronize();
  return target.contents();
}

void Probe::upload(const Stream& stream, const boost::any& target, const HostBuffer& source,
                   const std::vector<Region>& regions) {
  EXPECT_EQ(backend_of(device_).sync_in(target, backend_of(host()), source.memory, regions,
                                        backend_of(stream)),
            SyncResult::kEnqueued);
}

void Probe::download(const Stream& stream, const boost::any& source, const HostBuffer& target,
                     const std::vector<Region>& regions) {
  EXPECT_EQ(backend_of(device_).sync_out(source, backend_of(host()), target.memory, regions,
                                         backend_of(stream)),
            SyncResult::kEnqueued);
}

void Probe::write(const Stream& stream, const SharedTensor<int>& tensor, const Ints& values) {
  ASSERT_EQ(tensor.size(), values.size());
  const auto* first = reinterpret_cast<const std::uint8_t*>(values.data());
  const HostBuffer source = buffer({first, first + tensor.size_bytes()});
  const auto access = tensor.write_only(stream);
  upload(stream, access.memory<boost::any>(), source, {{0, access.offset(), tensor.size_bytes()}});
}

HostBuffer Probe::read(const Stream& stream, const SharedTensor<int>& tensor) {
  HostBuffer target = buffer(Bytes(tensor.size_bytes(), 0xEE));
  const auto access = tensor.read(stream);
  download(stream, access.memory<boost::any>(), target,
           {{access.offset(), 0, tensor.size_bytes()}});
  return target;
}

Ints Probe::read_now(const Stream& stream, const SharedTensor<int>& tensor) {
  const HostBuffer target = read(stream, tensor);
  stream.synchronize();
  return target.ints();
}

}  // namespace ferry::conformance
