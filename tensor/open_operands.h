// For Ferry's own libraries: work whose form depends on where its operands turn out to lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "ferry/framework/kernel.h"
#include "ferry/tensor/access.h"

namespace ferry {

struct KernelArgument;

namespace detail {

/// Accesses that are opened together, and then shown to the code that chooses a kernel. Unlike a
/// `write_only` guard, they leave their tensors as they were if no work is enqueued.
class FERRY_API OpenOperands {
 public:
  static constexpr std::size_t kMost = 20;

  /// Blocks and throws as `acquire` does. The arguments must outlive this.
  OpenOperands(const Where& where, std::span<const Operand> operands);
  /// Publishes what was written if `finish` was called. If some work was enqueued and it was not,
  /// that is as when an exception ends guards.
  ~OpenOperands();
  OpenOperands(const OpenOperands&) = delete;
  OpenOperands& operator=(const OpenOperands&) = delete;

  const Lease& operator[](std::size_t operand) const noexcept { return leases_[operand]; }
  /// Sets one stride for each of the operand's axes, as `Access::stride` gives them.
  void strides(std::size_t operand, std::span<std::int64_t> strides) const noexcept;

  /// The kernel must be of the stream's device, and the grid must not be empty.
  void launch(const Kernel& kernel, const LaunchConfig& config,
              std::span<const KernelArgument> arguments);
  void enqueue(std::function<void()> function);
  /// Call before enqueuing in any other way that can fail after some of its work is under way.
  void expect_work() noexcept { has_work_ = true; }
  void finish() noexcept { is_finished_ = true; }

 private:
  const Where& where_;
  std::span<const Operand> operands_;
  bool has_work_ = false;
  bool is_finished_ = false;
  // Only what is used of these is initialised, which matters to the time of a small launch.
  union {
    Lease leases_[kMost];
  };
  Lease* pointers_[kMost];
};

}  // namespace detail
}  // namespace ferry
