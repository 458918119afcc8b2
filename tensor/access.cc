#include "ferry/tensor/access.h"

#include <boost/core/demangle.hpp>
#include <exception>

#include "ferry/framework/error.h"
#include "ferry/tensor/detail/acquire.h"
#include "ferry/tensor/detail/claims/waiting_room.h"

namespace ferry::detail {

void Lease::disown() const {
  if (!storage) return;
  if (captured) captured->refuse("its memory cannot be exported");
  Storage::Locked(*storage)->claims[claim].claim.by.thread = Claimant::kExported;
  wake_waiters(storage);
}

void Guard::detach() noexcept {
  if (!storage || captured) return;
  Storage::Locked(*storage)->claims[claim].claim.by.thread = fresh_thread_id();
  if (exceptions >= 0) exceptions = 0;  // The count is each thread's own.
}

void Guard::attach() noexcept {
  if (!storage || captured) return;
  Storage::Locked(*storage)->claims[claim].claim.by.thread = this_thread_id();
  if (exceptions >= 0) exceptions = std::uncaught_exceptions();
}

std::shared_ptr<void> Lease::retain() const {
  if (!storage) return nullptr;
  if (captured) captured->refuse("its memory cannot be retained");
  Storage::Locked ledger(*storage);
  const ClaimId id = ledger->claims.open({copy->extent,
                                          Intent::kRetain,
                                          copy->device.get(),
                                          {Claimant::kExported, Claimant::next().request}});
  ledger->bind(id, *copy);
  ledger.unlock();
  return {storage, [id](Storage* kept) { kept->cancel_claim(id); }};
}

bool Guard::is_on(const HandleBase& handle) const {
  if (!storage || handle.size() == 0) return !storage && handle.size() == 0;
  const Elements elements(handle);
  const std::size_t rank = handle.shape().rank();
  if (&elements.storage != storage || rank != strides.values().size() ||
      (captured ? captured->bytes : Storage::Locked(*storage)->claims[claim].claim.bytes) !=
          elements.bytes)
    return false;
  Strides expected;
  strides_of(handle, *this, expected.resize(rank));
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (handle.shape()[axis] != 1 && expected.values()[axis] != strides.values()[axis])
      return false;
  }
  return true;
}

void Guard::throw_no_address() const {
  throw Error(ErrorCode::kUnsupported, "memory on " + timeline->device_name() +
                                           " has no address; use memory<M>() and offset()");
}

void Guard::throw_no_axis(std::size_t axis) const {
  throw Error(ErrorCode::kInvalidShape, "an access of rank " +
                                            std::to_string(strides.values().size()) +
                                            " has no axis " + std::to_string(axis));
}

void Guard::throw_no_span() const {
  if (on_host) {
    throw Error(ErrorCode::kInvalidArgument,
                "this view has strides, and span() needs dense elements; use data() and stride(), "
                "or a function that takes the view beside its access");
  }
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
