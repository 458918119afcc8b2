// An in-order command queue as a Ferry stream.
#pragma once

#include <optional>

#include "ferry/backends/opencl/detail/exit.h"
#include "ferry/backends/opencl/detail/found.h"
#include "ferry/framework/extensions.h"

namespace ferry::opencl::detail {

class Queue final : public IStream, public IGates, public ITiming, public IStreamCheck {
 public:
  Queue(_cl_context* context, const Found& found);

  static _cl_command_queue* handle_of(IStream& stream) noexcept {
    return static_cast<Queue&>(stream).handle_.get();
  }

  void note_launch() noexcept {
    if (exit_watch_) exit_watch_->note_launch();
  }

  std::shared_ptr<IEvent> record() override { return record_timed(); }
  std::shared_ptr<ITimedEvent> record_timed() override;
  bool wait(const std::shared_ptr<IEvent>& event) override;
  std::shared_ptr<void> close_gate() override;
  void check_usable() override { refuse_forked_child(); }
  void check_access() override { refuse_forked_child(); }
  void* extension(const boost::typeindex::type_index& type) override;

 private:
  class Marker;
  void hold_until(_cl_event* event);

  _cl_context* const context_;
  const bool has_clock_;
  const Owned<_cl_command_queue> handle_;
  std::optional<ExitWatch> exit_watch_;
};

}  // namespace ferry::opencl::detail
