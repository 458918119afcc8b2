// What the handle classes share: a pointer to state that is never null.
#pragma once

#include <memory>
#include <utility>

#include "ferry/framework/api.h"

namespace ferry::detail {

class DeviceState;
struct StreamState;
struct Handles;

/// What `Device`, `Stream` and the other handles share. Moving a handle copies it, so that none is
/// ever left empty.
template <class State>
class Handle {
 public:
  /// Another handle to the same object.
  Handle(const Handle&) = default;
  /// Makes this a handle to the other's object.
  Handle& operator=(const Handle&) = default;
  /// \cond
  explicit Handle(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}
  /// \endcond

  /// Whether both are handles to the same object.
  bool operator==(const Handle& other) const noexcept { return state_ == other.state_; }

 protected:
  ~Handle() = default;

  friend struct Handles;
  std::shared_ptr<State> state_;
};

/// The library's way into a handle.
struct Handles {
  template <class State>
  static const std::shared_ptr<State>& state(const Handle<State>& handle) noexcept {
    return handle.state_;
  }
};

}  // namespace ferry::detail
