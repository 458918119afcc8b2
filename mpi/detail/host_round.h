// A round of messages that the calling thread packs, sends and unpacks by itself.
#pragma once

#include <vector>

#include "ferry/mpi/detail/plan.h"
#include "ferry/mpi/detail/session.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::mpi::detail {

/// Nothing here runs asynchronously, so it packs with plain copies between addresses. `copy_from`
/// would also track the state of the message buffer, which for a halo costs more than the copy.
class HostRound {
 public:
  HostRound(const Plan::Round& round, PatchList patches, DType dtype);

  /// For a call that blocks. It may run any number of times.
  void run(Call& call) const;

 private:
  struct Packing {
    AnyView view;
    /// Where the view's elements lie in the message, in bytes.
    std::size_t offset = 0;
    boost::container::small_vector<std::size_t, 4> strides = {};
  };
  struct Message {
    int peer;
    std::size_t size;  // In bytes.
    /// Where it lies in `buffer_`. Empty if it is one dense view, and travels in place.
    std::optional<std::size_t> start = {};
    std::vector<Packing> packings = {};
  };

  static std::vector<Message> bind(std::span<const Plan::Message> messages, PatchList patches,
                                   std::size_t element_size, std::size_t& buffered);

  std::vector<Message> sends_;
  std::vector<Message> receives_;
  AnyView buffer_;
};

}  // namespace ferry::mpi::detail
