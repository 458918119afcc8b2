// Keeps a write from changing results that were written down before it.
#pragma once

#include "tensor.h"

namespace ferry::python {

/// For an import whose last tensor is going. The array is then its owner's again, who may change it
/// without telling Ferry. So this computes the formulas that read it, and waits for that.
void finish_reading(Family& family, const AnyView& whole) noexcept;

/// Lasts as long as a write. It first computes the formulas that read the family, and meanwhile new
/// ones are computed at once.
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

/// Lasts while a call computes formulas as a part of its own work, without the GIL. Another
/// thread's `Writing` of what they read waits for it.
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

/// An open access keeps one, so that a wait can tell whether its thread may be the obstacle.
std::shared_ptr<void> this_threads_token();

}  // namespace ferry::python
