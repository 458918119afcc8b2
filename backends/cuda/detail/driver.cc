#include "ferry/backends/cuda/detail/driver.h"

#include <pthread.h>

#include "ferry/framework/shared_library.h"

namespace ferry::cuda::detail {
namespace {

constexpr int kOldestDriver = 12000;

Driver table;

void bind_functions(const SharedLibrary& library) {
  GetProcAddress* get_address = nullptr;
  library.bind(get_address, "cuGetProcAddress_v2");
  const auto find = [&](const char* name, int since) {
    void* address = nullptr;
    if (since <= table.version) get_address(name, &address, since, 0, nullptr);
    if (!address && since <= kOldestDriver) {
      throw Error(ErrorCode::kNoDevice, std::string("the CUDA driver has no ") + name);
    }
    return address;
  };
#define FERRY_BIND(name, since, ...) \
  table.name = reinterpret_cast<decltype(table.name)>(find(#name, since));
  FERRY_CUDA_FUNCTIONS(FERRY_BIND)
#undef FERRY_BIND
}

void load() {
  const SharedLibrary library("the CUDA driver", {"libcuda.so.1"}, ErrorCode::kNoDevice);
  GetVersion* get_version = nullptr;
  library.bind(get_version, "cuDriverGetVersion");
  if (get_version(&table.version) == kStubLibrary) {
    throw Error(ErrorCode::kNoDevice, "no CUDA driver: libcuda.so.1 is the toolkit's stub");
  }
  if (table.version < kOldestDriver) {
    throw Error(ErrorCode::kNoDevice, "the CUDA driver is too old: it is " +
                                          version_text(table.version) + ", and Ferry needs " +
                                          version_text(kOldestDriver));
  }
  bind_functions(library);
  const Result result = table.cuInit(0);
  int count = 0;
  if (result != kNoDevice) {
    check(result, "cuInit");
    check(table.cuDeviceGetCount(&count), "cuDeviceGetCount");
  }
  if (count == 0) throw Error(ErrorCode::kNoDevice, "the CUDA driver found no GPU");
}

const std::string* try_load() {
  try {
    load();
    pthread_atfork(nullptr, nullptr, [] {
      in_forked_child = true;
      usable_driver = nullptr;
    });
    usable_driver = &table;
    return nullptr;
  } catch (const Error& error) {
    return new std::string(error.what());
  }
}

}  // namespace

std::atomic<const Driver*> usable_driver{nullptr};
std::atomic<bool> in_forked_child{false};

const Driver& load_driver() {
  static const std::string* const reason = try_load();
  if (reason) throw Error(ErrorCode::kNoDevice, *reason);
  if (forked()) {
    throw Error(ErrorCode::kNoDevice,
                "CUDA cannot be used in a process that was forked after the driver was opened; "
                "fork earlier, or exec");
  }
  return table;
}

int device_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "cuDeviceGetCount");
  return count;
}

int attribute(int ordinal, int which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, ordinal), "cuDeviceGetAttribute");
  return value;
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

Error error_from(Result result, const char* call) {
  const char* name = nullptr;
  const char* text = nullptr;
  table.cuGetErrorName(result, &name);
  table.cuGetErrorString(result, &text);
  return {result == kOutOfMemory ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
          std::string(call) + ": " + (name ? name : "error " + std::to_string(result)) +
              (text ? std::string(" (") + text + ")" : "")};
}

}  // namespace ferry::cuda::detail
