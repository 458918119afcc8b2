// The graph that this thread is capturing, if any.
#pragma once

#include <set>

#include "tensor.h"

namespace ferry::python {

/// While it lasts, the thread's operations go to its stream unless they are given another.
class Capture {
 public:
  explicit Capture(Stream stream);
  ~Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  static Capture* current() noexcept;
  /// 0 if there is none.
  static std::uint64_t current_id() noexcept;
  /// Tells the current one, if any, that its graph writes `family`.
  static void note_write(const std::shared_ptr<Family>& family);

  const Stream stream;
  const std::uint64_t id;
  /// What each launch will write.
  std::set<std::shared_ptr<Family>> written;

 private:
  Capture* const outer_;
};

}  // namespace ferry::python
