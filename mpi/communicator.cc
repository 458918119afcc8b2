#include "ferry/mpi/communicator.h"

#include "ferry/backends/native/host.h"
#include "ferry/mpi/detail/session.h"

namespace ferry::mpi {

Communicator::Communicator(MPI_Comm ranks) : Handle(std::make_shared<detail::Session>(ranks)) {}

int Communicator::rank() const noexcept { return state_->rank(); }

int Communicator::size() const noexcept { return state_->size(); }

int Communicator::local_rank() const noexcept { return state_->local_rank(); }

Traffic Communicator::traffic() const noexcept { return state_->traffic(); }

void Communicator::synchronize() const {
  const Stream here = host().default_stream();
  detail::Call call(*state_, here, "Communicator::synchronize");
  call.begin(detail::Signature::of("synchronize"));
  call.agree();
}

}  // namespace ferry::mpi
