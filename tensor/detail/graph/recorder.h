// A capture in progress. Accesses and launches on the captured stream come here, and become steps.
#pragma once

#include <exception>

#include "ferry/tensor/detail/elements.h"
#include "ferry/tensor/detail/graph/captured_lease.h"
#include "ferry/tensor/detail/graph/recording.h"
#include "ferry/tensor/detail/graph/usage.h"

namespace ferry::detail {

class ForeignWork;

/// It is the constructing thread's capture for as long as it lives.
class Recorder final : public ICapture {
 public:
  Recorder(const Stream& stream, std::string line);
  ~Recorder() override;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Null unless this thread is capturing.
  static Recorder* current() noexcept { return static_cast<Recorder*>(this_capture); }
  const Stream& stream() const noexcept { return stream_; }

  /// Gives the operands stand-in leases and returns true, if the place's stream is being captured.
  /// Otherwise it returns false, and the caller runs the access at once. It throws if that access
  /// would have to come after captured work.
  bool try_open(const Place& place, std::span<const Operand> operands,
                std::span<Lease* const> leases, Addresses addresses);
  /// Ends leases that `try_open` gave. It may be called on any thread, and even after the capture.
  static void close(std::span<Lease* const> leases, Ending ending) noexcept;

  /// Adds a command that calls `work` with the locations of the operands of `leases`.
  void add(const Place& place, std::span<Lease* const> leases, HostWork work);
  void add(const Place& place, std::span<Lease* const> leases, StreamWork work,
           bool may_fail_midway);
  /// Adds a launch. Throws what the launch would throw, if the kernel has `ILaunchCheck`.
  void add_kernel(const Place& place, IKernel& kernel, const LaunchConfig& config,
                  std::span<const KernelArgument> arguments);
  /// Sets `Step::uses_other_memory` for the command that was added last.
  void note_other_memory() noexcept;
  void add_function(StreamState& stream, std::function<void()> function) override;
  void add_wait(const Event& event) override { recording_.events.push_back(event); }
  void add_preparation(void (*prepare)(const Stream&)) override {
    recording_.preparations.insert(prepare);
  }
  /// Adds the steps of another graph, which is being launched inside this capture.
  void append(const Recording& other, const Place& place);

  bool writes(const HandleBase& handle) const;
  /// For a call that runs at once during the capture. The first throws if captured work writes
  /// `handle`, and the second if it uses `handle` at all. `site` is null if the call does not know
  /// its line.
  void require_unwritten(const std::string& call, const HandleBase& handle,
                         const CallSite* site) const;
  void require_unused(const std::string& call, const HandleBase& handle,
                      const CallSite* site) const;
  std::string whereabouts() const override;

  /// Ends the capture. Throws if a guard is still open, or if an error was deferred as a guard
  /// ended.
  Recording finish();

 private:
  void require_room_in_step(const DeviceState& device, const std::string& line) const;
  void require_no_conflict(const Elements& elements, Mode mode) const;
  std::shared_ptr<CapturedLease> stand_in(const Place& place, const Operand& operand,
                                          const Frame& frame, Addresses addresses) const;
  void note(const std::shared_ptr<Storage>& storage, const Footprint& bytes, Mode mode);
  void add_command(DeviceState& device, const std::string& line, Command command);
  void end(const CapturedLease& lease, Ending ending);
  void require_work(const CapturedLease& lease) const;
  /// `collect_foreign_work` stops the backend's capture and adds what it has as a command.
  /// `expect_foreign_work` starts it again if a user's guard is open. The backend captures nothing
  /// in between.
  void collect_foreign_work();
  void expect_foreign_work();
  void end_step_if_idle();
  [[noreturn]] void refuse_order(const std::string& call, const HandleBase& handle,
                                 const CallSite* site, const char* why) const;

  const Stream stream_;
  const std::string line_;
  Recording recording_;
  std::map<const Storage*, Usage> usages_;
  Step step_;
  std::vector<std::shared_ptr<CapturedLease>> open_;
  /// Null if the backend has no `ICapturing`.
  std::unique_ptr<ForeignWork> foreign_;
  std::exception_ptr failure_;
};

}  // namespace ferry::detail
