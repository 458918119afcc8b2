// Tensors that are spread over MPI ranks, whose elements move to the ranks that read them.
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

/// A cheap handle to a tensor that is spread over the ranks of a communicator, with an element type
/// chosen at run time. Copies of the handle refer to the same tensor, and compare equal.
///
/// An *access* is a call to `read`, `read_write` or `write_only`. It returns this rank's share of a
/// `Layout` as an ordinary view, which you may use on any stream. Ferry cannot see what you do with
/// that view, so keep to these rules:
///
/// - Do not write through a view from `read`.
/// - Enqueue your writes to a view before the next access that reads any of its elements.
/// - Take a new view once any rank has written the elements through a later access.
///
/// The constructor, the accesses and `forget_copies` are collective, and may throw the errors that
/// `Communicator` lists for collective calls. An access also throws these, on all ranks and without
/// changing anything:
///
/// - `kUninitialized` if a rank would read an element that nobody wrote.
/// - `kInvalidArgument` if two ranks would write one element, if a layout with `Corners::kLeftOut`
///   would be written, or if the layout is for a communicator of another size.
/// - `kInvalidShape` if the layout is for another shape.
///
/// Any other error in an access or in `forget_copies`, such as `kOutOfMemory`, fails the
/// communicator.
class FERRY_API AnyTensor : public ferry::detail::Handle<detail::TensorState> {
 public:
  /// Makes an uninitialised tensor, which has no memory until it is accessed. `name` appears in
  /// errors, and may differ between ranks. The first time that a communicator sees a type and
  /// shape, this blocks as `Communicator::synchronize` does, to check that the ranks agree.
  ///
  /// Throws `kInvalidShape` for more than 2^63 - 1 bytes, and `kInvalidArgument` if an element has
  /// 0 bytes or more than 16 MiB.
  AnyTensor(const Communicator& ranks, DType dtype, Shape shape, std::string name = {});

  /// The communicator that the tensor was made with.
  const Communicator& communicator() const noexcept;
  /// The element type.
  DType dtype() const noexcept;
  /// The shape of the whole tensor, not of this rank's share.
  const Shape& shape() const noexcept;
  /// The name that this rank gave the tensor, which may be empty.
  const std::string& name() const noexcept;

  /// Returns this rank's share of `layout` for reading. The elements that the rank lacks come from
  /// the ranks that last wrote them, and go to the device of `where`, or to the host if that device
  /// has no room.
  ///
  /// It blocks until this rank's messages have ended if `where` is the host's default stream, if
  /// MPI's thread level is below `MPI_THREAD_MULTIPLE`, or if `where` is on a CUDA device and
  /// `FERRY_MPI_DIRECT` is 1. Otherwise only the work that uses the arriving elements waits.
  [[nodiscard]] AnyView read(const Where& where, const Layout& layout) const;

  /// Fetches and blocks as `read` does, and returns a view that you may also write. Other ranks'
  /// copies of its elements become stale.
  [[nodiscard]] AnyView read_write(const Where& where, const Layout& layout) const;

  /// Returns this rank's share of `layout` without its old values, so you must write every element
  /// of the view. It sends and receives nothing. It may move other elements within this rank to
  /// free memory, and blocks only as a `copy_from` on `where` would.
  [[nodiscard]] AnyView write_only(const Where& where, const Layout& layout) const;

  /// Makes each rank drop the elements that it has only read, and keep those that it was the last
  /// to write. The dropped memory is freed once you hold no view of it. It sends and receives
  /// nothing. It may move the kept elements to smaller buffers, and blocks only as a `copy_from` on
  /// `where` would.
  void forget_copies(const Where& where) const;

  /// A typed handle to the same tensor. It is not collective, and does not block. Throws
  /// `kInvalidArgument` unless the element type is `dtype_of<T>`.
  template <class T>
  [[nodiscard]] Tensor<T> as() const {
    require(dtype_of<T>);
    return Tensor<T>(*this);
  }

 private:
  void require(DType dtype) const;
};

/// An `AnyTensor` whose element type is `T`, and whose accesses return typed views. Each function
/// blocks and throws as the one in `AnyTensor` does.
template <class T>
class Tensor : public AnyTensor {
 public:
  /// Makes an uninitialised tensor. Collective.
  Tensor(const Communicator& ranks, Shape shape, std::string name = {})
      : AnyTensor(ranks, dtype_of<T>, std::move(shape), std::move(name)) {}

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the same calls, with the type
  /// `AnyTensor::read` with a typed view.
  [[nodiscard]] TensorView<T> read(const Where& where, const Layout& layout) const {
    return AnyTensor::read(where, layout).template as<T>();
  }
  /// `AnyTensor::read_write` with a typed view.
  [[nodiscard]] TensorView<T> read_write(const Where& where, const Layout& layout) const {
    return AnyTensor::read_write(where, layout).template as<T>();
  }
  /// `AnyTensor::write_only` with a typed view.
  [[nodiscard]] TensorView<T> write_only(const Where& where, const Layout& layout) const {
    return AnyTensor::write_only(where, layout).template as<T>();
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  friend class AnyTensor;
  explicit Tensor(const AnyTensor& other) : AnyTensor(other) {}
};

}  // namespace ferry::mpi
