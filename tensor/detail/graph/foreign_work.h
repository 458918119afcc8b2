// Capturing what the user enqueues behind the core's back, such as a CUDA kernel under a guard.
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

  /// A driver checks the addresses of a copy that it captures, so they must have memory meanwhile.
  void commit(const std::shared_ptr<Anchor>& anchor, std::size_t size, Pool& pool);
  /// Call when no guard is open.
  void limit_memory() noexcept;

  /// Each does nothing if it was the last to be called.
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
