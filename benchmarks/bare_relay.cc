#include "benchmarks/bare_relay.h"

#include <algorithm>
#include <limits>

#include "benchmarks/data.h"

namespace compare {

namespace cl = ferry::opencl::detail;

BareRelay::BareRelay(const ferry::Device& cuda, const ferry::Device& opencl, std::size_t bytes)
    : host_(bytes),
      cuda_(cuda),
      source_(cuda_.memory(bytes)),
      stream_(cuda_.stream()),
      api_(cl::cl()),
      context_(opencl),
      queue_(cl::create("clCreateCommandQueue", api_.clCreateCommandQueue, context_.native(),
                        context_.device_id(), 0),
             api_.clReleaseCommandQueue),
      target_(cl::create("clCreateBuffer", api_.clCreateBuffer, context_.native(), cl::kReadWrite,
                         bytes, nullptr),
              api_.clReleaseMemObject),
      pin_(nullptr, api_.clReleaseMemObject) {
  for (CUevent_st*& event : downloaded_) event = cuda_.event();
  fill_randomly({reinterpret_cast<float*>(host_.data()), bytes / sizeof(float)});
  cuda_.pin(host_.data(), bytes);
  ok(cuda_->cuMemcpyHtoDAsync(source_, host_.data(), bytes, stream_));
  ok(cuda_->cuStreamSynchronize(stream_));

  // OpenCL has no call that pins. NVIDIA's driver pins the memory behind a mapped buffer.
  pin_.reset(cl::create("clCreateBuffer", api_.clCreateBuffer, context_.native(),
                        cl::kUseHostPointer, bytes, host_.data()));
  mapped_ = cl::create("clEnqueueMapBuffer", api_.clEnqueueMapBuffer, queue_.get(), pin_.get(), 1,
                       cl::kMapWithoutCopy, 0, bytes, 0, nullptr, nullptr);

  double best = std::numeric_limits<double>::infinity();
  for (std::size_t chunks = 8; chunks <= kMostChunks; chunks *= 2) {
    const double seconds = std::min({time_copy(chunks), time_copy(chunks), time_copy(chunks)});
    if (seconds < best) chunks_ = chunks;
    best = std::min(best, seconds);
  }
}

BareRelay::~BareRelay() {
  api_.clEnqueueUnmapMemObject(queue_.get(), pin_.get(), mapped_, 0, nullptr, nullptr);
  api_.clFinish(queue_.get());
}

double BareRelay::time_copy(std::size_t chunks) const {
  const std::size_t size = host_.size() / chunks;
  return time_each(1, [&] {
    for (std::size_t i = 0; i < chunks; ++i) {
      ok(cuda_->cuMemcpyDtoHAsync(host_.data() + i * size, source_ + i * size, size, stream_));
      ok(cuda_->cuEventRecord(downloaded_[i], stream_));
    }
    // The two drivers cannot wait for each other's events, so the host passes each chunk on.
    for (std::size_t i = 0; i < chunks; ++i) {
      ok(cuda_->cuEventSynchronize(downloaded_[i]));
      cl::check(api_.clEnqueueWriteBuffer(queue_.get(), target_.get(), 0, i * size, size,
                                          host_.data() + i * size, 0, nullptr, nullptr),
                "clEnqueueWriteBuffer");
      cl::check(api_.clFlush(queue_.get()), "clFlush");
    }
    cl::check(api_.clFinish(queue_.get()), "clFinish");
  });
}

}  // namespace compare
