#include "ferry/ops/images/sliding.h"

#include "ferry/ops/detail/implementations.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/tasks.h"
#include "ferry/ops/host/tasks.h"

namespace ferry::ops::images {

void slide(const Stream& stream, const Sliding& op) {
  const Device device = stream.device();
  if (cpu::serves(device)) return slide_on_host(stream, op);
  if (gpu::serves(device) &&
      gpu::runs_if_supported(stream, [&] { return slide_on_gpu(stream, op); }))
    return;
  slide_on_host(host(), op);
  detail::note_fallback(op.name, device);
}

}  // namespace ferry::ops::images
