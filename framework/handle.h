// What the handle classes share: a pointer to state that is never null.
#pragma once

#include <memory>
#include <utility>

#include "ferry/framework/api.h"

namespace ferry::detail {

class DeviceState;
struct StreamState;
struct Handles;

/// Moving copies, so that no handle is ever left empty.
template <class State>
class Handle {
 public:
  Handle(const Handle&) = default;
  Handle& operator=(const Handle&) = default;
  explicit Handle(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}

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
