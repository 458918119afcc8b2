// Registers the OpenCL backend, which numbers the devices of all platforms in one row.
#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "ferry/backends/opencl/detail/cl_device.h"
#include "ferry/framework/plugin.h"

namespace ferry::opencl::detail {
namespace {

/// `list(capacity, items, count)` is one of OpenCL's enumerations.
template <class Handle, class List>
std::vector<Handle*> enumerate(const char* call, int none, List list) {
  unsigned count = 0;
  const int status = list(0, nullptr, &count);
  if (status != none) check(status, call);
  std::vector<Handle*> items(status == none ? 0 : count);
  if (!items.empty()) check(list(count, items.data(), nullptr), call);
  return items;
}

std::vector<Found> find_devices() {
  const auto platforms =
      enumerate<_cl_platform_id>("clGetPlatformIDs", kNoPlatform, cl().clGetPlatformIDs);
  std::string reason = platforms.empty() ? "the OpenCL loader found no platform; install a driver"
                                         : "no OpenCL platform has a device";
  std::vector<Found> found;
  for (_cl_platform_id* platform : platforms) {
    try {
      const auto list = std::bind_front(cl().clGetDeviceIDs, platform, kTypeAll);
      for (_cl_device_id* device :
           enumerate<_cl_device_id>("clGetDeviceIDs", kDeviceNotFound, list)) {
        const auto version = query<std::string>(cl().clGetDeviceInfo, device, kDeviceVersion);
        if (version < "OpenCL 1.2") {
          reason = "Ferry needs OpenCL 1.2, and the device has " + version;
        } else {
          found.push_back(
              describe(cl().clGetDeviceInfo, platform, device, static_cast<int>(found.size())));
        }
      }
    } catch (const Error& error) {
      reason = error.what();  // One broken driver must not hide the others.
    }
  }
  if (found.empty()) throw Error(ErrorCode::kNoDevice, reason);
  return found;
}

class Framework : public IFramework {
 public:
  std::string name() const override { return "opencl"; }

  std::vector<Hardware> hardware() override {
    const std::lock_guard lock(mutex_);
    std::vector<Hardware> all(devices().size());
    std::ranges::transform(devices(), all.begin(), &Found::hardware);
    return all;
  }

  std::shared_ptr<IDevice> open(int id) override {
    const std::lock_guard lock(mutex_);
    if (id >= std::ssize(devices())) {
      throw Error(ErrorCode::kNoDevice, "the last is " + devices().back().hardware.device_name());
    }
    return std::make_shared<ClDevice>(devices()[id], context_for(devices()[id]));
  }

 private:
  const std::vector<Found>& devices() {
    refuse_forked_child();
    if (devices_.empty()) devices_ = find_devices();
    return devices_;
  }

  // Within a context a driver moves whole buffers between memories as it sees fit, which would
  // undo the tracking of ranges. So only devices with one memory share a context.
  _cl_context* context_for(const Found& wanted) {
    std::vector<_cl_device_id*> members;
    for (const Found& other : devices_) {
      const bool one_memory = other.platform == wanted.platform && other.shares_host_memory &&
                              wanted.shares_host_memory;
      if (one_memory || other.device == wanted.device) members.push_back(other.device);
    }
    _cl_context*& context = contexts_[members.front()];
    if (!context) {
      const std::array<std::intptr_t, 3> properties{
          kContextPlatform, reinterpret_cast<std::intptr_t>(wanted.platform), 0};
      context = create("clCreateContext", cl().clCreateContext, properties.data(), members.size(),
                       members.data(), nullptr, nullptr);
    }
    return context;
  }

  std::mutex mutex_;
  std::vector<Found> devices_;
  std::map<_cl_device_id*, _cl_context*> contexts_;
};

}  // namespace

FERRY_REGISTER_BACKEND(Framework)

}  // namespace ferry::opencl::detail
