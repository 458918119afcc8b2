#include "spares.h"

#include <array>

#include "capture.h"
#include "ferry/tensor/detail/binding.h"

namespace ferry::python {
namespace {

/// Work on a larger result hides the cost of making it.
constexpr std::size_t kLargestSpare = std::size_t{1} << 20;

struct Spare {
  AnyView whole;
  std::optional<Device> device;  // Empty for a free place.
};

// The GIL guards these. Dropping a tensor may release it, so a spare leaves its place first.
auto& spares = *new std::array<Spare, 8>;
std::size_t next_to_go = 0;

}  // namespace

AnyView storage_for_result(DType dtype, const Shape& shape, const Device& device) {
  for (Spare& spare : spares) {
    const bool suits =
        spare.device == device && spare.whole.dtype() == dtype && spare.whole.shape() == shape;
    // A capture needs new storage: a graph's temporaries share memory only if they have none yet.
    if (!suits || Capture::current()) continue;
    spare.device.reset();
    return std::move(spare.whole);
  }
  return AnyTensor(dtype, shape);
}

void offer_spare(AnyView whole, const Device& device) noexcept {
  // Under a budget, eviction would save contents that nobody wants.
  if (whole.size_bytes() > kLargestSpare || device.is_host() ||
      device.memory_budget() != UINT64_MAX || detail::handle_count(whole) != 1)
    return;
  auto* place = std::ranges::find_if(spares, [](const Spare& spare) { return !spare.device; });
  if (place == spares.end()) place = &spares[next_to_go++ % spares.size()];
  const std::optional<Device> other = std::exchange(place->device, device);
  std::swap(place->whole, whole);
}

void drop_spares(const Device& device) noexcept {
  for (Spare& spare : spares) {
    if (spare.device == device) std::exchange(spare, {});
  }
}

}  // namespace ferry::python
