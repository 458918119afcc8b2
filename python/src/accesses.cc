#include "accesses.h"

#include "bindings.h"
#include "dtypes.h"

namespace ferry::python {
namespace {

using detail::Mode;

AnyRequest request_of(const Request& request) {
  const AnyView& view = Tensor::in(request.tensor)->view();
  const auto erased = [&](auto typed) {
    return AnyRequest(request.passes_strides ? std::move(typed).with_strides() : std::move(typed));
  };
  return request.mode == Mode::kRead        ? erased(read(view))
         : request.mode == Mode::kReadWrite ? erased(read_write(view))
                                            : erased(write_only(view));
}

template <Mode kMode>
Request request(nb::pointer_and_handle<Tensor> tensor) {
  return {nb::borrow(tensor.h), kMode};
}

template <Mode kMode>
OpenAccess open_one(nb::pointer_and_handle<Tensor> tensor, Place where) {
  const Stream stream = stream_of(where);
  Claim claim(request<kMode>(tensor), stream);
  auto opened = without_gil([&] { return acquire_all(stream, {&claim.request, 1}); });
  return {std::move(opened.front()), std::move(claim), stream, where};
}

/// Several accesses as one context manager.
nb::object acquire_together(Place where, const nb::args& requested) {
  const Stream stream = stream_of(where);
  std::vector<Claim> claims;
  std::vector<AnyRequest> requests;
  for (const nb::handle request : requested) {
    if (!nb::isinstance<Request>(request))
      throw nb::type_error("expected ferry.read(x), ferry.read_write(x) or ferry.write_only(x)");
    requests.push_back(claims.emplace_back(nb::cast<const Request&>(request), stream).request);
  }
  auto accesses = without_gil([&] { return acquire_all(stream, requests); });
  nb::list opened;
  for (std::size_t i = 0; i < requests.size(); ++i)
    opened.append(OpenAccess(std::move(accesses[i]), std::move(claims[i]), stream, where));
  return call_helper("ferry._together", "Together", opened);
}

auto strides_of(const OpenAccess& self) {
  self.require_open();
  std::vector<std::int64_t> strides(self.claim.request.view().shape().rank());
  for (std::size_t axis = 0; axis < strides.size(); ++axis)
    strides[axis] = self.access.stride(axis);
  return tuple_of(strides);
}

/// NumPy's own `from_dlpack` would do, but before 2.2.5 it makes every array read-only.
nb::object as_numpy(const OpenAccess& self) {
  self.require_open();
  const Stream stream = *self.stream;
  if (!stream.device().is_host()) {
    throw Error(ErrorCode::kUnsupported,
                "NumPy needs an access on the host, and this is on " + stream.device().name());
  }
  without_gil([&] { stream.synchronize(); });
  self.require_open();
  const AnyView view = self.claim.request.view();
  const nb::capsule retained(
      new std::shared_ptr<void>(self.access.retain()),
      [](void* kept) noexcept { delete static_cast<std::shared_ptr<void>*>(kept); });
  return call_helper("ferry._numpy", "array_at",
                     reinterpret_cast<std::uintptr_t>(self.access.data()), name_of(view.dtype()),
                     tuple_of(view.shape().extents()), strides_of(self),
                     !self.claim.request.writes(), retained);
}

void bind_access(nb::class_<OpenAccess>& access) {
  access.def(
            "__enter__", [](OpenAccess& self) -> OpenAccess& { return self; }, nb::rv_policy::none)
      .def(
          "__exit__",
          [](OpenAccess& self, nb::handle type, nb::handle, nb::handle) {
            self.end(!type.is_none());
          },
          "type"_a.none(), "value"_a.none(), "traceback"_a.none())
      .def(
          "release", [](OpenAccess& self) { self.end(false); },
          "Ends the access before the end of its `with` block. A second call does nothing. It does "
          "not wait for the work that was enqueued under the access.")
      .def(
          "detach",
          [](OpenAccess& self) {
            self.access.detach();
            if (self.stream) self.thread_token = std::make_shared<char>();
          },
          "Makes the access belong to no thread. Call it before handing the access to another "
          "thread: a conflicting request from this thread then waits for the access, instead of "
          "raising `AccessConflictError`. It does not block.")
      .def(
          "attach",
          [](OpenAccess& self) {
            self.access.attach();
            if (self.stream) self.thread_token = this_threads_token();
          },
          "Makes the access belong to the calling thread, which undoes `detach`. It does not "
          "block.")
      .def_prop_ro(
          "address",
          [](const OpenAccess& self) {
            self.require_open();
            return reinterpret_cast<std::uintptr_t>(self.access.data());
          },
          "The address of the first element on the access's device. Raises `UnsupportedError` if "
          "the backend's memory has no addresses.")
      .def_prop_ro("strides", strides_of,
                   "For each axis, the distance from one index to the next, in elements. Use these "
                   "with `address`, since a view may have been given compact memory of its own.")
      .def("numpy", as_numpy, nb::sig("def numpy(self) -> typing.Any"),
           "A NumPy array over the access's memory, without a copy. It is read-only for a read "
           "access.\n\n"
           "Blocks until the access's stream is idle. Raises `UnsupportedError` unless the access "
           "is on the host.")
      .def(
          "__array__",
          [](const OpenAccess& self, nb::handle dtype, nb::handle copy) {
            return call_helper("ferry._numpy", "converted", as_numpy(self), dtype, copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none(),
          nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) -> "
                  "typing.Any"))
      .def("__repr__", [](const OpenAccess& self) {
        const AnyView view = self.claim.request.view();
        return std::string("<ferry.Access that ") +
               (self.claim.request.writes() ? "writes " : "reads ") + to_string(view.dtype()) +
               " " + to_string(view.shape()) + " on " + self.claim.device.name() +
               (self.stream ? ">" : ", ended>");
      });
}

void prefetch(Tensor& self, Place where) {
  const Stream stream = stream_of(where);
  const AnyView& view = self.view();
  without_gil([&] { view.prefetch(stream); });
  if (!stream.device().is_host()) self.family()->home = stream.device();
}

void drop(Tensor& self, DeviceLike given) {
  const Device device = device_of(given);
  const AnyView& view = self.view();
  without_gil([&] { view.drop(device); });
  if (self.home() == device) self.family()->home = host();
}

void discard(Tensor& self) {
  const Writing writing(self.family_to_write());
  const AnyView& view = self.view();
  without_gil([&] { view.discard(); });
}

}  // namespace

Claim::Claim(const Request& request, const Stream& stream)
    : family(Tensor::in(request.tensor)->family()),
      device(stream.device()),
      request(request_of(request)) {
  family->spare_bytes = 0;
  if (request.mode != Mode::kRead) writing.emplace(Tensor::in(request.tensor)->family_to_write());
}

void Claim::succeed() const {
  if (!device.is_host()) family->home = device;
}

OpenAccess::OpenAccess(Access<std::byte> access, Claim claim, const Stream& stream,
                       nb::handle place)
    : place(nb::borrow(place)), claim(std::move(claim)), access(std::move(access)), stream(stream) {
  this->claim.succeed();
}

OpenAccess::~OpenAccess() {
  try {
    end(false);
  } catch (const std::exception&) {  // Ignored: the stream has failed, and says so itself.
  }
}

void OpenAccess::require_open() const {
  if (!stream) throw Error(ErrorCode::kInvalidArgument, "the access has ended");
}

void OpenAccess::end(bool abandoned) {
  if (!stream || !thread_token) return;  // It has ended, or has been moved from.
  struct Unwind {};
  // Taken out first, because another thread may come here once the GIL is released.
  Access<std::byte> taken = std::move(access);
  const Stream on = *std::exchange(stream, std::nullopt);
  const std::optional<Writing> writing = std::exchange(claim.writing, std::nullopt);
  thread_token.reset();
  const Unlocked unlocked;
  try {
    const Access<std::byte> ending = std::move(taken);
    if (used_on_other_streams) cuda::wait_for_context(on);
    if (abandoned) throw Unwind();  // A guard knows that it is abandoned by the exception.
  } catch (const Unwind&) {         // Ignored: it has done its work.
  }
}

void bind_accesses(nb::module_& module, TensorClass& tensor) {
  nb::class_<Request>(
      module, "Request",
      "A tensor, and how `acquire` or `launch` is to use it. `ferry.read`, `ferry.read_write` and "
      "`ferry.write_only` make requests. Making one does nothing to the tensor, and never blocks.")
      .def(
          "with_strides", [](const Request& self) { return Request{self.tensor, self.mode, true}; },
          "The same request, for which `launch` passes the kernel a 64-bit stride for each axis "
          "after the pointer. A view that is not dense needs this.");
  nb::class_<OpenAccess> access(
      module, "Access",
      "Makes a tensor's elements usable on one stream, for your own kernel or another library's. "
      "`Tensor.read`, `Tensor.read_write`, `Tensor.write_only` and `acquire` open accesses.\n\n"
      "Use it in a `with` block, and enqueue your work on its stream before the block ends. Once "
      "it has ended, `address`, `strides`, `numpy` and a DLPack export raise "
      "`InvalidArgumentError`. If an exception ends a `write_only` access, what was written under "
      "it is discarded.");
  bind_access(access);

  const auto where = "where"_a = nb::none();
  tensor
      .def("read", open_one<Mode::kRead>, where,
           "Opens an access to read the elements on `where`, by default the host. Elements whose "
           "newest values are on another device are copied first.\n\n"
           "Blocks while another thread's access conflicts, or holds memory that this one needs. "
           "On the host's default stream it also blocks until the values have arrived. Raises "
           "`UninitializedError` for elements that nobody wrote, `AccessConflictError` if the wait "
           "could never end, `OutOfMemoryError`, `NoMemorySyncRouteError`, or the failure of "
           "earlier work on the elements. The tensor is then as it was.")
      .def("read_write", open_one<Mode::kReadWrite>, where,
           "Opens an access to read and write the elements on `where`, by default the host. Blocks "
           "and raises as `read` does, and raises `InvalidArgumentError` if the tensor is "
           "read-only.")
      .def("write_only", open_one<Mode::kWriteOnly>, where,
           "Opens an access to overwrite the elements on `where`, by default the host. Nothing is "
           "copied there, so you must write every element. Blocks and raises as `read_write` does, "
           "except that the elements may be uninitialised.")
      .def("prefetch", prefetch, where,
           "Starts copying the newest values to `where`, so that a later access need not wait for "
           "them. A device other than the host becomes the tensor's `device`. Elements that nobody "
           "wrote are skipped; otherwise it blocks and raises as `read` does on a device.")
      .def("drop", drop, "device"_a,
           "Frees the tensor's memory on `device`, after saving to the host the values that exist "
           "only there. For a view, it frees the memory of the whole tensor.\n\n"
           "Blocks for conflicting accesses, and until the values are saved. Raises "
           "`AccessConflictError` if the wait could never end. Values that exist only on the host "
           "are saved to another device where the tensor has memory, and if there is none it "
           "raises `InvalidArgumentError`.")
      .def("discard", discard,
           "Makes the elements uninitialised and keeps their memory, so that the old values are "
           "never moved again. Blocks for conflicting accesses, and raises as `write_only` does.")
      .def(
          "write_back",
          [](Tensor& self) {
            const AnyView& view = self.view();
            without_gil([&] { view.write_back(); });
          },
          "For a tensor that shares an array's memory, copies the newest values into the array, "
          "and blocks until no work uses them. It does nothing to other tensors. Raises as `read` "
          "does.")
      .def(
          "is_current",
          [](Tensor& self, DeviceLike device) { return self.view().is_current(device_of(device)); },
          "device"_a,
          "Whether `device` has the newest value of every element, so that a read there would copy "
          "nothing. It does not wait for any device.");

  module.def("read", request<Mode::kRead>, "tensor"_a,
             "A request for `acquire` or `launch` to read `tensor`. It does not block.");
  module.def("read_write", request<Mode::kReadWrite>, "tensor"_a,
             "A request for `acquire` or `launch` to read and write `tensor`. It does not block.");
  module.def("write_only", request<Mode::kWriteOnly>, "tensor"_a,
             "A request for `acquire` or `launch` to overwrite every element of `tensor`, whose "
             "old values are not copied. It does not block.");
  module.def("acquire", acquire_together, "where"_a.none(), "requests"_a,
             nb::sig("def acquire(where: Stream | Device | str | None, *requests: Request) -> "
                     "contextlib.AbstractContextManager[list[Access]]"),
             "Opens an access on `where` for each request: all of them, or none. Use the result in "
             "a `with` statement, which gives the list of accesses.\n\n"
             "Blocks and raises as `Tensor.read_write` does, and raises `TypeError` for an "
             "argument that is not a `Request`.");
  bind_dlpack(module, tensor, access);
}

}  // namespace ferry::python
