// Lets a language binding release its own lock while a tensor's destructor waits.
#pragma once

namespace ferry::detail {

/// A binding cannot do that itself, because any object of its language may hold the last handle.
class HiddenWait {
 public:
  /// Set once, before any tensor is made. `end` gets what `begin` gave.
  static inline void* (*begin)() noexcept = nullptr;
  static inline void (*end)(void*) noexcept = nullptr;

  HiddenWait() noexcept : state_(begin ? begin() : nullptr) {}
  ~HiddenWait() {
    if (state_) end(state_);
  }
  HiddenWait(const HiddenWait&) = delete;
  HiddenWait& operator=(const HiddenWait&) = delete;

 private:
  void* state_;
};

}  // namespace ferry::detail
