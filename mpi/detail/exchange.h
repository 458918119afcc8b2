// Carries out a plan's messages: packing, MPI, and unpacking.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ferry/mpi/detail/host_round.h"
#include "ferry/mpi/detail/plan.h"
#include "ferry/mpi/detail/session.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::mpi::detail {

/// Copies on `stream`, or on `fallback` if its device has no room.
void copy_where_it_fits(const Stream& stream, const Stream& fallback, const AnyView& to,
                        const AnyView& from);

/// Sends and receives the messages of one plan, each time that the access is made.
class Exchange {
 public:
  explicit Exchange(std::shared_ptr<const Plan> plan, DType dtype);

  /// `patches` must be the same on every call, because `kept_` holds views of them.
  void run(Call& call, PatchList patches, bool has_direct_cuda);

 private:
  /// One chunk of a message, as views.
  struct Parcel {
    struct Packing {
      AnyView in_patch;
      AnyView in_buffer;
    };

    int peer;
    AnyView buffer;  // Dense.
    /// The copies between patches and `buffer`. Empty if `buffer` is itself a view of a patch.
    std::vector<Packing> packings = {};
  };
  struct Round {
    std::vector<Parcel> sends;
    std::vector<Parcel> receives;
  };
  /// Two tensors that successive rounds use in turn, so that one is copied while the other travels.
  using Staging = std::array<ferry::AnyTensor, 2>;

  /// Turns a planned round into views. With `in_place`, a message that is one dense part of a patch
  /// travels from or to there. Every other message gets a slice of a staging tensor.
  Round bind(std::size_t round, PatchList patches, bool in_place, Staging& out, Staging& in) const;
  std::vector<Parcel> bind(std::span<const Plan::Message> messages, PatchList patches,
                           bool in_place, ferry::AnyTensor& staging) const;
  /// For a call on the host that blocks: uses `HostRound`.
  void run_here(Call& call, PatchList patches);
  /// Copies the elements to be sent from their patches into the parcels' buffers.
  static void pack(const Stream& stream, const Round& round);
  static void run_through_host(Call& call, const Round& round);
  static void run_direct(Call& call, const Round& round);

  std::shared_ptr<const Plan> plan_;
  DType dtype_;
  Traffic traffic_;
  /// A small exchange on the calling thread keeps its views and its buffer for the next time.
  std::optional<HostRound> kept_;
};

}  // namespace ferry::mpi::detail
