// One rank's part of a distributed tensor.
#pragma once

#include <string>
#include <unordered_map>

#include "ferry/mpi/detail/exchange.h"
#include "ferry/mpi/detail/planner.h"
#include "ferry/mpi/layout.h"

namespace ferry::mpi::detail {

/// The state behind an `mpi::AnyTensor`. Its session's mutex guards all of its mutable members.
class TensorState {
 public:
  TensorState(const Communicator& ranks, DType dtype, Shape shape, std::string name);

  AnyView access(const Stream& stream, const Layout& layout, Mode mode);
  void forget_copies(const Stream& stream);
  /// A copy that shares the patches but has its own bookkeeping. Patches that a read of the copy
  /// creates are freed with the copy, and this tensor never records that read.
  TensorState snapshot() const;

  const Communicator communicator;
  const DType dtype;
  const Shape shape;
  const std::string name;

 private:
  /// What a repeated access reuses along with its plan, until a patch is created or dropped.
  struct Routine {
    Signature signature;
    Exchange exchange;
    std::optional<AnyView> result = {};
  };

  std::string label() const;
  Signature signature_of(const Distribution& layout, Mode mode) const;
  std::shared_ptr<const Plan> plan_or_refuse(Call& call, const Layout& layout, Mode mode);
  /// Creates the plan's new patches, and enqueues its copies within this rank.
  void rearrange(const Call& call, const Plan& plan);
  void free_dropped(const Plan& plan);
  AnyView carry_out(Call& call, const Plan& plan, Routine& routine);
  void blank(const Call& call, const AnyView& cells) const;

  std::uint64_t number_ = 0;  // Of the call that made it.
  Planner planner_;
  std::vector<ferry::AnyTensor> patches_;
  /// Each routine keeps its plan alive.
  std::unordered_map<const Plan*, Routine> routines_;
};

/// Gives the library access to the private members of `Layout`.
struct Layouts {
  static const SharedDistribution& of(const Layout& layout) noexcept {
    return layout.distribution_;
  }
  /// The rank that made `layout`.
  static int rank_of(const Layout& layout) noexcept { return layout.rank_; }
};

}  // namespace ferry::mpi::detail
