// One call of an operation from Python: its inputs, its outputs, and the stream that it runs on.
#pragma once

#include "operand.h"
#include "writing.h"

namespace ferry::python {

FERRY_PARAMETER(Out, "Tensor");
FERRY_PARAMETER(Outs, "collections.abc.Sequence[Tensor | None]");

/// Whether only the running operator refers to `operand`, as to `x * 2` in `x += x * 2`.
bool is_temporary(nb::handle operand);

/// To use it, pass it the inputs, then the outputs, and then call `run` or `defer`. The references
/// that it returns are valid for as long as it lives.
class Call {
 public:
  Call(const char* name, Out out, Place stream) : name_(name), out_(out), place_(stream) {}
  /// For an operation with several results, which it returns as a tuple.
  Call(const char* name, Outs outs, Place stream, std::size_t count);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// An input that may be a number, or a formula to fuse with.
  const Operand& operand(Value given);
  /// An input that must be in memory. None gives an empty view.
  const AnyView& input(Value given);
  /// A tensor that is changed in place. None gives an empty view.
  const AnyView& updated(Value given);
  /// Says that nothing else refers to this operand, as in `x += x * 2`. Its formula then need not
  /// be computed and stored before the call writes to one of its inputs.
  void consume(const Operand& temporary) noexcept { spared_ = temporary.tensor(); }

  /// The next result: the caller's `out`, which must have this shape, or else a new tensor.
  const AnyView& result(DType dtype, const Shape& shape);
  const AnyView& result_like(const AnyView& x) { return result(x.dtype(), x.shape()); }
  /// `result` if `is_wanted`. Otherwise Python gets None for this result, and the view is empty.
  const AnyView& result_if(bool is_wanted, DType dtype, const Shape& shape);

  /// Calls `work(stream)` without the GIL, and returns the results.
  template <class Work>
  nb::object run(const Work& work) {
    const Stream stream = begin();
    without_gil([&] { work(stream); });
    return end(stream);
  }

  /// The result of an element-wise operation, whose value is `formula()`. `is_wider` says that the
  /// formula has a wider type than `dtype`, and has yet to be rounded. With an `out` or a stream it
  /// is computed now, and otherwise as late as possible.
  template <class Make>
  Result defer(DType dtype, bool is_wider, const Make& formula) {
    const Shape shape = shape_of_operands();
    if (out_.is_none() && place_.is_none()) {
      compute_reused_operands();
      const Totals totals = compute_long_operands();
      if (may_defer(totals)) return deferred(dtype, shape, is_wider, formula(), totals);
    }
    const AnyView& out = broadcast_result(dtype, shape);
    return run([&](const Stream& stream) {
      ops::assign(stream, out,
                  is_wider && out.dtype() != dtype ? ops::cast(formula(), dtype) : formula());
    });
  }

  const char* name() const noexcept { return name_; }
  Shape shape_of_operands() const;

 private:
  /// The size that a formula of these operands would have. It points into the operands' formulas,
  /// so it is valid only until the GIL is next released.
  struct Totals {
    explicit Totals(std::span<const Operand> operands);

    Small<const std::shared_ptr<Family>*, Formula::kMostLeaves> families;
    std::uint64_t steps = 1, first_step;
  };

  Tensor& keep(nb::object tensor);
  Tensor& writable(nb::handle given);
  const AnyView& broadcast_result(DType dtype, const Shape& shape);
  /// Computes the operands' formulas that were used before other work, or that belong to another
  /// capture. Returns whether any operand was a formula. It may release the GIL.
  bool compute_reused_operands();
  /// Computes the operands' longest formulas until the rest fit one kernel. It may release the GIL.
  Totals compute_long_operands();
  /// False if an input may change without `Writing` hearing of it first: C++ has a handle to it, or
  /// a write is under way.
  bool may_defer(const Totals& totals);
  Result deferred(DType dtype, const Shape& shape, bool is_wider, ops::Expr expression,
                  const Totals& totals);
  const Device& device() const;
  Stream begin();
  nb::object end(const Stream& stream);

  const char* const name_;
  const nb::handle out_;
  const Place place_;
  const bool has_several_results_ = false;
  boost::container::static_vector<Operand, 3> operands_;
  Small<nb::object, 8> tensors_;  // The inputs, and what is changed in place.
  Small<nb::object, 3> results_;
  Small<Writing, 2> writings_;
  Tensor* spared_ = nullptr;
  std::optional<Reading> reading_;
};

/// Binds an operation whose last two parameters are `out` and `stream`.
template <class Function, class... Parameters>
void define(nb::module_& module, const char* name, const char* doc, Function function,
            const Parameters&... parameters) {
  module.def(name, function, parameters..., "out"_a = nb::none(), "stream"_a = nb::none(), doc);
}

}  // namespace ferry::python
