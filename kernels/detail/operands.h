// The tensors of a call, and their accesses while it is being enqueued.
#pragma once

#include "ferry/kernels/detail/call.h"
#include "ferry/tensor/detail/launching.h"

namespace ferry::detail::portable {

/// Accesses that are still open when it ends are cancelled.
class Operands {
 public:
  /// `extra` is a tensor to write, if it is not null. Its lease comes after the parameters'.
  Operands(const Call& call, const HandleBase* extra = nullptr) : leases_(call.size() + 1) {
    for (std::size_t p = 0; p < call.size(); ++p) {
      if (call.handle(p)) add(call.operand(p), p);
    }
    if (extra) add({extra, Mode::kWriteOnly}, call.size());
  }
  ~Operands() { close(Ending::kCancel); }
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;

  void open(const Place& place) {
    open_leases(place, all(), {used_.data(), used_.size()});
    is_open_ = true;
  }
  void close(Ending ending) noexcept {
    if (std::exchange(is_open_, false)) close_leases({used_.data(), used_.size()}, ending);
  }
  /// For work that stopped part of the way: as when an exception ends guards.
  void abandon() noexcept {
    for (std::size_t i = 0; i < used_.size(); ++i) {
      if (operands_[i].mode == Mode::kWriteOnly) close_leases({&used_[i], 1}, Ending::kAbandon);
    }
    close(Ending::kPublish);
  }

  std::span<const Operand> all() const { return {operands_.data(), operands_.size()}; }
  /// Empty for a parameter with no tensor.
  const Lease& operator[](std::size_t p) const { return leases_[p]; }

 private:
  void add(Operand operand, std::size_t p) {
    operands_.push_back(operand);
    used_.push_back(&leases_[p]);
  }

  PerParameter<Lease> leases_;
  PerParameter<Operand> operands_;
  PerParameter<Lease*> used_;
  bool is_open_ = false;
};

}  // namespace ferry::detail::portable
