// A capture in progress: it takes the place of claims and of the stream, and writes down steps.
#pragma once

#include <exception>

#include "ferry/tensor/detail/elements.h"
#include "ferry/tensor/detail/graph/captured_lease.h"
#include "ferry/tensor/detail/graph/recording.h"
#include "ferry/tensor/detail/graph/usage.h"

namespace ferry::detail {

class ForeignWork;

/// It is its thread's capture for as long as it lives.
class Recorder final : public ICapture {
 public:
  Recorder(const Stream& stream, std::string line);
  ~Recorder() override;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Null unless this thread is capturing.
  static Recorder* current() noexcept { return static_cast<Recorder*>(this_capture); }
  const Stream& stream() const noexcept { return stream_; }

  /// Returns false if the place is not being captured. The access may then go ahead: this throws if
  /// it would have to come after captured work.
  bool try_open(const Place& place, std::span<const Operand> operands,
                std::span<Lease* const> leases, Addresses addresses);
  /// For leases that `try_open` gave, on any thread and at any time.
  static void close(std::span<Lease* const> leases, Ending ending) noexcept;

  /// The work is told where the operands of `leases` are.
  void add(const Place& place, std::span<Lease* const> leases, HostWork work);
  void add(const Place& place, std::span<Lease* const> leases, StreamWork work,
           bool may_fail_midway);
  /// Throws as the launch would, if the kernel can tell.
  void add_kernel(const Place& place, IKernel& kernel, const LaunchConfig& config,
                  std::span<const KernelArgument> arguments);
  /// Sets `Step::uses_other_memory` for the command that was added last.
  void note_other_memory() noexcept;
  void add_function(StreamState& stream, std::function<void()> function) override;
  void add_wait(const Event& event) override { recording_.events.push_back(event); }
  void add_preparation(void (*prepare)(const Stream&)) override {
    recording_.preparations.insert(prepare);
  }
  /// Another graph's steps.
  void append(const Recording& other, const Place& place);

  bool writes(const HandleBase& handle) const;
  /// For a call that runs at once, and reads or changes `handle`. `site` is null if it has none.
  void require_unwritten(const std::string& call, const HandleBase& handle,
                         const CallSite* site) const;
  void require_unused(const std::string& call, const HandleBase& handle,
                      const CallSite* site) const;
  std::string whereabouts() const override;

  /// Throws what went wrong as a guard ended, or if one is still open.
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
  /// Between these two, nothing that is enqueued behind the core's back is captured.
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
