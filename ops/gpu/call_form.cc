#include "ferry/ops/gpu/call_form.h"

#include <algorithm>
#include <bit>

namespace ferry::ops::gpu {
namespace {

using detail::Node;
using detail::Op;

/// One word from fields of eight bits, of which the first may have more.
template <class... Fields>
std::uint64_t word_of(Fields... fields) {
  std::uint64_t word = 0;
  ((word = word << 8 | static_cast<std::uint64_t>(fields)), ...);
  return word;
}

std::uint64_t address_of(const void* x) { return reinterpret_cast<std::uintptr_t>(x); }

}  // namespace

inline void CallForm::add(std::uint64_t word) {
  if (size_ == kMostWords) [[unlikely]] {
    is_whole_ = false;
    return;
  }
  words_[size_++] = word;
  hash_ = (std::rotl(hash_, 23) ^ word) * 0x9E3779B97F4A7C15;
}

inline void CallForm::add_shape(const Shape& shape) {
  add(shape.rank());
  for (const std::int64_t extent : shape.extents()) add(extent);
}

void CallForm::add_view(const AnyView& x, bool is_output) {
  std::size_t index = view_count_;
  for (std::size_t i = 0; i < view_count_; ++i) {
    if (are_one(*views_[i], x)) {
      index = i;
    } else if (is_output && views_[i]->overlaps(x)) {
      is_whole_ = false;
    }
  }
  is_whole_ &= index < kMostViews;
  if (index == view_count_ && is_whole_) views_[view_count_++] = &x;
  add(word_of(x.dtype().size, x.dtype().kind, x.is_dense(), index));
  add_shape(x.shape());
}

/// Shared steps are written out, which changes no value.
void CallForm::add_steps(const Node& node) {
  std::size_t number = 0;
  if (node.op == Op::kNumber) {
    number = std::find(numbers_, numbers_ + number_count_, &node.number) - numbers_;
    is_whole_ &= number < kMostNumbers;
    if (number == number_count_ && is_whole_) numbers_[number_count_++] = &node.number;
  }
  add(word_of(node.axis, node.op, node.cast_to, node.number.traits, number));
  if (node.op == Op::kTensor || node.op == Op::kGather) add_view(node.view(), false);
  for (const Node::Pointer& operand : node.operands) {
    if (operand) add_steps(*operand);
  }
}

CallForm::CallForm(const Device& device, const detail::Job& job) {
  add(address_of(ferry::detail::Handles::state(device).get()));
  add(word_of(job.results.size(), job.kept != nullptr));
  add_shape(job.shape);
  if (job.kept) add_shape(*job.kept);
  for (const detail::Result& result : job.results) {
    const Node& root = detail::Graph::root(result.formula);
    is_whole_ &= root.length < kMostWords;
    if (!is_whole_) return;
    add_steps(root);
  }
  for (const detail::Result& result : job.results) {
    add(result.is_per_row);
    add_view(result.out, true);
  }
}

CallForm::CallForm(const Device& device, const char* operation,
                   std::initializer_list<const AnyView*> views, std::size_t outputs,
                   std::initializer_list<double> options) {
  add(address_of(ferry::detail::Handles::state(device).get()));
  add(address_of(operation));
  add(word_of(options.size(), views.size()));
  for (const double option : options) add(std::bit_cast<std::uint64_t>(option));
  for (std::size_t i = 0; i < views.size(); ++i)
    add_view(*views.begin()[i], i + outputs >= views.size());
}

}  // namespace ferry::ops::gpu
