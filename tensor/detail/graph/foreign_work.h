// Capturing work that the user enqueues without calling Ferry, such as a CUDA kernel under a guard.
#pragma once

#include <optional>

#include "ferry/tensor/detail/graph/recording.h"

namespace ferry::detail {

class ForeignWork {
 public:
  ForeignWork(Timeline& stream, ICapturing& backend) noexcept
      : stream_(stream), backend_(backend) {}
  ~ForeignWork();
  ForeignWork(const ForeignWork&) = delete;
  ForeignWork& operator=(const ForeignWork&) = delete;

  /// Puts memory behind the anchor's addresses. A driver checks the addresses of a copy when it
  /// captures the copy, so they must have memory then.
  void commit(const std::shared_ptr<Anchor>& anchor, std::size_t size, Pool& pool);
  /// Frees the committed memory if there is much of it. Call it when no guard is open.
  void limit_memory() noexcept;

  /// Start and stop the backend's capture. `end` returns the captured work, if there is any.
  /// Calling either twice in a row does nothing.
  void begin();
  std::optional<Command> end();

 private:
  void decommit_all() noexcept;

  Timeline& stream_;
  ICapturing& backend_;
  bool has_begun_ = false;
  std::set<std::shared_ptr<Anchor>> committed_;
  std::size_t committed_bytes_ = 0;
};

}  // namespace ferry::detail
