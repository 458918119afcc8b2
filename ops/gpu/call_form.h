// What decides the launches of a call, apart from which tensors and numbers it has.
#pragma once

#include <initializer_list>

#include "ferry/ops/detail/job.h"

namespace ferry::ops::gpu {

/// Whether one access serves for both, with the same strides where a kernel needs those.
inline bool are_one(const ferry::detail::HandleBase& a, const ferry::detail::HandleBase& b) {
  return a.aliases(b) && (a.is_dense() || a.shape() == b.shape());
}

/// The device, the steps, the views' types and shapes, and which views or numbers are the same one.
/// It refers to the arguments that it is made from.
class CallForm {
 public:
  static constexpr std::size_t kMostViews = 16;

  CallForm(const Device& device, const detail::Job& job);
  /// The last `outputs` of `views` are written. `operation` is a literal, and stands for the steps.
  CallForm(const Device& device, const char* operation, std::initializer_list<const AnyView*> views,
           std::size_t outputs, std::initializer_list<double> options);

  /// False if the call is too large to describe, or an output partly overlaps another view.
  bool is_whole() const { return is_whole_; }
  std::span<const std::uint64_t> words() const { return {words_, size_}; }
  std::uint64_t hash() const { return hash_; }
  std::span<const AnyView* const> views() const { return {views_, view_count_}; }
  std::span<const detail::Number* const> numbers() const { return {numbers_, number_count_}; }

 private:
  static constexpr std::size_t kMostWords = 256, kMostNumbers = 32;

  void add(std::uint64_t word);
  void add_shape(const Shape& shape);
  void add_view(const AnyView& x, bool is_output);
  void add_steps(const detail::Node& node);

  bool is_whole_ = true;
  // These are 32-bit so that they cannot alias the 64-bit words. The compiler can then keep them in
  // registers while it stores words.
  std::uint32_t size_ = 0, view_count_ = 0, number_count_ = 0;
  std::uint64_t hash_ = 0;
  std::uint64_t words_[kMostWords];
  const AnyView* views_[kMostViews];
  const detail::Number* numbers_[kMostNumbers];
};

}  // namespace ferry::ops::gpu
