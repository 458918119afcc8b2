// Makes tensors and views of what other libraries export through DLPack.
#include <array>

#include "ferry/ferry.h"
#include "ferry/interop/detail/dlpack_common.h"
#include "ferry/interop/detail/strided.h"
#include "ferry/interop/dlpack.h"

namespace ferry {
namespace {

using dlpack::dense_strides;
using dlpack::refuse;
using dlpack::take_over;

Stream stream_for(const dlpack::Tensor& tensor, const DLPackImport& options) {
  if (tensor.device_type == dlpack::kCpu || tensor.device_type == dlpack::kCudaHost ||
      tensor.device_type == dlpack::kCudaManaged) {
    if (options.stream && options.stream->device().is_host()) return *options.stream;
    if (!options.stream) return host();
    // The memory counts as the host's, but a download or a kernel on the producer's stream may
    // still be writing it. So use a host stream that waits for that work.
    const Stream follower = host().new_stream();
    follower.wait(options.stream->record());
    return follower;
  }
  if (tensor.device_type != dlpack::kCuda) {
    refuse(ErrorCode::kUnsupported, "Ferry imports from the host and CUDA, not device type " +
                                        std::to_string(tensor.device_type));
  }
  const std::string name = "cuda:" + std::to_string(tensor.device_id);
  if (options.stream && options.stream->device().name() != name) {
    refuse(ErrorCode::kInvalidArgument,
           "the tensor is on " + name + ", and the stream on " + options.stream->device().name());
  }
  return options.stream ? *options.stream : open(name);
}

/// Copies data that no view can describe into a new dense tensor. The copy is made on the host,
/// wherever the data is.
AnyTensor gathered(const Stream& stream, const External& memory,
                   std::span<const std::int64_t> strides) {
  const auto size = static_cast<std::int64_t>(memory.dtype.size);
  std::array<std::int64_t, 2> reach{};  // Bytes after the first element, and before it.
  std::int64_t span = 0;
  bool overflow = false;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    std::int64_t step = 0;
    overflow |= __builtin_mul_overflow(strides[axis], memory.shape[axis] - 1, &step) ||
                __builtin_mul_overflow(step, step < 0 ? -size : size, &step) ||
                __builtin_add_overflow(reach[strides[axis] < 0], step, &reach[strides[axis] < 0]);
  }
  if (overflow || __builtin_add_overflow(reach[0], reach[1], &span) ||
      __builtin_add_overflow(span, size, &span)) {
    refuse(ErrorCode::kInvalidArgument, "the strides overflow");
  }
  const AnyTensor bytes = wrap_memory(
      stream, {static_cast<const std::byte*>(memory.data) - reach[1], DType::kUInt8, {span}, true});
  const auto in = bytes.read(host());
  AnyTensor result(memory.dtype, memory.shape);
  detail::gather_into(result, in.data() + reach[1], strides);
  return result;
}

/// Why the strides are not those of a dense tensor; empty if they are.
std::string why_not_dense(const Shape& shape, std::span<const std::int64_t> strides) {
  const std::vector<std::int64_t> dense = dense_strides(shape);
  for (std::size_t axis = dense.size(); axis-- > 0;) {
    if (shape[axis] == 1 || strides[axis] == dense[axis]) continue;
    return "axis " + std::to_string(axis) + " of " + to_string(shape) + " has stride " +
           std::to_string(strides[axis]) + ", where a dense row-major tensor has " +
           std::to_string(dense[axis]);
  }
  return {};
}

/// Converts `shape` and `strides` from counting single FP4 or FP6 values to counting packs of
/// `values`. As in a safetensors file, the packs lie along the last axis, or along one flat axis if
/// they straddle rows.
void count_in_packs(std::int64_t values, Shape& shape, std::vector<std::int64_t>& strides) {
  const auto count = static_cast<std::int64_t>(shape.size());
  if (count % values != 0)
    refuse(ErrorCode::kUnsupported,
           "the values of " + to_string(shape) + " do not fill whole bytes");
  std::vector<std::int64_t> extents(shape.extents().begin(), shape.extents().end());
  const bool is_dense = count == 0 || why_not_dense(shape, strides).empty();
  if (is_dense && extents.back() % values != 0) extents = {count};
  bool has_whole_packs = extents.back() % values == 0 && strides.back() == 1;
  for (std::size_t axis = 0; axis + 1 < extents.size(); ++axis) {
    has_whole_packs &= extents[axis] == 1 || strides[axis] % values == 0;
    strides[axis] /= values;
  }
  if (!is_dense && !has_whole_packs) {
    refuse(ErrorCode::kUnsupported, "the strides split the packs of " + std::to_string(values) +
                                        " values along the last axis; make the tensor contiguous");
  }
  extents.back() /= values;
  shape = Shape(extents);
  if (is_dense) strides = dense_strides(shape);
}

enum class Wanted { kDense, kAnyView };

AnyView import_tensor(const dlpack::Tensor& tensor, std::uint64_t flags,
                      std::shared_ptr<const void> owner, const DLPackImport& options,
                      Wanted wanted) {
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape))
    refuse(ErrorCode::kInvalidArgument, "the tensor has no shape");
  const Stream stream = stream_for(tensor, options);
  const std::byte* data =
      tensor.data ? static_cast<const std::byte*>(tensor.data) + tensor.byte_offset : nullptr;
  External memory{data, dlpack::dtype_from(tensor.type),
                  Shape(std::span(tensor.shape, tensor.rank)), (flags & dlpack::kReadOnly) != 0,
                  std::move(owner)};
  std::vector<std::int64_t> strides =
      tensor.strides ? std::vector(tensor.strides, tensor.strides + tensor.rank)
                     : dense_strides(memory.shape);
  if (const dlpack::Pack* const pack = dlpack::pack_for(tensor.type)) {
    // DLPack does not say which bits of its byte a padded value has, so not even a copy is safe.
    if ((flags & dlpack::kIsPadded) != 0) {
      refuse(ErrorCode::kUnsupported, "the " + std::to_string(tensor.type.bits) +
                                          "-bit values are padded to a byte each, and Ferry has "
                                          "only packed types; pack them, or share them as uint8");
    }
    if (tensor.type.lanes == 1) count_in_packs(pack->type.lanes, memory.shape, strides);
  }
  if (!data || memory.shape.size() == 0) return wrap_memory(stream, std::move(memory));

  const auto require_copying = [&](const std::string& obstacle) {
    if (!options.allow_copy)
      refuse(ErrorCode::kUnsupported, obstacle + "; allow a copy to import it");
  };
  if (reinterpret_cast<std::uintptr_t>(data) % alignment_of(memory.dtype) != 0) {
    require_copying("the data is misaligned");
    return gathered(stream, memory, strides);
  }
  const std::string not_dense = why_not_dense(memory.shape, strides);
  if (not_dense.empty()) return wrap_memory(stream, std::move(memory));
  if (wanted == Wanted::kDense)
    require_copying(not_dense + ", so only view_from_dlpack might share it");

  AnyView view;
  try {
    view = wrap_strided(stream, memory, strides);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidShape) throw;
    require_copying(error.what());
    return gathered(stream, memory, strides);
  }
  if (wanted == Wanted::kAnyView) return view;
  const AnyTensor packed(view.dtype(), view.shape());
  packed.copy_from(stream, view);
  return packed;
}

