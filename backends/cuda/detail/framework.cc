// Registers the CUDA backend, whose devices are the cards' primary contexts.
#include <optional>

#include "ferry/backends/cuda/detail/cuda_device.h"
#include "ferry/framework/plugin.h"

namespace ferry::cuda::detail {
namespace {

class Framework : public IFramework {
 public:
  std::string name() const override { return "cuda"; }

  std::vector<Hardware> hardware() override {
    std::vector<Hardware> usable;
    std::optional<Error> refusal;
    for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
      try {
        const DeviceInfo info = device_info(ordinal);
        require_supported(info);
        usable.push_back(hardware_of(info));
      } catch (const Error& error) {
        if (!refusal) refusal = error;
      }
    }
    if (usable.empty() && refusal) throw Error(*refusal);
    return usable;
  }

  std::shared_ptr<IDevice> open(int id) override {
    DeviceInfo info = device_info(id);
    require_supported(info);
    return std::make_shared<CudaDevice>(std::move(info), ContextState::primary(id),
                                        ContextState::Kind::kPrimary);
  }
};

FERRY_REGISTER_BACKEND(Framework)

}  // namespace
}  // namespace ferry::cuda::detail
