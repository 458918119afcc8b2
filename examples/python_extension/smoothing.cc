// A Python extension with a portable kernel, which takes and returns `ferry.Tensor`.
#include <nanobind/nanobind.h>

#include "ferry/ferry.h"
#include "ferry/kernels/kernels.h"
#include "ferry/python/tensor.h"

namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Signal = ferry::TensorView<float>;

FERRY_KERNEL(average, (In(float, 1, x), Out(float, 1, y)), (i), {
  y(i) = 0.25F * x(max(i - 1, 0)) + 0.5F * x(i) + 0.25F * x(min(i + 1, x.extent(0) - 1));
});

Signal signal_of(nb::handle tensor) {
  const std::optional<ferry::AnyView> view = ferry::python::to_view(tensor.ptr());
  if (!view) throw nb::python_error();
  return view->as<float>();
}

/// The stream for `where`, or for the device of `tensor` if that is None.
ferry::Stream stream_of(nb::handle where, nb::handle tensor) {
  const nb::object place = where.is_none() ? tensor.attr("device") : nb::borrow(where);
  const std::optional<ferry::Stream> stream = ferry::python::to_stream(place.ptr());
  if (!stream) throw nb::python_error();
  return *stream;
}

void run(const ferry::Stream& stream, const Signal& x, const Signal& y) {
  if (x.shape() != y.shape())
    throw ferry::Error(ferry::ErrorCode::kInvalidShape, "the two signals differ in shape");
  if (x.overlaps(y))
    throw ferry::Error(ferry::ErrorCode::kInvalidArgument, "a signal cannot be smoothed in place");
  // The call may wait for an access that another Python thread has open.
  const nb::gil_scoped_release released;
  ferry::parallel_for(stream, y.shape(), average, x, y);
}

nb::object smooth(nb::handle tensor, nb::handle where) {
  const Signal x = signal_of(tensor);
  const ferry::SharedTensor<float> y(x.shape());
  run(stream_of(where, tensor), x, y);
  PyObject* const result = ferry::python::to_object(y);
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

void smooth_into(nb::handle tensor, nb::handle out, nb::handle where) {
  const Signal x = signal_of(tensor);
  run(stream_of(where, tensor), x, signal_of(out));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ferry::Error& error) {
    ferry::python::set_error(error);
  }
}

}  // namespace

NB_MODULE(_smoothing, module) {  // NOLINT(performance-unnecessary-value-param)
  nb::register_exception_translator(translate);
  module.def("smooth", smooth, "x"_a, "where"_a = nb::none(),
             "A new tensor in which each element of `x` is averaged with its neighbours.");
  module.def("smooth_into", smooth_into, "x"_a, "out"_a, "where"_a = nb::none(),
             "The same, written to `out`.");
}
