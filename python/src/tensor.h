// Python's tensor: a view, or a formula that has yet to be computed.
//
// An element-wise result starts as a formula, so that the next operator can fuse with it. It must
// still have the value that it would have had at once. So each formula is listed with the storages
// that it reads, and whatever writes to one first computes those formulas; see `Writing`.
//
// The GIL guards all of this. A function that may compute a formula releases it meanwhile.
#pragma once

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <boost/intrusive/list.hpp>
#include <memory>
#include <thread>

#include "ferry/ops/expression.h"
#include "parameters.h"

namespace ferry::python {

class Family;
class Tensor;
struct Formula;

using Hook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <class T>
using List = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;

/// A formula's place among the readers of one storage.
struct Leaf : Hook {
  Leaf(Formula& formula, std::shared_ptr<Family> family)
      : formula(formula), family(std::move(family)) {}

  Formula& formula;
  std::shared_ptr<Family> family;
};

/// The pending formulas that read some memory, and the number of writes to it that are under way.
struct Watch {
  List<Leaf> readers;
  int writers = 0;
};

/// The state that all of Python's tensors over one storage share: a tensor and its views.
class Family {
 public:
  explicit Family(Device home) noexcept : home(std::move(home)) {}
  ~Family();
  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;

  /// For an import: memory of another library's, which other families may wrap too.
  static std::shared_ptr<Family> of_import(const AnyView& view);
  /// For a view from C++, which may keep other handles to it.
  static std::shared_ptr<Family> of_foreign_handle(const AnyView& view);
  /// Notes that C++ has been given `view`, which is one of this family's.
  static void lend(const std::shared_ptr<Family>& family, const AnyView& view);

  bool is_import() const noexcept { return import_ != nullptr; }
  /// All imports share one `Watch`, since two of them may wrap the same memory.
  Watch& watch() noexcept;
  /// Whether a write to this could change the other.
  bool overlaps(const Family& other) const noexcept;
  /// Whether C++ still has a handle, through which it may write unseen. `view` is one of its own.
  bool is_lent(const AnyView& view) noexcept;

  /// Where its operations run. Eviction does not change that.
  Device home;
  /// Set for tensors from `Tensor()`, `from_dlpack` and files. Programs written for 0.1 rely on `if
  /// tensor:` being true for those, so it does not raise for several elements.
  bool counts_as_true = false;
  /// Set for a copy that stands where NumPy would give a view, so that no write is lost in it.
  bool refuses_writes = false;
  /// The size of the storage if it may be reused for a later result (see spares.h), and otherwise
  /// 0. An access or an export sets it to 0, since those keep the memory without a handle.
  std::size_t spare_bytes = 0;

 private:
  friend class Tensor;

  Watch own_watch_;
  std::unique_ptr<const AnyView> import_;
  const void* lent_key_ = nullptr;
  std::size_t tensors_ = 0;
  std::size_t leaves_ = 0;  // Of those tensors. Each is one more handle to the storage.
};

struct Formula : Hook {
  /// A kernel takes about this many tensors. It also limits what a long sum keeps alive.
  static constexpr std::size_t kMostLeaves = 12;

  Formula(ops::Expr expression, Device home)
      : expression(std::move(expression)), home(std::move(home)) {}
  ~Formula() { withdraw(); }
  Formula(const Formula&) = delete;
  Formula& operator=(const Formula&) = delete;

  /// Takes it off every list. That must come first, since dropping a tensor may release the GIL.
  void withdraw() noexcept;

  ops::Expr expression;
  /// Whether `expression` is in a wider type than the tensor, and must be cast before another step.
  bool needs_rounding = false;
  Device home;
  boost::container::static_vector<Leaf, kMostLeaves> leaves;

  /// An upper bound on its number of steps, and the process's count of steps when its first step
  /// was made.
  std::uint64_t steps = 1, first_step = 0;
  /// The count of `evaluations` when another formula first took it in.
  std::optional<std::uint64_t> first_used;
  /// The `Capture::id` that it belongs to, or 0.
  std::uint64_t capture = 0;
  std::thread::id thread = std::this_thread::get_id();
  bool has_failed = false;
  nb::handle owner;
};

/// How often Python has enqueued work. A formula compares it with `first_used` to tell whether
/// other work has run since it was last used.
inline std::uint64_t evaluations = 0;

/// A Python object that holds a `Tensor`.
using Result = nb::typed<nb::object, Tensor>;

/// The C++ side of `ferry.Tensor`. It never moves, and its view never changes once it has one.
class Tensor {
 public:
  Tensor(AnyView view, std::shared_ptr<Family> family) noexcept;
  ~Tensor();
  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;

  static Result make(AnyView view, std::shared_ptr<Family> family);
  /// For a view of new storage, which nothing else refers to. During a capture, it counts as
  /// written by the graph.
  static Result make(AnyView view, Device home);
  /// A new tensor, of which the operation must write every element.
  static Result make_result(DType dtype, const Shape& shape, const Device& home);
  /// As `make`, for a tensor from a file, which `counts_as_true`.
  static Result make_on_host(AnyView view);
  static Result defer(DType dtype, Shape shape, std::unique_ptr<Formula> formula);
  /// The tensor in `object`, or null if that is not a `ferry.Tensor`.
  static Tensor* in(nb::handle object) noexcept;

  const Shape& shape() const noexcept { return shape_; }
  DType dtype() const noexcept { return dtype_; }
  const Device& home() const noexcept { return formula_ ? formula_->home : family_->home; }
  /// Null once it has been computed, or never can be.
  Formula* formula() const noexcept { return formula_.get(); }

  /// Whether `view` has nothing to compute or to throw.
  bool has_view() const noexcept { return !formula_ && !failure_; }
  /// These two compute it first. They throw if that fails.
  const AnyView& view();
  const std::shared_ptr<Family>& family();

  /// Its view as a formula, which it keeps for the next operation.
  const ops::Expr& leaf();
  /// As `family`, for a write that the user asks for. Throws `kInvalidArgument` if it
  /// `refuses_writes`.
  const std::shared_ptr<Family>& family_to_write();

  /// Computes the formula for a caller that does not need its value, such as a write to one of its
  /// inputs. An error that a retry cannot mend is not thrown, but kept for whoever uses the tensor.
  void settle();
  /// Gives up its formula, if it still has one. From now on, using it throws `why`.
  void fail(const Error& why);

  /// Set on the result of `a == b` or `a != b` if both families have `counts_as_true`. It is the
  /// comparison of their identities, which is what 0.1 gives. `bool()` returns it for a result of
  /// several elements, so that `a in tensors` works.
  std::optional<bool> first_answer;

 private:
  Tensor(DType dtype, Shape shape, std::unique_ptr<Formula> formula) noexcept;
  template <class... Arguments>
  static Result construct(Arguments&&... arguments);
  void compute();

  const Shape shape_;
  const DType dtype_;
  AnyView view_;
  std::optional<ops::Expr> leaf_;
  std::shared_ptr<Family> family_;
  std::unique_ptr<Formula> formula_;
  std::unique_ptr<Error> failure_;
};

/// The tensors whose formulas are `wanted`, the oldest first.
std::vector<nb::object> deferred_tensors(const std::function<bool(const Formula&)>& wanted);

/// Enqueues what this thread has deferred on `device`, for a call that waits for all work there.
void settle_on(const Device& device);
/// The same if `stream` is its device's default stream, which is where deferred work goes.
void settle_on(const Stream& stream);

}  // namespace ferry::python
