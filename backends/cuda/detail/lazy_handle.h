// A library's handle, made by whoever first needs it.
#pragma once

#include <memory>
#include <mutex>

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

}  // namespace ferry::cuda::detail
