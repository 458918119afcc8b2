// Handles that last as long as a stream or context, made by whoever first needs them.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace ferry::cuda::detail {

class LazyHandle {
 public:
  template <class Create>
  void* get(Create create) {
    const std::lock_guard lock(mutex_);
    if (!handle_) handle_ = create();
    return handle_.get();
  }

  void reset() noexcept { handle_.reset(); }

 private:
  std::mutex mutex_;
  std::shared_ptr<void> handle_;
};

class HandlePool {
 public:
  /// Returns a handle for the caller's sole use. It goes back to the pool when the result is
  /// destroyed.
  template <class Create>
  std::shared_ptr<void> lend(Create create) {
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<void>& handle : handles_) {
      if (handle.use_count() == 1) return handle;
    }
    return handles_.emplace_back(create());
  }

  void reset() noexcept { handles_.clear(); }

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> handles_;
};

}  // namespace ferry::cuda::detail
