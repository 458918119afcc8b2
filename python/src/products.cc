// `@` with NumPy's rules for shapes and types, and BLAS.
#include "bindings.h"
#include "call.h"
#include "ferry/ops/blas.h"

namespace ferry::python {
namespace {

/// Up to this size, a matrix is copied for each product of a batch that shares it. A larger one
/// makes up for a call for each product.
constexpr std::size_t kLargestRepeatedMatrix = 1 << 14;

Shape batch_of(const AnyView& x) { return Shape(x.shape().extents().first(x.shape().rank() - 2)); }
std::int64_t rows_of(const AnyView& x) { return x.shape()[x.shape().rank() - 2]; }
std::int64_t columns_of(const AnyView& x) { return x.shape().extents().back(); }

Shape with_axes(const Shape& batch, std::initializer_list<std::int64_t> more) {
  Extents extents(batch.extents().begin(), batch.extents().end());
  extents.insert(extents.end(), more);
  return shape_from(extents);
}

AnyView converted(const Stream& stream, const AnyView& x, DType dtype, const Shape& shape) {
  if (x.dtype() == dtype && x.shape() == shape) return x;
  const AnyTensor copy(dtype, shape);
  ops::assign(stream, copy, x);
  return copy;
}

AnyView regrouped(const Stream& stream, const AnyView& x, const Shape& shape) {
  try {
    return x.reshaped(shape);
  } catch (const Error&) {  // No strides can describe it.
    const AnyTensor copy(x.dtype(), x.shape());
    ops::assign(stream, copy, x);
    return copy.reshaped(shape);
  }
}

/// The matrix of `x` for product number `index` of `batch`.
AnyView matrix_for(const AnyView& x, const Shape& batch, std::size_t index) {
  std::vector<Interval> box(x.shape().rank() - 2, {0, 1});
  for (std::size_t back = 1; back <= box.size(); ++back) {
    const auto extent = static_cast<std::size_t>(batch[batch.rank() - back]);
    if (x.shape()[box.size() - back] != 1)
      box[box.size() - back] = {index % extent, index % extent + 1};
    index /= extent;
  }
  return x.block(box).reshaped({rows_of(x), columns_of(x)});
}

/// All three have one type and at least two axes. `c` is dense, unless it has just two.
void multiply(const Stream& stream, const AnyView& a, const AnyView& b, const AnyView& c) {
  const std::int64_t m = rows_of(a), k = columns_of(a), n = columns_of(b);
  if (!is_floating(c.dtype())) {
    const ops::Expr terms = a.reshaped(with_axes(batch_of(a), {m, k, 1})) *
                            b.reshaped(with_axes(batch_of(b), {1, k, n}));
    return ops::sum(stream, terms, c.reshaped(with_axes(batch_of(c), {m, 1, n})));
  }
  if (c.shape().rank() == 2) {
    if (!a.is_dense() || !b.is_dense() || !c.is_dense()) return ops::gemm(stream, a, b, c);
    return ops::gemm(stream, AnyTensor::from_dense(a), AnyTensor::from_dense(b),
                     AnyTensor::from_dense(c));
  }
  const Shape batch = batch_of(c);
  const std::size_t count = batch.size();
  if (batch_of(b).size() == 1) {
    return ops::gemm(stream, regrouped(stream, a, {count * m, k}), b.reshaped({k, n}),
                     c.reshaped({count * m, n}));
  }
  const auto is_large_and_shared = [&](const AnyView& x) {
    return batch_of(x).size() != count &&
           std::cmp_greater(rows_of(x) * columns_of(x), kLargestRepeatedMatrix);
  };
  if (is_large_and_shared(a) || is_large_and_shared(b)) {
    for (std::size_t i = 0; i < count; ++i)
      ops::gemm(stream, matrix_for(a, batch, i), matrix_for(b, batch, i), matrix_for(c, batch, i));
    return;
  }
  const auto batched = [&](const AnyView& x) {
    const Shape whole = with_axes(batch, {rows_of(x), columns_of(x)});
    return regrouped(stream, whole.size() == x.size() ? x : converted(stream, x, x.dtype(), whole),
                     {count, rows_of(x), columns_of(x)});
  };
  ops::gemm(stream, batched(a), batched(b), batched(c));
}

Result matmul(Value first, Value second, Out out, Place stream) {
  Call call("matmul", out, stream);
  const AnyView& x = call.input(first);
  const AnyView& y = call.input(second);
  for (const AnyView* operand : {&x, &y}) require_number("matmul", operand->dtype());
  const std::size_t left = x.shape().rank(), right = y.shape().rank();
  if (left == 0 || right == 0 || columns_of(x) != y.shape()[right == 1 ? 0 : right - 2]) {
    throw Error(ErrorCode::kInvalidShape,
                "matmul needs [..., m, k] or [k], and [..., k, n] or [k], and got " +
                    to_string(x.shape()) + " and " + to_string(y.shape()));
  }
  const DType type = promote(x.dtype(), y.dtype());
  if (left == 2 && right == 2 && x.dtype() == y.dtype()) {
    const AnyView* const c = Tensor::in(out) && Tensor::in(out)->dtype() != type
                                 ? nullptr
                                 : &call.result(type, {rows_of(x), columns_of(y)});
    if (c) return call.run([&](const Stream& on) { multiply(on, x, y, *c); });
  }
  const AnyView a = left == 1 ? x.reshaped({1, x.size()}) : x;
  const AnyView b = right == 1 ? y.reshaped({y.size(), 1}) : y;
  const Shape batch = broadcast("matmul", batch_of(a), batch_of(b));
  const Shape whole = with_axes(batch, {rows_of(a), columns_of(b)});
  Extents extents(whole.extents().begin(), whole.extents().end());
  if (left == 1) extents.erase(extents.end() - 2);
  if (right == 1) extents.pop_back();
  const AnyView& result = call.result(type, shape_from(extents));
  return call.run([&](const Stream& on) {
    // A batch may be written in several steps, and must not change an input meanwhile.
    const bool is_direct =
        result.dtype() == type && result.is_dense() && !result.overlaps(x) && !result.overlaps(y);
    const AnyView c = is_direct ? result.reshaped(whole) : AnyView(AnyTensor(type, whole));
    multiply(on, converted(on, a, type, a.shape()), converted(on, b, type, b.shape()), c);
    if (!is_direct) ops::assign(on, result, c.reshaped(result.shape()));
  });
}

Result as_operator(nb::handle x, nb::handle y, Out out) {
  if (!Operand::suits(x) || !Operand::suits(y)) return nb::borrow(Py_NotImplemented);
  return matmul(x, y, out, nb::none());
}

/// For an operation that adds to its output unless `beta` is 0.
void require_out_for(double beta, const char* operation, Out out) {
  if (beta != 0 && out.is_none())
    throw Error(ErrorCode::kInvalidArgument,
                operation + std::string(": beta needs an out to add to"));
}

Result gemm(Value first, Value second, bool transpose_a, bool transpose_b, double alpha,
            double beta, bool allow_tf32, Out out, Place stream) {
  require_out_for(beta, "gemm", out);
  Call call("gemm", out, stream);
  const AnyView& a = call.input(first);
  const AnyView& b = call.input(second);
  const auto extent = [](const AnyView& x, int axis) {
    return x.shape()[axis_of("gemm", axis, x.shape())];
  };
  const std::int64_t m = extent(a, transpose_a ? -1 : -2), n = extent(b, transpose_b ? -2 : -1);
  axis_of("gemm", -2, a.shape());
  const AnyView& c = call.result(promote(a.dtype(), b.dtype()), with_axes(batch_of(a), {m, n}));
  return call.run([&](const Stream& on) {
    ops::gemm(on, a, b, c, {transpose_a, transpose_b, alpha, beta, allow_tf32});
  });
}

Result gemv(Value matrix, Value vector, bool transpose, double alpha, double beta, Out out,
            Place stream) {
  require_out_for(beta, "gemv", out);
  Call call("gemv", out, stream);
  const AnyView& a = call.input(matrix);
  const AnyView& x = call.input(vector);
  const AnyView& y = call.result(promote(a.dtype(), x.dtype()),
                                 {a.shape()[axis_of("gemv", transpose ? 1 : 0, a.shape())]});
  return call.run(
      [&](const Stream& on) { ops::gemv(on, a, x, y, {transpose, false, alpha, beta}); });
}

Result gbmv(Value matrix, std::int64_t below, Value vector, bool transpose, double alpha,
            double beta, Out out, Place stream) {
  require_out_for(beta, "gbmv", out);
  Call call("gbmv", out, stream);
  const AnyView& band = call.input(matrix);
  const AnyView& x = call.input(vector);
  // A band does not say how many columns its matrix has, so it is square unless `out` says more.
  const Shape rows{band.shape()[axis_of("gbmv", 0, band.shape())]};
  const AnyView& y = call.result(x.dtype(), Tensor::in(out) ? Tensor::in(out)->shape() : rows);
  return call.run(
      [&](const Stream& on) { ops::gbmv(on, band, below, x, y, {transpose, false, alpha, beta}); });
}

template <void (*kNorm)(const ops::StreamAt&, const AnyView&, const AnyView&)>
Result norm(Value given, Out out, Place stream) {
  Call call("a norm", out, stream);
  const AnyView& x = call.input(given);
  const AnyView& result = call.result(x.dtype(), {});
  return call.run([&](const Stream& on) { kNorm(on, x, result); });
}

void bind_level_one(nb::module_& module) {
  const auto stream = "stream"_a = nb::none();
  module.def(
      "axpy",
      [](double alpha, Value from, Out to, Place place) {
        Call call("axpy", Out(nb::none()), place);
        const AnyView& x = call.input(from);
        const AnyView& y = call.updated(to);
        call.run([&](const Stream& on) { ops::axpy(on, alpha, x, y); });
      },
      "alpha"_a, "x"_a, "y"_a, nb::kw_only(), stream,
      "`y += alpha * x`, in place. If `alpha` is 0, `x` is not read.");
  module.def(
      "scal",
      [](double alpha, Out given, Place place) {
        Call call("scal", Out(nb::none()), place);
        const AnyView& x = call.updated(given);
        call.run([&](const Stream& on) { ops::scal(on, alpha, x); });
      },
      "alpha"_a, "x"_a, nb::kw_only(), stream, "`x *= alpha`, in place.");
  module.def(
      "swap",
      [](Out first, Out second, Place place) {
        Call call("swap", Out(nb::none()), place);
        const AnyView& x = call.updated(first);
        const AnyView& y = call.updated(second);
        call.run([&](const Stream& on) { ops::swap(on, x, y); });
      },
      "x"_a, "y"_a, nb::kw_only(), stream,
      "Exchanges the elements of `x` and `y`, which have the same shape and type.");
  define(module, "nrm2",
         "The Euclidean norm of all elements. It overflows only if the result does.",
         norm<ops::nrm2>, "x"_a, nb::kw_only());
  define(module, "asum", "The sum of all absolute values.", norm<ops::asum>, "x"_a, nb::kw_only());
}

}  // namespace

void bind_products(nb::module_& module, TensorClass& tensor) {
  define(module, "matmul",
         "The matrix product `x1 @ x2`, with NumPy's rules for vectors and batches. It works by "
         "tiles if the matrices do not fit the device.",
         matmul, "x1"_a, "x2"_a, nb::kw_only());
  tensor
      .def(
          "__matmul__", [](nb::handle x, Value y) { return as_operator(x, y, nb::none()); },
          nb::is_operator())
      .def(
          "__rmatmul__", [](nb::handle y, Value x) { return as_operator(x, y, nb::none()); },
          nb::is_operator())
      .def(
          "__imatmul__", [](nb::handle x, Value y) { return as_operator(x, y, x); },
          nb::is_operator());
  const auto alpha = "alpha"_a = 1.0, beta = "beta"_a = 0.0;
  const auto transpose = "transpose"_a = false;
  define(
      module, "gemm",
      "`alpha * a @ b + beta * out`, for floating-point matrices or batches of them. `transpose_a` "
      "and `transpose_b` transpose an input first, and `allow_tf32` lets a GPU round float32 "
      "inputs to TF32. Raises `InvalidArgumentError` if `beta` is not 0 and there is no `out`.",
      gemm, "a"_a, "b"_a, nb::kw_only(), "transpose_a"_a = false, "transpose_b"_a = false, alpha,
      beta, "allow_tf32"_a = false);
  define(module, "gemv",
         "`alpha * a @ x + beta * out`, for a floating-point matrix `a` and vector `x`. "
         "`transpose` transposes `a` first. Raises `InvalidArgumentError` if `beta` is not 0 and "
         "there is no `out`.",
         gemv, "a"_a, "x"_a, nb::kw_only(), transpose, alpha, beta);
  define(module, "gbmv",
         "`gemv` for a band matrix with `below` diagonals under the main one. `band` holds the "
         "matrix's element `(i, j)` at `(i, j - i + below)`. The result has an element for each "
         "row of `band`, unless `out` has another length.",
         gbmv, "band"_a, "below"_a, "x"_a, nb::kw_only(), transpose, alpha, beta);
  bind_level_one(module);
}

}  // namespace ferry::python
