// Sharing tensors with other libraries through DLPack 1.x, on the host and on CUDA.
#pragma once

#include <optional>

#include "ferry/tensor/any_acquire.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace ferry {

/// An export of `read(x)`, `read_write(x)` or `write_only(x)`, which is an open access until its
/// deleter is called. So only the consumer may write, and only if the request does; a read is
/// flagged read-only. A conflicting access meanwhile is `kAccessConflict`, on any thread.
///
/// `x` may be a view. The export has the strides of the access, so nothing is packed.
///
/// The data is ready in the order of `where`. The consumer's work must be on that stream, or have
/// ended, when it calls the deleter. Blocks and throws as `acquire` does, or throws `kUnsupported`
/// for a device or type that DLPack cannot describe.
[[nodiscard]] FERRY_API DLManagedTensorVersioned* to_dlpack(const Where& where,
                                                            const AnyRequest& request);

/// A view of an open access to `tensor` on `device`, to be used only while that is open. It retains
/// the memory, so a consumer that forgets this sees stale values and no freed memory. Throws
/// `kInvalidArgument` if the access has ended or is not to such a tensor.
[[nodiscard]] FERRY_API DLManagedTensorVersioned* dlpack_view(const Access<std::byte>& access,
                                                              const AnyTensor& tensor,
                                                              const Device& device, bool read_only);

namespace detail {
FERRY_API DLManagedTensorVersioned* dlpack_view_with_strides(const Access<std::byte>& access,
                                                             const AnyView& view,
                                                             const Device& device, bool read_only);
}

/// Takes an export over, for a consumer from before DLPack 1.0, which cannot be told not to write.
[[nodiscard]] FERRY_API DLManagedTensor* to_legacy(DLManagedTensorVersioned* tensor);

struct DLPackImport {
  /// The stream on which the producer made the data ready. By default, the device's default stream.
  std::optional<Stream> stream = std::nullopt;
  /// Whether data that cannot be adopted as it lies is copied, rather than refused.
  bool allow_copy = false;
};

/// Adopts the producer's memory if it is dense, row-major and aligned, as in external.h, and keeps
/// its read-only flag. The deleter is always called in the end, also if this throws `kUnsupported`
/// or `kInvalidArgument`. Blocks if it copies. Otherwise the last handle to go blocks for the work
/// on the memory.
///
/// CUDA's pinned and managed memory become host memory. FP4 and FP6 values come as packs of 2 and
/// 4, as from `load_safetensors`; those that are padded to a byte each are `kUnsupported`.
FERRY_API AnyTensor from_dlpack(DLManagedTensorVersioned* tensor, const DLPackImport& options = {});
FERRY_API AnyTensor from_dlpack(DLManagedTensor* tensor, const DLPackImport& options = {});

/// The same for aligned data with any strides that `wrap_strided` takes, such as those of a
/// transposed, sliced or stepped array. Negative, zero or interleaving strides need `allow_copy`.
FERRY_API AnyView view_from_dlpack(DLManagedTensorVersioned* tensor,
                                   const DLPackImport& options = {});
FERRY_API AnyView view_from_dlpack(DLManagedTensor* tensor, const DLPackImport& options = {});

}  // namespace ferry
