// What a lease refers to while its stream is being captured.
#pragma once

#include <boost/any.hpp>
#include <string>

#include "ferry/framework/detail/capture.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

/// Whether a graph could give an access's work other addresses than it was captured with. That is
/// so for Ferry's own launches, and not for a guard, whose addresses the user may have put
/// anywhere.
enum class Addresses { kMovable, kFixed };

/// The lease and the recorder share this, because a guard may outlive the capture by mistake.
struct CapturedLease {
  [[noreturn]] void refuse(const std::string& why) const {
    refuse_to_capture("the access to " + storage->describe(bytes) + " at " + line, why);
  }

  std::shared_ptr<DeviceState> device;
  std::shared_ptr<Storage> storage;
  Footprint bytes;
  /// The extent of the copy that the lease pretends to be in.
  Footprint extent;
  std::shared_ptr<Anchor> anchor;
  Addresses addresses = Addresses::kMovable;
  bool writes = false;
  bool is_on_calling_thread = false;
  std::string line;
  /// The `data` and `offset` that the lease was given.
  std::uintptr_t address = 0;
  std::size_t offset = 0;
  /// Its index among the step's operands, and how many commands the step had when it opened.
  std::size_t operand = 0;
  std::size_t earlier_commands = 0;
  /// What a movable lease's `memory` points to. It is empty: its address tells `kernel_command`
  /// which lease a kernel argument came from.
  boost::any placeholder;
  /// Keeps this object alive until the lease is closed.
  std::shared_ptr<CapturedLease> self;
};

}  // namespace ferry::detail
