// Lends Ferry's tensors to other libraries through DLPack.
#include "ferry/ferry.h"
#include "ferry/interop/detail/dlpack_common.h"
#include "ferry/interop/dlpack.h"

namespace ferry {
namespace {

using dlpack::dense_strides;
using dlpack::refuse;
using dlpack::take_over;

struct Export {
  /// Throws for a device or type that DLPack cannot describe. That happens here so that nothing has
  /// been acquired yet.
  Export(const AnyView& tensor, const Device& device, bool read_only)
      : shape(tensor.shape().extents().begin(), tensor.shape().extents().end()),
        strides(dense_strides(tensor.shape())) {
    if (!device.is_host() && device.hardware().backend != "cuda") {
      refuse(ErrorCode::kUnsupported, "Ferry exports from the host and CUDA, not " + device.name());
    }
    managed = {dlpack::kMajor,
               dlpack::kMinor,
               this,
               [](dlpack::Versioned* self) { delete static_cast<Export*>(self->context); },
               read_only ? dlpack::kReadOnly : 0,
               {nullptr, device.is_host() ? dlpack::kCpu : dlpack::kCuda, device.hardware().id,
                static_cast<std::int32_t>(shape.size()), dlpack::type_of(tensor.dtype()),
                shape.data(), strides.data(), 0}};
  }

  /// Sets the address and the strides. A view's strides come from its access, since the view may
  /// have been given compact memory of its own.
  void point_at(const Access<std::byte>& opened, const AnyView& view) {
    managed.tensor.data = opened.data();
    if (view.is_dense() || view.size() == 0) return;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) strides[axis] = opened.stride(axis);
  }

  static DLManagedTensorVersioned* hand_over(std::unique_ptr<Export> self) {
    return reinterpret_cast<DLManagedTensorVersioned*>(&self.release()->managed);
  }

  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  dlpack::Versioned managed{};
  Access<std::byte> access;
  std::shared_ptr<void> retained;
};

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Where& where, const AnyRequest& request) {
  const AnyView view = request.view();
  auto result = std::make_unique<Export>(view, where.stream().device(), !request.writes());
  result->access = std::move(acquire_all(where, {&request, 1}).front());
  result->point_at(result->access, view);
  detail::Guards::of(result->access)->disown();
  return Export::hand_over(std::move(result));
}

DLManagedTensorVersioned* dlpack_view(const Access<std::byte>& access, const AnyTensor& tensor,
                                      const Device& device, bool read_only) {
  return detail::dlpack_view_with_strides(access, tensor, device, read_only);
}

DLManagedTensorVersioned* detail::dlpack_view_with_strides(const Access<std::byte>& access,
                                                           const AnyView& view,
                                                           const Device& device, bool read_only) {
  // A dense access can be exported with any dense shape of its size. A strided access can be
  // exported only as the view that it was opened on.
  const Guard& guard = *Guards::of(access);
  if (access.size() != view.size_bytes() ||
      (!(guard.dense && view.is_dense()) && !guard.is_on(view)))
    refuse(ErrorCode::kInvalidArgument, "the access has ended, or is to another tensor or view");
  auto result = std::make_unique<Export>(view, device, read_only);
  result->point_at(access, view);
  result->retained = access.retain();
  return Export::hand_over(std::move(result));
}

DLManagedTensor* to_legacy(DLManagedTensorVersioned* tensor) {
  struct Wrapper {
    std::shared_ptr<dlpack::Versioned> inner;
    dlpack::Legacy outer;
  };
  const auto inner = take_over<dlpack::Versioned>(tensor);
  auto* const wrapper = new Wrapper{inner, {}};
  wrapper->outer = {inner->tensor, wrapper,
                    [](dlpack::Legacy* self) { delete static_cast<Wrapper*>(self->context); }};
  return reinterpret_cast<DLManagedTensor*>(&wrapper->outer);
}

}  // namespace ferry
