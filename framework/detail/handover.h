// Giving a block to a new owner while its old contents are still being saved.
#pragma once

#include <atomic>
#include <boost/any.hpp>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

/// Links an evicted copy to the block that it gave up, while `saves` are still copying the block's
/// bytes to the host. The new owner's work depends on the results of `saves`. So if a save fails,
/// that work is skipped, and `rescue` can still download the old contents.
class Handover {
 public:
  /// `work` is all that the old owner had enqueued on the memory.
  Handover(Stamps saves, Stamps work, boost::any memory, std::size_t size)
      : saves_(std::move(saves)), work_(std::move(work)), size_(size), memory_(std::move(memory)) {}

  const Stamps& saves() const noexcept { return saves_; }

  // These ask no backend.
  bool has_succeeded() const noexcept { return std::ranges::all_of(saves_, &Stamp::done); }
  bool has_failed() const noexcept { return std::ranges::any_of(saves_, &Stamp::failed); }
  /// Whether the block may be overwritten.
  bool is_settled() const noexcept { return has_succeeded() || is_rescued_; }

  /// Copies `size` bytes of a device's memory to new memory on the host, and blocks until it has.
  using Download = std::function<boost::any(const boost::any& memory, std::size_t size)>;
  /// The old contents. They are downloaded only once, whoever asks.
  boost::any rescue(const Download& download);

  /// Stops keeping the memory alive, if that is no longer needed.
  void let_go() noexcept;

 private:
  const Stamps saves_;
  const Stamps work_;
  const std::size_t size_;
  std::atomic<bool> is_rescued_{false};
  Mutex mutex_;
  boost::any memory_;  // The device's, and once it is rescued the host's.
};

class Handovers : public std::vector<std::shared_ptr<Handover>> {
 public:
  Handovers() = default;
  Handovers(const Handovers&) = default;
  Handovers& operator=(const Handovers&) = default;
  ~Handovers() { forget_settled(); }

  void forget_settled() noexcept;
};

}  // namespace ferry::detail
