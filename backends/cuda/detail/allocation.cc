#include "ferry/backends/cuda/detail/allocation.h"

#include "ferry/backends/cuda/detail/gates.h"

namespace ferry::cuda::detail {
namespace {

/// Keeps the pages until the driver has let go of them.
struct Pin {
  void unpin() const noexcept {
    try {
      Unobtrusive(context)->cuMemHostUnregister(pages.get());
    } catch (...) {  // Ignored: the driver has shut down.
    }
  }

  CUctx_st* context;
  std::shared_ptr<void> pages;
};

/// For destructors: if even the closure cannot be allocated, releases at once.
template <class Release>
void release_soon(Release release) noexcept {
  try {
    release_when_ungated(release);
  } catch (const std::bad_alloc&) {
    release();
  }
}

}  // namespace

Memory Allocation::create(std::shared_ptr<ContextState> context, std::size_t bytes) {
  context->check_alive();
  auto allocation = std::make_shared<Allocation>();
  if (bytes != 0) {
    const Unobtrusive api(context->handle());
    Result result = api->cuMemAlloc(&allocation->address, bytes);
    if (result == kOutOfMemory && finish_releases()) {
      result = api->cuMemAlloc(&allocation->address, bytes);
    }
    context->check(result, "cuMemAlloc");
  }
  allocation->context = std::move(context);
  allocation->size = bytes;
  return Memory(std::move(allocation));
}

Allocation::~Allocation() {
  if (!context || address == 0) return;
  release_soon([context = context, address = address] {
    context->clean_up([&](const Driver& api) { api.cuMemFree(address); });
  });
}

std::shared_ptr<void> pin(int ordinal, const std::shared_ptr<void>& pages, std::size_t bytes) {
  // A pin ends with its context, and only the primary one is sure to outlast it.
  const Pin pin{ContextState::primary(ordinal), pages};
  const Result result =
      Unobtrusive(pin.context)
          ->cuMemHostRegister(pages.get(), bytes, kRegisterPortable | kRegisterMapped);
  if (result != kSuccess) return nullptr;
  return {pages.get(), [pin](void*) { release_soon([pin] { pin.unpin(); }); }};
}

void before_upload(ContextState& context, CUstream_st* stream, const void* host) {
  if (!any_gate_closed()) return;
  const Unobtrusive api(context.handle());
  int attribute = kPointerMemoryType;
  unsigned type = 0;
  void* answer = &type;
  context.check(api->cuPointerGetAttributes(1, &attribute, &answer, address_of(host)),
                "cuPointerGetAttributes");
  if (type != kMemoryHost) context.check(api->cuStreamSynchronize(stream), "cuStreamSynchronize");
}

}  // namespace ferry::cuda::detail
