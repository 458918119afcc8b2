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

/// The lease and the recorder share it, since a guard may outlive the capture by mistake.
struct CapturedLease {
  [[noreturn]] void refuse(const std::string& why) const {
    refuse_to_capture("the access to " + storage->describe(bytes) + " at " + line, why);
  }

  std::shared_ptr<DeviceState> device;
  std::shared_ptr<Storage> storage;
  Footprint bytes;
  /// That of the copy which it pretends to be in.
  Footprint extent;
  std::shared_ptr<Anchor> anchor;
  Addresses addresses = Addresses::kMovable;
  bool writes = false;
  bool is_on_calling_thread = false;
  std::string line;
  /// What the lease says.
  std::uintptr_t address = 0;
  std::size_t offset = 0;
  /// Its place among its step's operands, and how many commands the step had when it opened.
  std::size_t operand = 0;
  std::size_t earlier_commands = 0;
  /// A movable lease's `memory`. It is empty, and only tells which lease a kernel was given.
  boost::any placeholder;
  /// The lease's share, until it is closed.
  std::shared_ptr<CapturedLease> self;
};

}  // namespace ferry::detail
