// Keeps a write to a tensor from changing the pending formulas that read it.
#pragma once

#include "tensor.h"

namespace ferry::python {

/// For an import whose last tensor is going. The array is then its owner's again, who may change it
/// without telling Ferry. So this computes the formulas that read it, and waits for that.
void finish_reading(Family& family, const AnyView& whole) noexcept;

/// Hold one for the duration of a write. Its constructor computes the pending formulas that read
/// the family. While it lives, new formulas that read the family are computed at once.
class Writing {
 public:
  /// It leaves out the formula of `spared`, which the write itself computes.
  explicit Writing(std::shared_ptr<Family> family, const Tensor* spared = nullptr);
  Writing(Writing&&) noexcept = default;
  Writing& operator=(Writing&& other) noexcept {
    family_.swap(other.family_);
    return *this;
  }
  ~Writing();

  Family& family() const noexcept { return *family_; }

 private:
  struct Counted {};
  Writing(std::shared_ptr<Family> family, Counted) noexcept;

  std::shared_ptr<Family> family_;
};

/// Held by a call while it computes formulas without the GIL. Another thread's `Writing` of the
/// formulas' inputs waits until it has gone.
class Reading : public Hook {
 public:
  Reading();
  ~Reading() { unlink(); }  // First, since dropping a family may release the GIL.
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;

  void add(const Formula& formula);
  bool reads(const Family& family) const;
  bool is_this_threads() const noexcept { return thread_ == std::this_thread::get_id(); }

 private:
  Small<std::shared_ptr<Family>, 4> families_;
  std::thread::id thread_ = std::this_thread::get_id();
};

/// Each open access holds a copy of its thread's token, so the token's use count tells a waiting
/// thread whether it has accesses open.
std::shared_ptr<void> this_threads_token();

}  // namespace ferry::python
