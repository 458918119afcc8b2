// Lets a language binding release its own lock while a tensor's destructor waits.
#pragma once

namespace ferry::detail {

/// Put one around a wait that a destructor may reach. Python's binding uses it to release the GIL.
/// The binding cannot do that itself, because any object of its language may hold a tensor's last
/// handle.
class HiddenWait {
 public:
  /// Called before and after the wait, and `end` gets what `begin` returned. Set them once, before
  /// any tensor is made.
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
