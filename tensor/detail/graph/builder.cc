#include "ferry/tensor/detail/graph/builder.h"

#include <mutex>

namespace ferry::detail {
namespace {

/// The device has only a weak pointer, because the builder's stream would keep the device open for
/// ever.
struct Shared {
  Mutex mutex;
  std::weak_ptr<Builder> builder;
};

}  // namespace

std::shared_ptr<Builder> Builder::of(const Device& device) {
  auto& shared = device.attached<Shared>([] { return std::make_unique<Shared>(); });
  const auto known_or = [&](const std::shared_ptr<Builder>& made) {
    const std::lock_guard lock(shared.mutex);
    if (std::shared_ptr<Builder> known = shared.builder.lock()) return known;
    shared.builder = made;
    return made;
  };
  if (std::shared_ptr<Builder> known = known_or(nullptr)) return known;
  return known_or(std::make_shared<Builder>(device.new_stream()));
}

}  // namespace ferry::detail
