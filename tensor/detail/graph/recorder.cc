#include "ferry/tensor/detail/graph/recorder.h"

#include "ferry/tensor/detail/graph/foreign_work.h"
#include "ferry/tensor/detail/graph/framing.h"
#include "ferry/tensor/detail/graph/kernel_command.h"

namespace ferry::detail {
namespace {

/// Where a movable lease pretends that its block starts. Only its alignment matters.
constexpr std::uintptr_t kPretendedAddress = std::uintptr_t{1} << 60;

const char* call_for(Mode mode) {
  return mode == Mode::kRead ? "read" : mode == Mode::kReadWrite ? "read_write" : "write_only";
}

std::vector<std::size_t> operands_of(std::span<Lease* const> leases) {
  std::vector<std::size_t> operands;
  operands.reserve(leases.size());
  for (const Lease* lease : leases)
    operands.push_back(lease->captured ? lease->captured->operand : Command::kNoOperand);
  return operands;
}

/// Removes the operands of cancelled accesses, which have no storage, and renumbers the rest.
void remove_cancelled(Step& step) {
  std::vector<std::size_t> places;
  std::size_t kept = 0;
  places.reserve(step.operands.size());
  for (const StepOperand& operand : step.operands)
    places.push_back(operand.storage ? kept++ : Command::kNoOperand);
  std::erase_if(step.operands, [](const StepOperand& operand) { return !operand.storage; });
  for (Command& command : step.commands) {
    for (std::size_t& operand : command.operands)
      operand = operand == Command::kNoOperand ? operand : places[operand];
  }
}

}  // namespace

Recorder::Recorder(const Stream& stream, std::string line)
    : ICapture(*Handles::state(stream)->timeline), stream_(stream), line_(std::move(line)) {
  Timeline& timeline = *Handles::state(stream)->timeline;
  if (auto* const backend = find_extension<ICapturing>(timeline.backend()))
    foreign_ = std::make_unique<ForeignWork>(timeline, *backend);
  this_capture = this;
}

Recorder::~Recorder() { this_capture = nullptr; }

bool Recorder::try_open(const Place& place, std::span<const Operand> operands,
                        std::span<Lease* const> leases, Addresses addresses) {
  if (!takes(place.timeline)) {
    for (const auto [handle, mode] : operands) {
      const std::string call = call_for(mode) + (" on " + place.device.name());
      mode == Mode::kRead ? require_unwritten(call, *handle, &place.site)
                          : require_unused(call, *handle, &place.site);
    }
    return false;
  }
  const std::string line = line_of(place.site);
  require_room_in_step(place.device, line);
  const auto is_empty = [](const Operand& operand) { return operand.handle->size_bytes() == 0; };
  for (const Operand& operand : operands) {
    if (!is_empty(operand)) require_no_conflict(Elements(*operand.handle), operand.mode);
  }
  const std::vector<Frame> frames = choose_frames(place.device, operands, addresses);
  collect_foreign_work();
  try {
    step_.device = &place.device;
    if (open_.empty()) step_.line = line;
    // Note the reads first, because a request's work reads the old values before it writes.
    for (const bool reads : {true, false}) {
      for (std::size_t i = 0; i < operands.size(); ++i) {
        const auto [handle, mode] = operands[i];
        if (is_empty(operands[i]) || reads != (mode != Mode::kWriteOnly)) continue;
        const std::shared_ptr<CapturedLease> made =
            stand_in(place, operands[i], frames[i], addresses);
        note(made->storage, made->bytes, mode);
        open_.reserve(open_.size() + 1);
        step_.operands.push_back({made->storage.get(), made->bytes, mode, frames[i]});
        open_.push_back(made->self = made);
        const Block* const home = home_on(*made->storage, place.device);
        *leases[i] = {.storage = made->storage.get(),
                      .timeline = &place.timeline,
                      .captured = made.get(),
                      .memory = addresses == Addresses::kMovable ? &made->placeholder
                                : home                           ? &home->memory
                                                                 : &made->anchor->memory(),
                      .data = reinterpret_cast<void*>(made->address),
                      .offset = made->offset,
                      .bytes = handle->size_bytes()};
      }
    }
    expect_foreign_work();
  } catch (...) {
    close(leases, Ending::kCancel);
    throw;
  }
  return true;
}

std::shared_ptr<CapturedLease> Recorder::stand_in(const Place& place, const Operand& operand,
                                                  const Frame& frame, Addresses addresses) const {
  const Elements elements(*operand.handle);
  auto made = std::make_shared<CapturedLease>();
  made->device = place.device.shared_from_this();
  made->storage = Elements::owner_of(*operand.handle);
  made->bytes = elements.bytes;
  made->extent = frame.is_exact ? frame.extent : Range{0, elements.storage.size()};
  made->anchor = frame.anchor;
  made->addresses = addresses;
  made->writes = operand.mode != Mode::kRead;
  made->is_on_calling_thread = place.timeline.is_inline();
  made->line = line_of(place.site);
  made->offset = made->extent.count_before(elements.bytes.offset());
  made->operand = step_.operands.size();
  made->earlier_commands = step_.commands.size();

  const Block* const home = home_on(elements.storage, place.device);
  const std::uintptr_t start = home ? reinterpret_cast<std::uintptr_t>(home->address)
                               : frame.anchor
                                   ? reinterpret_cast<std::uintptr_t>(frame.anchor->address())
                                   : kPretendedAddress;
  if (find_extension<IAddressing>(place.device.backend())) made->address = start + made->offset;
  if (frame.anchor && foreign_ && !made->is_on_calling_thread)
    foreign_->commit(frame.anchor, frame.extent.size(), place.device.pool());
  return made;
}

void Recorder::note(const std::shared_ptr<Storage>& storage, const Footprint& bytes, Mode mode) {
  recording_.storages.try_emplace(storage.get(), storage);
  usages_.try_emplace(storage.get(), storage->size()).first->second.note(bytes, mode);
}

void Recorder::require_room_in_step(const DeviceState& device, const std::string& line) const {
  if (open_.empty() || step_.device == &device) return;
  refuse_to_capture("the call at " + line, "it falls back to the host while the access at " +
                                               open_.front()->line + " is open");
}

void Recorder::require_no_conflict(const Elements& elements, Mode mode) const {
  if (mode != Mode::kRead) elements.storage.require_writable();
  for (const auto& other : open_) {
    if (other->storage.get() != &elements.storage || (mode == Mode::kRead && !other->writes) ||
        !other->bytes.overlaps(elements.bytes))
      continue;
    throw Error(ErrorCode::kAccessConflict, std::string("cannot ") + call_for(mode) + ' ' +
                                                elements.storage.describe(elements.bytes) +
                                                ": this thread's access at " + other->line +
                                                " is in the way");
  }
}

void Recorder::close(std::span<Lease* const> leases, Ending ending) noexcept {
  Recorder* const recorder = current();
  const auto deferring_failure = [&](auto action) {
    try {
      if (recorder) action();
    } catch (...) {
      if (!recorder->failure_) recorder->failure_ = std::current_exception();
    }
  };
  deferring_failure([&] { recorder->collect_foreign_work(); });
  for (Lease* lease : leases) {
    if (lease->captured) {
      const std::shared_ptr<CapturedLease> captured = std::move(lease->captured->self);
      deferring_failure([&] { recorder->end(*captured, ending); });
    }
    *lease = {};
  }
  deferring_failure([&] {
    recorder->expect_foreign_work();
    recorder->end_step_if_idle();
  });
}

void Recorder::end(const CapturedLease& lease, Ending ending) {
  if (std::erase_if(open_, [&](const auto& open) { return open.get() == &lease; }) == 0) return;
  if (step_.commands.size() != lease.earlier_commands) return;
  if (ending != Ending::kPublish) {
    step_.operands[lease.operand].storage = nullptr;
  } else if (lease.addresses == Addresses::kFixed) {
    require_work(lease);
  }
}

// Refuses a guard under which nothing was captured. It was presumably used in a way that Ferry
// cannot see, and the graph would lack that work.
void Recorder::require_work(const CapturedLease& lease) const {
  if (lease.is_on_calling_thread) {
    lease.refuse(
        "no function was enqueued under it, and the calling thread cannot use the elements while "
        "it captures");
  }
  if (lease.writes && !foreign_) {
    lease.refuse("no function or launch was enqueued under it, and " + lease.device->name() +
                 " cannot capture other calls");
  }
}

void Recorder::collect_foreign_work() {
  if (!foreign_) return;
  try {
    if (std::optional<Command> command = foreign_->end()) {
      step_.commands.push_back(std::move(*command));
      step_.uses_other_memory = true;
    }
  } catch (const Error& error) {
    // The user's calls are lost, so the graph must not be made even if this error is caught.
    failure_ = std::make_exception_ptr(
        Error(ErrorCode::kInvalidArgument,
              "cannot capture the calls under the access at " + step_.line + ": " + error.what()));
    std::rethrow_exception(failure_);
  }
}

void Recorder::expect_foreign_work() {
  const auto is_users = [](const auto& lease) {
    return lease->addresses == Addresses::kFixed && !lease->is_on_calling_thread;
  };
  if (!foreign_ || std::ranges::none_of(open_, is_users)) return;
  try {
    foreign_->begin();
  } catch (const Error& error) {
    throw Error(error.code(), "cannot capture the access at " + step_.line + ": " + error.what());
  }
}

void Recorder::end_step_if_idle() {
  if (!open_.empty()) return;
  if (foreign_) foreign_->limit_memory();
  Step step = std::exchange(step_, {});
  remove_cancelled(step);
  if (step.operands.empty() && step.commands.empty()) return;
  std::map<const Storage*, std::vector<Frame*>> frames;
  for (StepOperand& operand : step.operands) frames[operand.storage].push_back(&operand.frame);
  for (const auto& [storage, of_one] : frames) join_frames(of_one);
  recording_.steps.push_back(std::move(step));
}

void Recorder::add_command(DeviceState& device, const std::string& line, Command command) {
  require_room_in_step(device, line);
  collect_foreign_work();
  step_.device = &device;
  if (open_.empty()) step_.line = line;
  // A command under a user's guard may have been given that guard's address, and so any other
  // pointer too.
  step_.uses_other_memory |= std::ranges::any_of(
      open_, [](const auto& lease) { return lease->addresses == Addresses::kFixed; });
  step_.commands.push_back(std::move(command));
  expect_foreign_work();
  end_step_if_idle();
}

void Recorder::add(const Place& place, std::span<Lease* const> leases, HostWork work) {
  add_command(place.device, line_of(place.site),
              {.on_host = std::make_shared<const HostWork>(std::move(work)),
               .operands = operands_of(leases),
               .suits_backend = false});
}

void Recorder::add(const Place& place, std::span<Lease* const> leases, StreamWork work,
                   bool may_fail_midway) {
  add_command(place.device, line_of(place.site),
              {.on_stream = std::move(work),
               .operands = operands_of(leases),
               .may_fail_midway = may_fail_midway});
}

void Recorder::add_kernel(const Place& place, IKernel& kernel, const LaunchConfig& config,
                          std::span<const KernelArgument> arguments) {
  if (const auto* const checker = find_extension<ILaunchCheck>(kernel))
    checker->check_launch(config, arguments);
  add_command(place.device, line_of(place.site), kernel_command(kernel, config, arguments, open_));
}

void Recorder::note_other_memory() noexcept {
  (open_.empty() ? recording_.steps.back() : step_).uses_other_memory = true;
}

void Recorder::add_function(StreamState& stream, std::function<void()> function) {
  stream.timeline->check();
  add_command(*stream.device, line_,
              {.on_host = std::make_shared<const HostWork>(
                   [function = std::move(function)](std::span<void* const>) { function(); }),
               .suits_backend = false});
}

void Recorder::append(const Recording& other, const Place& place) {
  if (!open_.empty()) {
    refuse_to_capture("Graph::launch at " + line_of(place.site),
                      "the access at " + open_.front()->line + " is open");
  }
  const std::size_t earlier = recording_.steps.size();
  for (const Step& step : other.steps) {
    for (const StepOperand& operand : step.operands)
      note(other.storages.at(operand.storage), operand.bytes, operand.mode);
  }
  std::vector<Step> steps = other.steps;
  recording_.steps.reserve(std::bit_ceil(earlier + steps.size()));
  recording_.events.insert(recording_.events.end(), other.events.begin(), other.events.end());
  recording_.preparations.insert(other.preparations.begin(), other.preparations.end());
  recording_.scratch.insert(other.scratch.begin(), other.scratch.end());
  for (const auto& [storage, bytes, first, last] : other.vacancies)
    recording_.vacancies.push_back({storage, bytes, earlier + first, earlier + last});
  std::ranges::move(steps, std::back_inserter(recording_.steps));
}

bool Recorder::writes(const HandleBase& handle) const {
  if (handle.size_bytes() == 0) return false;
  const Elements elements(handle);
  const auto usage = usages_.find(&elements.storage);
  return usage != usages_.end() && usage->second.writes_any(elements.bytes);
}

void Recorder::require_unwritten(const std::string& call, const HandleBase& handle,
                                 const CallSite* site) const {
  if (writes(handle)) refuse_order(call, handle, site, "captured work writes");
}

void Recorder::require_unused(const std::string& call, const HandleBase& handle,
                              const CallSite* site) const {
  if (handle.size_bytes() == 0) return;
  const Elements elements(handle);
  const auto usage = usages_.find(&elements.storage);
  if (usage != usages_.end() && usage->second.uses_any(elements.bytes))
    refuse_order(call, handle, site, "captured work uses");
}

void Recorder::refuse_order(const std::string& call, const HandleBase& handle, const CallSite* site,
                            const char* why) const {
  const Elements elements(handle);
  refuse_to_capture(call + (site ? " at " + line_of(*site) : whereabouts()),
                    std::string("it would run now, and ") + why + ' ' +
                        elements.storage.describe(elements.bytes) +
                        " only when the graph is launched");
}

std::string Recorder::whereabouts() const {
  const std::string& last =
      !open_.empty() || recording_.steps.empty() ? step_.line : recording_.steps.back().line;
  return (last.empty() || last == line_ ? "" : " after the call at " + last + ',') +
         " in the capture at " + line_;
}

Recording Recorder::finish() {
  if (failure_) std::rethrow_exception(failure_);
  if (!open_.empty()) open_.front()->refuse("it must end on this thread, before the capture does");
  // A storage whose accesses were all cancelled is not the graph's to keep.
  std::map<const Storage*, std::shared_ptr<Storage>> used;
  for (const Step& step : recording_.steps) {
    for (const StepOperand& operand : step.operands)
      used.insert(recording_.storages.extract(operand.storage));
  }
  recording_.storages = std::move(used);
  if (foreign_) {
    recording_.builder = Builder::of(stream_.device());
    for (const auto prepare : recording_.preparations) prepare(recording_.builder->stream);
  }
  return std::move(recording_);
}

}  // namespace ferry::detail
