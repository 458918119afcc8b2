// DLPack's Python protocol: capsules, and the consumer's stream.
#include "ferry/interop/dlpack.h"

#include <nanobind/stl/tuple.h>

#include "accesses.h"
#include "ferry/backends/native/pages.h"
#include "ferry/interop/detail/dlpack_abi.h"

namespace ferry::python {
namespace {

using Pair = std::tuple<int, int>;

constexpr char kVersioned[] = "dltensor_versioned";
constexpr char kLegacy[] = "dltensor";

Pair dlpack_device(const Device& device) {
  if (device.is_host()) return {dlpack::kCpu, 0};
  if (device.hardware().backend == "cuda") return {dlpack::kCuda, device.hardware().id};
  throw Error(ErrorCode::kUnsupported,
              "DLPack: Ferry exports from the host and CUDA, not " + device.name());
}

Device device_from(Pair where) {
  const auto [type, id] = where;
  if (type == dlpack::kCpu || type == dlpack::kCudaHost || type == dlpack::kCudaManaged)
    return host();
  if (type == dlpack::kCuda) return open("cuda:" + std::to_string(id));
  throw Error(ErrorCode::kUnsupported,
              "DLPack: Ferry knows the host and CUDA, not device type " + std::to_string(type));
}

/// A card where the tensor is current, or else the host.
Device home_of(const AnyView& tensor) {
  for (const Device& device : tensor.devices()) {
    if (device.hardware().backend == "cuda" && tensor.is_current(device)) return device;
  }
  return host();
}

/// Makes the consumer's stream wait for the work on `stream`, and returns whether the two may
/// differ. In DLPack, 1 or none is CUDA's legacy stream, 2 the per-thread stream, and -1 asks for
/// no wait.
bool make_ready_for(std::optional<std::int64_t> consumer, const Stream& stream) {
  if (stream.device().is_host()) {
    if (consumer) throw Error(ErrorCode::kInvalidArgument, "DLPack: the host takes no stream");
    stream.synchronize();
    return false;
  }
  if (consumer == -1) return true;
  if (consumer.value_or(1) <= 0)
    throw Error(ErrorCode::kInvalidArgument, "DLPack: that is not a CUDA stream");
  auto* const handle =
      consumer.value_or(1) == 1 ? nullptr : reinterpret_cast<CUstream_st*>(*consumer);
  if (handle == cuda::native(stream)) return false;
  if (consumer == 2) {
    stream.synchronize();  // Ferry cannot hold a thread's own stream.
  } else {
    cuda::wrap_stream(stream.device(), handle).wait(stream.record());
  }
  return true;
}

template <class Managed, const char* kName>
nb::object capsule_of(void* managed) {
  const auto discard = [](void* unused) {
    static_cast<Managed*>(unused)->deleter(static_cast<Managed*>(unused));
  };
  PyObject* const capsule = PyCapsule_New(managed, kName, [](PyObject* self) {
    // A consumer renames the capsule that it takes over.
    if (PyCapsule_IsValid(self, kName) != 0) decltype(discard)()(PyCapsule_GetPointer(self, kName));
  });
  if (capsule) return nb::steal(capsule);
  discard(managed);
  throw nb::python_error();
}

bool knows_flags(std::optional<Pair> max_version) {
  return max_version && std::get<0>(*max_version) >= 1;
}

/// A consumer from before DLPack 1.0 cannot be told that memory is read-only, and its write could
/// crash.
void refuse_unflagged(const AnyView& tensor, std::optional<Pair> max_version) {
  if (!tensor.is_read_only() || knows_flags(max_version)) return;
  throw Error(ErrorCode::kUnsupported,
              "DLPack: the tensor is read-only, which a consumer before 1.0 cannot be told");
}

nb::object to_capsule(DLManagedTensorVersioned* managed, std::optional<Pair> max_version) {
  if (knows_flags(max_version)) return capsule_of<dlpack::Versioned, kVersioned>(managed);
  return capsule_of<dlpack::Legacy, kLegacy>(to_legacy(managed));
}

/// Makes the export end only after the consumer's work, on whichever streams that was.
void end_after_context(DLManagedTensorVersioned* exported, const Stream& stream) {
  struct Hook {
    Stream stream;
    void* context;
    void (*deleter)(dlpack::Versioned*);
  };
  auto& managed = *reinterpret_cast<dlpack::Versioned*>(exported);
  managed.context = new Hook{stream, managed.context, managed.deleter};
  managed.deleter = [](dlpack::Versioned* self) {
    const std::unique_ptr<Hook> hook(static_cast<Hook*>(self->context));
    try {
      cuda::wait_for_context(hook->stream);
    } catch (const std::exception&) {  // Ignored: the device is lost, and its work with it.
    }
    self->context = hook->context;
    hook->deleter(self);
  };
}

/// Whether its memory on the host may be pinned in several parts. CUDA refuses a copy that runs
/// past the end of one, so a consumer could not upload it.
bool is_pinned_in_parts(const AnyView& tensor) {
  if (tensor.size() == 0) return false;
  const auto access = tensor.read(host());
  const detail::Pages* const pages = detail::Pages::of(access.memory<native::FlatBox>());
  if (!pages || !pages->has_edges()) return false;
  const std::size_t first = access.data() - pages->data();
  std::size_t last = first;
  for (std::size_t axis = 0; axis < tensor.shape().rank(); ++axis)
    last += (tensor.shape()[axis] - 1) * access.stride(axis) * tensor.dtype().size;
  return first / detail::Pages::kChunk != last / detail::Pages::kChunk;
}

/// A dense copy for a consumer. On the host it avoids the pool, whose memory may have been pinned
/// in parts for an earlier tensor.
AnyView copy_on(const Stream& stream, const AnyView& tensor) {
  AnyTensor copy(tensor.dtype(), tensor.shape());
  if (stream.device().is_host()) {
    const auto box = std::make_shared<native::FlatBox>(tensor.size_bytes());
    copy = wrap_memory(stream, {box->data(), tensor.dtype(), tensor.shape(), false, box});
  }
  copy.copy_from(stream, tensor);
  return copy;
}

nb::object export_tensor(Tensor& self, std::optional<std::int64_t> consumer,
                         std::optional<Pair> max_version, std::optional<Pair> wanted,
                         std::optional<bool> copy) {
  const AnyView& tensor = self.view();
  self.family()->spare_bytes = 0;
  if (copy != true) refuse_unflagged(tensor, max_version);
  const auto make_export = [&] {
    const Device device = wanted ? device_from(*wanted) : home_of(tensor);
    const Stream stream = device;
    if (copy == false && !tensor.is_current(device)) {
      throw Error(ErrorCode::kUnsupported, "DLPack: the tensor is not current on " + device.name() +
                                               ", and copy=False forbids moving it there");
    }
    const bool copies = copy ? *copy : device.is_host() && is_pinned_in_parts(tensor);
    const AnyView source = copies ? copy_on(stream, tensor) : tensor;
    const AnyRequest request = copies ? AnyRequest(read_write(source)) : AnyRequest(read(source));
    // The consumer's stream is made to wait first, so that nothing can fail once there is an export
    // to delete.
    auto ready = source.read(stream);
    make_ready_for(consumer, stream);
    const std::shared_ptr<void> not_evicted = ready.retain();
    if (copies) ready.release();
    DLManagedTensorVersioned* const managed = to_dlpack(stream, request);
    if (copies) reinterpret_cast<dlpack::Versioned*>(managed)->flags |= dlpack::kIsCopied;
    if (!device.is_host()) end_after_context(managed, stream);
    return managed;
  };
  return to_capsule(without_gil(make_export), max_version);
}

nb::object export_access(OpenAccess& self, std::optional<std::int64_t> consumer,
                         std::optional<Pair> max_version, std::optional<Pair> wanted,
                         std::optional<bool> copy) {
  self.require_open();
  const AnyView view = self.claim.request.view();
  refuse_unflagged(view, max_version);
  const Stream stream = *self.stream;
  if (const Pair own = dlpack_device(stream.device());
      copy == true || wanted.value_or(own) != own) {
    throw Error(ErrorCode::kUnsupported,
                "DLPack: an access shares its memory as it is; export the tensor for a copy");
  }
  self.used_on_other_streams |= without_gil([&] { return make_ready_for(consumer, stream); });
  self.require_open();
  return to_capsule(ferry::detail::dlpack_view_with_strides(self.access, view, stream.device(),
                                                            !self.claim.request.writes()),
                    max_version);
}

/// The same tensor with a deleter that is safe at exit, since a producer's may take the GIL.
template <class Managed>
Managed* guarded(void* tensor) {
  auto* const original = static_cast<Managed*>(tensor);
  if constexpr (std::is_same_v<Managed, dlpack::Versioned>) {
    if (original->major != dlpack::kMajor) return original;  // It will be refused unread.
  }
  auto* const wrapper = new Managed(*original);
  wrapper->context = original;
  wrapper->deleter = [](Managed* self) {
    auto* const inner = static_cast<Managed*>(std::unique_ptr<Managed>(self)->context);
    if (inner->deleter) in_python([&] { inner->deleter(inner); });
  };
  return wrapper;
}

/// The stream on which a producer is to make its data ready.
Stream stream_for_import(Pair where) {
  return without_gil([&]() -> Stream {
    // The host uses managed memory, but only after the card's work on it.
    const auto [type, id] = where;
    const auto has_cards = [](const BackendInfo& backend) {
      return backend.name == "cuda" && !backend.hardware.empty();
    };
    const bool follows_card =
        type == dlpack::kCudaManaged && std::ranges::any_of(backends(), has_cards);
    return device_from(follows_card ? Pair(dlpack::kCuda, id) : where);
  });
}

nb::object capsule_from(nb::handle array, const Stream& stream) {
  const nb::object handle = stream.device().is_host()
                                ? nb::none()
                                : nb::cast(reinterpret_cast<std::uintptr_t>(cuda::native(stream)));
  try {
    return array.attr("__dlpack__")(
        "stream"_a = handle, "max_version"_a = nb::make_tuple(dlpack::kMajor, dlpack::kMinor));
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    return array.attr("__dlpack__")("stream"_a = handle);
  }
}

Result import_array(nb::handle array, bool allow_copy, bool allow_strides) {
  if (!nb::hasattr(array, "__dlpack__"))
    throw nb::type_error("expected an array with a __dlpack__ method");
  const nb::object reported = in_python([&] { return array.attr("__dlpack_device__")(); });
  const Stream stream =
      stream_for_import({nb::cast<int>(nb::int_(reported[0])), nb::cast<int>(reported[1])});
  const nb::object capsule = in_python([&] { return capsule_from(array, stream); });
  const bool versioned = PyCapsule_IsValid(capsule.ptr(), kVersioned) != 0;
  void* const managed = PyCapsule_GetPointer(capsule.ptr(), versioned ? kVersioned : kLegacy);
  if (!managed || PyCapsule_SetName(capsule.ptr(),
                                    versioned ? "used_dltensor_versioned" : "used_dltensor") != 0)
    throw nb::python_error();
  const auto take = [&](auto* tensor) -> AnyView {
    if (allow_strides) return view_from_dlpack(tensor, {stream, allow_copy});
    return from_dlpack(tensor, {stream, allow_copy});
  };
  const AnyView view = without_gil([&] {
    return versioned ? take(reinterpret_cast<DLManagedTensorVersioned*>(
                           guarded<dlpack::Versioned>(managed)))
                     : take(reinterpret_cast<DLManagedTensor*>(guarded<dlpack::Legacy>(managed)));
  });
  return Tensor::make(view, Family::of_import(view));
}

Result import_dense(nb::handle array, bool allow_copy) {
  // NumPy refuses to export ml_dtypes' types, and before 2.1 whatever is read-only.
  const nb::object wrapped = call_helper("ferry._numpy", "share_unexportable", array, allow_copy);
  Result tensor = wrapped.is_none() ? import_array(array, allow_copy, false) : Result(wrapped);
  Tensor::in(tensor)->family()->counts_as_true = true;
  return tensor;
}

template <class Class, class Export>
void define_export(Class& type, Export function, const char* doc) {
  type.def(
      "__dlpack__", function, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
      "dl_device"_a = nb::none(), "copy"_a = nb::none(),
      // NumPy's stubs ask for a capsule, whose type has no name before Python 3.13.
      nb::sig("def __dlpack__(self, *, stream: int | None = None, max_version: tuple[int, int] "
              "| None = None, dl_device: tuple[int, int] | None = None, copy: bool | None = "
              "None) -> typing.Any"),
      doc);
}

}  // namespace

void bind_dlpack(nb::module_& module, nb::class_<Tensor>& tensor, nb::class_<OpenAccess>& access) {
  define_export(
      tensor, export_tensor,
      "Exports the tensor through DLPack, as a read-only array. While that array lives, a write to "
      "the tensor raises `AccessConflictError`. Blocks and raises as `read` does, and raises "
      "`BufferError` if `copy` is false and the values would have to move.");
  define_export(access, export_access,
                "Exports the access's memory through DLPack, for use while the access is open. On "
                "the host, it blocks until the stream is idle. Raises `BufferError` for a copy, or "
                "for a device other than the host and CUDA.");
  tensor.def("__dlpack_device__", [](Tensor& self) { return dlpack_device(home_of(self.view())); });
  access.def("__dlpack_device__", [](const OpenAccess& self) {
    self.require_open();
    return dlpack_device(self.stream->device());
  });
  module.def("from_dlpack", import_dense, "array"_a, nb::kw_only(), "allow_copy"_a = false,
             "A tensor that shares the memory of an array of NumPy, PyTorch, CuPy or any other "
             "library that supports DLPack. While the tensor lives, use the array only under an "
             "access, or read it after `Tensor.write_back`.\n\n"
             "An array that is not dense and row-major raises `UnsupportedError`, unless "
             "`allow_copy` lets it be copied. An object without `__dlpack__` raises `TypeError`. "
             "The call blocks only if it copies. Deleting the last tensor over the memory blocks "
             "until the work on it has ended.");
  module.def("_view_from_dlpack", [](nb::handle array, bool allow_copy) {
    return import_array(array, allow_copy, true);
  });
}

}  // namespace ferry::python
