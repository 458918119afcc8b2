// Sharing tensors with other libraries through DLPack 1.x, on the host and on CUDA.
#pragma once

#include <optional>

#include "ferry/tensor/any_acquire.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace ferry {

/// Exports a tensor or view with no copy. `request` is `read(x)`, `read_write(x)` or
/// `write_only(x)`. The export has the strides of the access, so a view is not packed.
///
/// The export is an open access until the consumer calls its deleter. After `read(x)` nobody may
/// write, and the export is flagged read-only. After the other two, only the consumer may read or
/// write. A conflicting access meanwhile throws `kAccessConflict`, on any thread.
///
/// The data is ready in the order of `where`. When the consumer calls the deleter, its work must
/// have ended or be enqueued on that stream.
///
/// Blocks and throws as `acquire` does. Also throws `kUnsupported` for a device other than the host
/// or CUDA, or for an element type that DLPack does not have.
[[nodiscard]] FERRY_API DLManagedTensorVersioned* to_dlpack(const Where& where,
                                                            const AnyRequest& request);

/// Describes an access that is already open as a DLPack tensor, and opens none of its own. `access`
/// must be to `tensor` on `device`, and `read_only` sets DLPack's flag of that name. Use the result
/// only while `access` is open. The result keeps the memory allocated until its deleter is called,
/// so a consumer that uses it later sees stale values, but never freed memory.
///
/// Does not block. Throws `kInvalidArgument` if `access` has ended or does not match `tensor` in
/// size and layout, and `kUnsupported` as `to_dlpack` does.
[[nodiscard]] FERRY_API DLManagedTensorVersioned* dlpack_view(const Access<std::byte>& access,
                                                              const AnyTensor& tensor,
                                                              const Device& device, bool read_only);

namespace detail {
/// `dlpack_view` for an access to a view, which the Python module needs.
FERRY_API DLManagedTensorVersioned* dlpack_view_with_strides(const Access<std::byte>& access,
                                                             const AnyView& view,
                                                             const Device& device, bool read_only);
}  // namespace detail

/// Converts an export for a consumer from before DLPack 1.0, and takes ownership of `tensor`. The
/// old format has no read-only flag, so such a consumer cannot be told not to write. Does not
/// block. Throws `kInvalidArgument` if `tensor` is null.
[[nodiscard]] FERRY_API DLManagedTensor* to_legacy(DLManagedTensorVersioned* tensor);

/// The options of `from_dlpack` and `view_from_dlpack`.
struct DLPackImport {
  /// The stream on which the producer made the data ready. By default, the device's default stream.
  std::optional<Stream> stream = std::nullopt;
  /// Whether data that cannot be used in place is copied. Otherwise it is refused with
  /// `kUnsupported`.
  bool allow_copy = false;
};

///@{
/// Makes a tensor of another library's export, on the host or CUDA, and takes ownership of the
/// export. Its deleter is always called in the end, even if this throws.
///
/// Data that is dense, row-major and aligned is used in place, as by `wrap_memory`, and keeps its
/// read-only flag. Other data needs `DLPackImport::allow_copy`. CUDA's pinned and managed memory
/// become host memory. FP4 and FP6 values come as packs of 2 and 4, as from `load_safetensors`.
///
/// Blocks if it copies, or has to open the CUDA device. If it does not copy, destroying the
/// tensor's last handle blocks until the work on the memory has ended. Throws:
///
/// - `kUnsupported` for another major version of DLPack, another kind of device, an element type
///   that Ferry does not have, or data that needs a copy that is not allowed. Also for FP4 or FP6
///   values that are padded to a byte each, or whose strides or count split a pack.
/// - `kInvalidArgument` for a null pointer, strides that overflow, or a `DLPackImport::stream` that
///   is not on the data's CUDA device.
/// - `kInvalidShape` for a negative extent.
/// - What `open` throws for the device, and what `copy_from` throws if it copies.
FERRY_API AnyTensor from_dlpack(DLManagedTensorVersioned* tensor, const DLPackImport& options = {});
FERRY_API AnyTensor from_dlpack(DLManagedTensor* tensor, const DLPackImport& options = {});
///@}

///@{
/// Like `from_dlpack`, but returns a view, and so also uses transposed, sliced or stepped data in
/// place: any strides that `wrap_strided` takes. Misaligned data, and negative, zero or
/// interleaving strides, still need `DLPackImport::allow_copy`. Blocks and throws as `from_dlpack`
/// does.
FERRY_API AnyView view_from_dlpack(DLManagedTensorVersioned* tensor,
                                   const DLPackImport& options = {});
FERRY_API AnyView view_from_dlpack(DLManagedTensor* tensor, const DLPackImport& options = {});
///@}

}  // namespace ferry
