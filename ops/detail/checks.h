// Checking an operation's arguments.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "ferry/ferry.h"

namespace ferry::ops::detail {

/// False for `{}`, which stands for an optional tensor that is left out.
inline bool is_given(const AnyView& x) { return x.dtype() != DType{}; }

/// Throws `kInvalidArgument`. `rule` says what the number should have been.
[[noreturn]] void refuse_option(const char* operation, const char* rule, double given);

class Checks {
 public:
  /// What is checked of a tensor or a view.
  struct Operand {
    template <class Handle>
    Operand(const Handle* handle) : shape(&handle->shape()), dtype(handle->dtype()) {}

    const Shape* shape;
    DType dtype;
    bool is_left_out = false;
  };
  using Tensors = std::initializer_list<Operand>;

  enum class Needs : std::uint8_t {
    kFloats,   // All float64, or any mix of the others.
    kProduct,  // One floating-point type, or such a mix if the last is float32.
    kOneNumber,
  };

  /// The tensors must last as long as this.
  Checks(const char* operation, Tensors tensors, Needs needs = Needs::kFloats);

  /// `rule` says what the shapes should have been.
  void shapes(bool hold, const char* rule, const AnyView* also = nullptr) const {
    if (!hold) refuse(rule, also);
  }
  /// Throws `kInvalidShape` unless `holds`. It is for a count, such as `heads`, that must suit the
  /// shapes.
  void number(bool holds, const char* rule, std::int64_t given) const;
  void same_shapes() const;
  /// Throws `kInvalidShape` unless y or dy has the shape that the other arguments imply.
  void result(const Shape& given, const Shape& needed) const;
  void option(bool holds, const char* rule, double given) const {
    if (!holds) refuse_option(operation_, rule, given);
  }
  /// Throws `kInvalidArgument` if an output is read-only or overlaps another. Operations that write
  /// their outputs one after another call this first, so that a refusal changes none.
  void outputs(std::span<const AnyView* const> all) const;
  void outputs(std::initializer_list<const AnyView*> all) const { outputs(std::span(all)); }
  void indices(const AnyView& x) const;

 private:
  [[noreturn]] void refuse(const char* rule, const AnyView* also) const;

  const char* operation_;
  std::array<const Shape*, 8> shapes_{};
  std::size_t count_ = 0;
};

/// Marks an operand of `Checks` as optional, so that it is skipped if it is `{}`. The first operand
/// may not be optional.
inline Checks::Operand optional(const AnyView& x) {
  Checks::Operand operand(&x);
  operand.is_left_out = !is_given(x);
  return operand;
}

inline std::int64_t last_extent(const Shape& shape) {
  return shape.rank() == 0 ? 1 : shape.extents().back();
}

/// The same shape with the extent 1 along its last axis, if it has one.
Shape one_for_each_row(const Shape& shape);

/// The intervals that cover all of `shape`, one for each axis.
std::vector<Interval> all_of(const Shape& shape);

/// `x` with one more axis at the end, of extent 1.
AnyView with_last_axis(const AnyView& x);

/// An input, or a copy of it if writing `out` would disturb it.
class Apart {
 public:
  Apart(const AnyTensor& input, const AnyTensor& out, bool in_place_is_safe = false)
      : input_(input) {
    if (input.overlaps(out) && !(in_place_is_safe && input.aliases(out))) copy_ = input.clone();
  }
  operator const AnyTensor&() const { return copy_ ? *copy_ : input_; }

 private:
  const AnyTensor& input_;
  std::optional<AnyTensor> copy_;
};

}  // namespace ferry::ops::detail
