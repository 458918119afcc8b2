// The tensors of a call, and their accesses while it is being enqueued.
#pragma once

#include <memory>

#include "ferry/kernels/detail/call.h"
#include "ferry/tensor/detail/launching.h"

namespace ferry::detail::portable {

/// The destructor cancels any accesses that are still open.
class Operands {
 public:
  /// `extra` is a tensor to write, if it is not null. Its lease comes after the parameters'.
  explicit Operands(const Call& call, const HandleBase* extra = nullptr) : call_(call) {
    for (std::size_t p = 0; p < call.size(); ++p) add(p, call.operand(p));
    add(call.size(), {extra, Mode::kWriteOnly});
  }
  ~Operands() { close(Ending::kCancel); }
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;

  void open(const Place& place) {
    open_leases(place, all(), {used_, count_});
    is_open_ = true;
    for (std::size_t p = 0; p < call_.size(); ++p) {
      const int rank = call_.parameter(p).type.rank;
      if (rank > 0 && call_.handle(p))
        strides_of(*call_.handle(p), leases_[p], std::span(strides_[p], rank));
    }
  }
  void close(Ending ending) noexcept {
    if (std::exchange(is_open_, false)) close_leases({used_, count_}, ending);
  }
  /// Closes the accesses after work that stopped part of the way, just as if an exception had
  /// destroyed their guards.
  void abandon() noexcept {
    for (std::size_t i = 0; i < count_; ++i) {
      if (operands_[i].mode == Mode::kWriteOnly) close_leases({&used_[i], 1}, Ending::kAbandon);
    }
    close(Ending::kPublish);
  }

  std::span<const Operand> all() const { return {operands_, count_}; }
  /// The lease of each operand in `all()`.
  std::span<Lease* const> leases() const { return {used_, count_}; }
  /// Empty for a parameter with no tensor.
  const Lease& operator[](std::size_t p) const { return leases_[p]; }
  /// The strides of view `p`, once `open` has been called.
  const std::int64_t* strides(std::size_t p) const { return strides_[p]; }

 private:
  void add(std::size_t p, Operand operand) {
    Lease* const lease = std::construct_at(&leases_[p]);
    if (!operand.handle) return;
    operands_[count_] = operand;
    used_[count_++] = lease;
  }

  const Call& call_;
  std::size_t count_ = 0;
  bool is_open_ = false;
  // Only the entries in use are initialised, because clearing these arrays would slow a small
  // launch. The union keeps the constructors of `Lease` from running.
  union {
    Lease leases_[kMostParameters + 1];
  };
  Operand operands_[kMostParameters + 1];
  Lease* used_[kMostParameters + 1];
  std::int64_t strides_[kMostParameters][kMostViewAxes];
};

}  // namespace ferry::detail::portable