AnyView import_managed(DLManagedTensorVersioned* tensor, const DLPackImport& options,
                       Wanted wanted) {
  const auto managed = take_over<dlpack::Versioned>(tensor);
  if (managed->major != dlpack::kMajor) {
    refuse(ErrorCode::kUnsupported,
           "the tensor is of version " + std::to_string(managed->major) + ", not 1");
  }
  return import_tensor(managed->tensor, managed->flags, managed, options, wanted);
}

AnyView import_managed(DLManagedTensor* tensor, const DLPackImport& options, Wanted wanted) {
  const auto managed = take_over<dlpack::Legacy>(tensor);
  return import_tensor(managed->tensor, 0, managed, options, wanted);
}

}  // namespace

AnyTensor from_dlpack(DLManagedTensorVersioned* tensor, const DLPackImport& options) {
  return AnyTensor::from_dense(import_managed(tensor, options, Wanted::kDense));
}

AnyTensor from_dlpack(DLManagedTensor* tensor, const DLPackImport& options) {
  return AnyTensor::from_dense(import_managed(tensor, options, Wanted::kDense));
}

AnyView view_from_dlpack(DLManagedTensorVersioned* tensor, const DLPackImport& options) {
  return import_managed(tensor, options, Wanted::kAnyView);
}

AnyView view_from_dlpack(DLManagedTensor* tensor, const DLPackImport& options) {
  return import_managed(tensor, options, Wanted::kAnyView);
}

}  // namespace ferry
