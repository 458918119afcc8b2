// Device addresses whose memory comes and goes, through the driver's virtual memory calls.
#pragma once

#include <memory>
#include <mutex>

#include "ferry/backends/cuda/detail/context_state.h"

namespace ferry::cuda::detail {

class Reservation : public std::enable_shared_from_this<Reservation> {
 public:
  /// Null if the card has no virtual memory, or if `bytes` would waste most of one of its pages,
  /// which have 2 MiB.
  static std::shared_ptr<Reservation> create(const std::shared_ptr<ContextState>& context,
                                             std::size_t bytes);

  Reservation(std::shared_ptr<ContextState> context, std::size_t size);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  Address address() const noexcept { return address_; }

  /// As `IReserving` has them.
  void commit();
  void decommit() noexcept;

 private:
  void map();

  const std::shared_ptr<ContextState> context_;
  const std::size_t size_;
  Address address_ = 0;
  std::mutex mutex_;
  bool is_wanted_ = false;
  // After `decommit`, the memory stays mapped until no gate is closed, and `commit` may come before
  // then.
  bool is_mapped_ = false;
};

}  // namespace ferry::cuda::detail
