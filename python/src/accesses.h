// Requests and open accesses, as Python has them.
#pragma once

#include "writing.h"

namespace ferry::python {

/// What `ferry.read(x)` and its like give.
struct Request {
  nb::object tensor;
  detail::Mode mode;
  bool passes_strides = false;
};

/// A request that is about to be used on a stream. For a write, making it computes the pending
/// formulas that read the tensor.
struct Claim {
  Claim(const Request& request, const Stream& stream);
  /// Call it once the tensor has been acquired. A device other than the host becomes its home.
  void succeed() const;

  std::shared_ptr<Family> family;
  Device device;
  AnyRequest request;
  std::optional<Writing> writing;
};

/// An open access as a context manager.
struct OpenAccess {
  OpenAccess(Access<std::byte> access, Claim claim, const Stream& stream, nb::handle place);
  OpenAccess(OpenAccess&&) = default;
  ~OpenAccess();

  void require_open() const;
  /// An abandoned `write_only` publishes nothing.
  void end(bool abandoned);

  nb::object place;  // A borrowed stream must outlive the access.
  Claim claim;
  Access<std::byte> access;
  std::optional<Stream> stream;  // Empty once it has ended.
  std::shared_ptr<void> thread_token = this_threads_token();
  bool used_on_other_streams = false;
};

void bind_dlpack(nb::module_& module, nb::class_<Tensor>& tensor, nb::class_<OpenAccess>& access);

}  // namespace ferry::python
