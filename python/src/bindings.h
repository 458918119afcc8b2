// The parts of the Python module.
#pragma once

#include "tensor.h"

namespace ferry::python {

using TensorClass = nb::class_<Tensor>;

void bind_installation(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_sim(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_files(nb::module_& module);
void bind_extensions(nb::module_& module);

void bind_members(nb::module_& module, TensorClass& tensor);
void bind_accesses(nb::module_& module, TensorClass& tensor);
void bind_views(nb::module_& module, TensorClass& tensor);
void bind_arithmetic(nb::module_& module, TensorClass& tensor);
void bind_functions(nb::module_& module, TensorClass& tensor);
void bind_reductions(nb::module_& module, TensorClass& tensor);
void bind_products(nb::module_& module, TensorClass& tensor);
void bind_arranging(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_image_layers(nb::module_& module);
void bind_recurrent_layers(nb::module_& module);

/// Binds a method that is written in Python, as a function of `module`. The function has the same
/// name, except that `__iter__` is `as_iter` there, and so on.
void forward(TensorClass& tensor, const char* module, const char* name, const char* signature,
             const char* doc);

/// A dense copy on `device`, or on the host if there is no room.
Result copy_of(Tensor& tensor, const Device& device);
/// `x[...] = value`, as NumPy converts and broadcasts.
void assign(nb::handle x, nb::handle value, Place stream, bool is_operator);
/// `x` in another shape: a view if strides can describe that, and otherwise a copy.
Result reshaped(Tensor& x, const Shape& shape);

}  // namespace ferry::python
