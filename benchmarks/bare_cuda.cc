#include "benchmarks/bare_cuda.h"

#include <algorithm>

#include "benchmarks/data.h"
#include "ferry/backends/cuda/detail/nvrtc.h"

namespace compare {

namespace cuda = ferry::cuda::detail;

BareCuda::BareCuda(const ferry::Device& device)
    : context_(device), current_(context_), api_(cuda::driver()) {}

BareCuda::~BareCuda() {
  api_.cuCtxSynchronize();
  for (const auto& action : clean_up_) action();
}

CUstream_st* BareCuda::stream() {
  CUstream_st* stream = nullptr;
  ok(api_.cuStreamCreateWithPriority(&stream, cuda::kStreamNonBlocking, 0));
  clean_up_.emplace_back([this, stream] { api_.cuStreamDestroy(stream); });
  return stream;
}

CUevent_st* BareCuda::event() {
  CUevent_st* event = nullptr;
  ok(api_.cuEventCreate(&event, cuda::kEventDisableTiming));
  clean_up_.emplace_back([this, event] { api_.cuEventDestroy(event); });
  return event;
}

Address BareCuda::memory(std::size_t bytes) {
  Address address = 0;
  ok(api_.cuMemAlloc(&address, bytes));
  clean_up_.emplace_back([this, address] { api_.cuMemFree(address); });
  return address;
}

void* BareCuda::pinned(std::size_t bytes) {
  void* memory = nullptr;
  ok(api_.cuMemHostAlloc(&memory, bytes, 0));
  clean_up_.emplace_back([this, memory] { api_.cuMemFreeHost(memory); });
  return memory;
}

float* BareCuda::pinned_floats(std::size_t count) {
  auto* const values = static_cast<float*>(pinned(count * sizeof(float)));
  fill_randomly({values, count});
  return values;
}

void BareCuda::pin(void* pages, std::size_t bytes) {
  ok(api_.cuMemHostRegister(pages, bytes, cuda::kRegisterPortable));
  clean_up_.emplace_back([this, pages] { api_.cuMemHostUnregister(pages); });
}

CUfunc_st* BareCuda::kernel(const std::string& source, const char* name) {
  CUmod_st* module = nullptr;
  CUfunc_st* function = nullptr;
  const std::string image = cuda::compile_source(context_.info(), source, {});
  ok(api_.cuModuleLoadDataEx(&module, image.c_str(), 0, nullptr, nullptr));
  clean_up_.emplace_back([this, module] { api_.cuModuleUnload(module); });
  ok(api_.cuModuleGetFunction(&function, module, name));
  return function;
}

bool on_cuda(Table& table, const std::string& row, const ferry::Device& device) {
  if (device.hardware().backend == "cuda") return table.wants(row);
  table.skip(row, "needs a CUDA device");
  return false;
}

ferry::SharedTensor<float> ones(std::size_t count) {
  ferry::SharedTensor<float> tensor({count});
  const auto access = tensor.write_only(ferry::host());
  std::ranges::fill(access.span(), 1.0F);
  return tensor;
}

}  // namespace compare
