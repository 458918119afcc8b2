#include "ferry/tensor/access.h"

#include <boost/core/demangle.hpp>
#include <exception>

#include "ferry/framework/error.h"
#include "ferry/tensor/detail/leases.h"
#include "ferry/tensor/detail/waiting.h"

namespace ferry::detail {

void acquire(const Where& where, std::span<const Operand> operands,
             std::span<Lease* const> leases) {
  const Place place(where);
  place.timeline.check_access();
  open_leases(place, operands, leases);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    auto& guard = static_cast<Guard&>(*leases[i]);
    if (!guard.storage) continue;
    // A default stream needs no owner here: the tensor's copy keeps its device alive.
    if (place.owner) guard.stream = *place.owner;
    if (operands[i].mode == Mode::kWriteOnly) guard.exceptions = std::uncaught_exceptions();
  }
}

void Lease::disown() const {
  if (!storage) return;
  {
    const std::lock_guard held(storage->lock);
    storage->claim_at(claim).thread = kExported;
  }
  wake_waiters();
}

std::shared_ptr<void> Lease::retain() const {
  if (!storage) return nullptr;
  std::unique_lock held(storage->lock);
  Copy& copy = *storage->claim_at(claim).copy;
  const Storage::ClaimId id =
      storage->add_claim({copy.extent, Intent::kRetain, copy.device.get(), kExported, &copy});
  held.unlock();
  return {storage, [id](Storage* kept) { kept->end_claim(id, Ending::kCancel, nullptr, 0); }};
}

void Guard::release() noexcept {
  if (storage) {
    const bool unwinding = exceptions >= 0 && std::uncaught_exceptions() > exceptions;
    Lease* const lease = this;
    close_leases({&lease, 1}, unwinding ? Ending::kAbandon : Ending::kPublish);
  }
  static_cast<Lease&>(*this) = {};
  stream.reset();
}

void Guard::throw_no_address() const {
  throw Error(ErrorCode::kUnsupported, "memory on " + timeline->device_name() +
                                           " has no address; use memory<M>() and offset()");
}

void Guard::throw_not_host() const {
  throw Error(ErrorCode::kInvalidArgument,
              "span() needs an access on the host" +
                  (storage ? ", and this one is on " + timeline->device_name() : "") +
                  "; use data()");
}

void Guard::throw_wrong_memory(const std::type_info& wanted) const {
  if (!memory) throw Error(ErrorCode::kInvalidArgument, "an empty access has no memory");
  throw Error(ErrorCode::kInvalidArgument, "memory on " + timeline->device_name() + " is " +
                                               boost::core::demangle(memory->type().name()) +
                                               ", not " + boost::core::demangle(wanted.name()));
}

}  // namespace ferry::detail
