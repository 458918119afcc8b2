// Launching a hand-written kernel that takes a pointer to each operand's memory, and one struct.
#pragma once

#include <array>

#include "ferry/framework/extensions.h"
#include "ferry/ops/gpu/target.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::ops::gpu {

using Use = ferry::detail::Operand;

inline Use reads(const ferry::detail::HandleBase& x) { return {&x, ferry::detail::Mode::kRead}; }
inline Use writes(const ferry::detail::HandleBase& x) {
  return {&x, ferry::detail::Mode::kWriteOnly};
}
inline Use updates(const ferry::detail::HandleBase& x) {
  return {&x, ferry::detail::Mode::kReadWrite};
}

/// The kernel adds the operand's offset itself where memory has no addresses.
inline KernelArgument argument_for(const ferry::detail::Lease& lease) {
  return {static_cast<const void*>(&lease.data), sizeof(void*), true, lease.memory, 0};
}

/// Where the operands lie, once they are open.
class FixedOperands {
 public:
  FixedOperands(const Where& where, const Target& target, std::span<const Use> uses)
      : open_(where, uses), uses_(uses), is_cuda_(target.is_cuda) {}

  /// The bytes that the kernel must add to the operand's pointer. It adds them itself, which spares
  /// OpenCL a second build.
  std::int64_t origin(std::size_t k) const {
    return is_cuda_ ? 0 : static_cast<std::int64_t>(open_[k].offset);
  }
  /// Whether the operand's first element is at a multiple of `bytes`.
  bool is_aligned(std::size_t k, std::size_t bytes) const {
    return (is_cuda_ ? reinterpret_cast<std::uintptr_t>(open_[k].data) : open_[k].offset) % bytes ==
           0;
  }
  /// For an operand of up to four axes. An axis with one index gets 0.
  std::array<std::int64_t, 4> strides(std::size_t k) const {
    const std::span<const std::int64_t> extents = uses_[k].handle->shape().extents();
    std::array<std::int64_t, 4> all{};
    open_.strides(k, std::span(all).first(extents.size()));
    for (std::size_t axis = 0; axis < extents.size(); ++axis) all[axis] *= extents[axis] > 1;
    return all;
  }

  template <class Struct>
  void launch(const Kernel& kernel, const LaunchConfig& config, const Struct& values) {
    std::array<KernelArgument, ferry::detail::OpenOperands::kMost + 1> arguments;
    for (std::size_t k = 0; k < uses_.size(); ++k) arguments.at(k) = argument_for(open_[k]);
    arguments.at(uses_.size()) = {&values, sizeof values};
    open_.launch(kernel, config, std::span(arguments).first(uses_.size() + 1));
    open_.finish();
  }

 private:
  ferry::detail::OpenOperands open_;
  std::span<const Use> uses_;
  bool is_cuda_;
};

/// `describe(operands)` gives the struct. Blocks and throws as `launch` does.
template <class Describe>
void launch_fixed(const Stream& stream, const Target& target, const Kernel& kernel,
                  const LaunchConfig& config, std::span<const Use> uses, Describe describe) {
  const Where where(stream);
  FixedOperands open(where, target, uses);
  open.launch(kernel, config, describe(open));
}

}  // namespace ferry::ops::gpu
