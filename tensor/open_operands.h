// For Ferry's own libraries: accesses whose kernel is chosen after the operands' addresses and
// strides are known. Nothing here is public API.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "ferry/framework/kernel.h"
#include "ferry/tensor/access.h"

namespace ferry {

struct KernelArgument;

namespace detail {

/// Where an operand's elements are, as in a `Lease`.
struct Location {
  void* data;
  const boost::any* memory;
  std::size_t offset;
  /// True inside a part of a graph in which no step writes the operand. A kernel may then read it
  /// before the previous kernel has ended.
  bool is_settled = false;
};
using Locations = std::span<const Location>;

/// Work that is told where its operands are, so that a graph can run it after they have moved.
using HostWork = std::function<void(std::span<void* const> data)>;
using StreamWork = std::function<void(const Stream& stream, const Locations& at)>;

/// Opens several accesses together, so that the caller can choose a kernel that suits their strides
/// and alignment. If no work is enqueued, the tensors stay as they were, which is not so with a
/// `write_only` guard.
///
/// While a graph is being captured, a lease has the strides, offset and alignment that the operand
/// will have, but a made-up address. Pass that address to `launch` as a tensor argument, and use it
/// nowhere else.
class FERRY_API OpenOperands {
 public:
  static constexpr std::size_t kMost = 20;

  /// Blocks and throws as `acquire` does. The arguments must outlive this.
  OpenOperands(const Where& where, std::span<const Operand> operands);
  /// Publishes the writes if `finish` was called. If work was enqueued but `finish` was not called,
  /// the accesses end as guards do when an exception is thrown.
  ~OpenOperands();
  OpenOperands(const OpenOperands&) = delete;
  OpenOperands& operator=(const OpenOperands&) = delete;

  const Lease& operator[](std::size_t operand) const noexcept { return leases_[operand]; }
  /// Sets one stride for each of the operand's axes, as `Access::stride` gives them.
  void strides(std::size_t operand, std::span<std::int64_t> strides) const noexcept;

  /// The kernel must be of the stream's device, and the grid must not be empty.
  void launch(const Kernel& kernel, const LaunchConfig& config,
              std::span<const KernelArgument> arguments);
  /// Enqueues `work(data)` as a host function, where `data` has each operand's address. `work` must
  /// own no tensor.
  template <class Work>
  void enqueue(Work work) {
    if (is_captured_) return capture(HostWork(std::move(work)));
    std::array<void*, kMost> data{};
    for (std::size_t k = 0; k < operands_.size(); ++k) data[k] = leases_[k].data;
    where_.stream().enqueue([work = std::move(work), data] { work(std::span(data)); });
    has_work_ = true;
  }
  /// Calls `work(stream, locations)`, which enqueues a vendor library's calls. A graph keeps
  /// `work`, and may call it again with other locations and any stream of the device.
  template <class Work>
  void call(Work work) {
    if (is_captured_) return capture(StreamWork(std::move(work)));
    std::array<Location, kMost> at;
    for (std::size_t k = 0; k < operands_.size(); ++k)
      at[k] = {leases_[k].data, leases_[k].memory, leases_[k].offset};
    work(where_.stream(), Locations(at.data(), operands_.size()));
    has_work_ = true;
  }
  /// Call before enqueuing work that can throw after a part of it is already under way.
  void expect_work() noexcept { has_work_ = true; }
  /// Call when all the work has been enqueued.
  void finish() noexcept { is_finished_ = true; }

 private:
  void capture(HostWork work);
  void capture(StreamWork work);

  const Where& where_;
  std::span<const Operand> operands_;
  bool is_captured_ = false;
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
