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
          "release", [](OpenAccess& self) { self.end(false); }, "Ends the access now.")
      .def(
          "detach",
          [](OpenAccess& self) {
            self.access.detach();
            if (self.stream) self.thread_token = std::make_shared<char>();
          },
          "Call before handing it to another thread, so that this one can wait for it.")
      .def(
          "attach",
          [](OpenAccess& self) {
            self.access.attach();
            if (self.stream) self.thread_token = this_threads_token();
          },
          "Makes it count as the calling thread's.")
      .def_prop_ro(
          "address",
          [](const OpenAccess& self) {
            self.require_open();
            return reinterpret_cast<std::uintptr_t>(self.access.data());
          },
          "Of the first element, on the device.")
      .def_prop_ro("strides", strides_of, "The elements from one index to the next, for each axis.")
      .def("numpy", as_numpy, nb::sig("def numpy(self) -> typing.Any"),
           "The host's memory, without a copy. It is read-only for a read.")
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
  nb::class_<Request>(module, "Request", "How acquire or launch is to use a tensor.")
      .def(
          "with_strides", [](const Request& self) { return Request{self.tensor, self.mode, true}; },
          "Has launch pass a 64-bit stride for each axis after the pointer, as a view with gaps "
          "needs.");
  nb::class_<OpenAccess> access(module, "Access", "Makes a tensor's bytes usable on one stream.");
  bind_access(access);

  const auto where = "where"_a = nb::none();
  tensor
      .def("read", open_one<Mode::kRead>, where,
           "Brings the stale elements to `where`, by default the host, and opens them to be read.")
      .def("read_write", open_one<Mode::kReadWrite>, where, "As `read`, and to be written too.")
      .def("write_only", open_one<Mode::kWriteOnly>, where,
           "Opens the elements without moving any. All of them must be written.")
      .def("prefetch", prefetch, where, "Starts moving the stale elements to `where`.")
      .def("drop", drop, "device"_a,
           "Frees the whole storage's memory on `device`, after saving what is current only there.")
      .def("discard", discard, "Forgets the contents, and keeps the memory.")
      .def(
          "write_back",
          [](Tensor& self) {
            const AnyView& view = self.view();
            without_gil([&] { view.write_back(); });
          },
          "Brings the imported array up to date.")
      .def(
          "is_current",
          [](Tensor& self, DeviceLike device) { return self.view().is_current(device_of(device)); },
          "device"_a, "Whether a read on `device` would need nothing from another.");

  module.def("read", request<Mode::kRead>, "tensor"_a, "Asks acquire or launch to read it.");
  module.def("read_write", request<Mode::kReadWrite>, "tensor"_a,
             "Asks acquire or launch to read and write it.");
  module.def("write_only", request<Mode::kWriteOnly>, "tensor"_a,
             "Asks acquire or launch to write all of it.");
  module.def("acquire", acquire_together, "where"_a.none(), "requests"_a,
             nb::sig("def acquire(where: Stream | Device | str | None, *requests: Request) -> "
                     "contextlib.AbstractContextManager[list[Access]]"),
             "Opens all of the accesses, or none.");
  bind_dlpack(module, tensor, access);
}

}  // namespace ferry::python
