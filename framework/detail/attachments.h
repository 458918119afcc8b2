// The objects that libraries keep with a stream or a device.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "ferry/framework/detail/locks.h"

namespace ferry::detail {

class Attachments {
 public:
  Attachments() = default;
  Attachments(const Attachments&) = delete;
  Attachments& operator=(const Attachments&) = delete;
  ~Attachments() { clear(); }

  void* get(const void* key, const std::function<std::shared_ptr<void>()>& make);
  /// Destroys the objects, newest first, since one may use an older one. Not thread-safe.
  void clear() noexcept;

 private:
  void* find(const void* key) const noexcept;

  Mutex mutex_;
  std::vector<std::pair<const void*, std::shared_ptr<void>>> all_;
};

}  // namespace ferry::detail
