// Tensors whose elements follow their accesses from rank to rank.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "ferry/mpi/communicator.h"
#include "ferry/mpi/layout.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::mpi {

namespace detail {
class TensorState;
}

template <class T>
class Tensor;

/// A cheap handle to a distributed tensor with a run-time element type. Copying aliases.
class FERRY_API AnyTensor : public ferry::detail::Handle<detail::TensorState> {
 public:
  /// Collective. It is uninitialised, and has no memory yet. The first time that a communicator
  /// sees a type and shape, this blocks as `Communicator::synchronize` does, to compare them.
  AnyTensor(const Communicator& ranks, DType dtype, Shape shape, std::string name = {});

  const Communicator& communicator() const noexcept;
  DType dtype() const noexcept;
  const Shape& shape() const noexcept;
  const std::string& name() const noexcept;

  /// Collective. Each gives this rank's share of `layout` as an ordinary view, to use on any
  /// stream. Those that read also bring what the rank lacks to the device of `where`. They block
  /// for that only on the host's default stream, or if MPI's thread level is below
  /// `MPI_THREAD_MULTIPLE`. Otherwise only the work that uses those elements waits.
  ///
  /// Do not write through a read's view. Enqueue the writes to a written view before the next
  /// access that reads any of it. A view is good until its elements are next written, by any rank.
  ///
  /// Throws, on all ranks and changing nothing: `kUninitialized` if a rank would read what nobody
  /// wrote, `kInvalidArgument` if two would write one element, and `kInvalidShape` if the layout is
  /// for another shape. Any other error fails the communicator.
  [[nodiscard]] AnyView read(const Where& where, const Layout& layout) const;
  [[nodiscard]] AnyView read_write(const Where& where, const Layout& layout) const;
  /// Sends nothing. Every element of the view must be written.
  [[nodiscard]] AnyView write_only(const Where& where, const Layout& layout) const;

  /// Collective. Each rank keeps only the elements that it was the last to write, and gives back
  /// the memory of what it has read, once you have no views of that. It sends nothing. Elements
  /// that must move for this do so on `where`.
  void forget_copies(const Where& where) const;

  /// Aliases this. Throws `kInvalidArgument` unless the element type is `dtype_of<T>`.
  template <class T>
  [[nodiscard]] Tensor<T> as() const {
    require(dtype_of<T>);
    return Tensor<T>(*this);
  }

 private:
  void require(DType dtype) const;
};

/// The same with typed views.
template <class T>
class Tensor : public AnyTensor {
 public:
  Tensor(const Communicator& ranks, Shape shape, std::string name = {})
      : AnyTensor(ranks, dtype_of<T>, std::move(shape), std::move(name)) {}

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the same calls, with the type
  [[nodiscard]] TensorView<T> read(const Where& where, const Layout& layout) const {
    return AnyTensor::read(where, layout).template as<T>();
  }
  [[nodiscard]] TensorView<T> read_write(const Where& where, const Layout& layout) const {
    return AnyTensor::read_write(where, layout).template as<T>();
  }
  [[nodiscard]] TensorView<T> write_only(const Where& where, const Layout& layout) const {
    return AnyTensor::write_only(where, layout).template as<T>();
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  friend class AnyTensor;
  explicit Tensor(const AnyTensor& other) : AnyTensor(other) {}
};

}  // namespace ferry::mpi
