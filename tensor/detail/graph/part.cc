#include "ferry/tensor/detail/graph/part.h"

#include "ferry/tensor/detail/graph/step_order.h"
#include "ferry/tensor/detail/graph/usage.h"

namespace ferry::detail {
namespace {

bool lie_at(std::span<Lease* const> leases, std::span<void* const> addresses) {
  return std::ranges::equal(leases, addresses, {}, &Lease::data);
}

std::vector<void*> addresses_of(std::span<Lease* const> leases) {
  std::vector<void*> addresses(leases.size());
  std::ranges::transform(leases, addresses.begin(), &Lease::data);
  return addresses;
}

}  // namespace

/// Gives a stream the commands of some steps, with the places that their operands now have.
class Part::Enqueuer {
 public:
  Enqueuer(const Part& part, const Copies& copies, const Stream& stream, bool& has_work)
      : part_(part), copies_(copies), stream_(stream), has_work_(has_work) {}

  void add_step(std::size_t index) {
    const Step& step = part_.recording_.steps[index];
    for (const Command& command : step.commands) {
      boost::container::small_vector<Location, 16> at;
      for (const std::size_t operand : command.operands) at.push_back(location_of(index, operand));
      if (command.on_host) {
        Function& function = functions_.emplace_back(Function{command.on_host});
        for (const Location& location : at) function.data.push_back(location.data);
        continue;
      }
      flush();
      has_work_ |= command.may_fail_midway;
      try {
        command.on_stream(stream_, {at.data(), at.size()});
      } catch (const Error& error) {
        throw Error(error.code(), "in the call captured at " + step.line + ": " + error.what());
      }
      has_work_ = true;
    }
  }

  /// Enqueues consecutive host functions as one, because each may make the device's stream stop and
  /// wait for the host.
  void flush() {
    if (functions_.empty()) return;
    Timeline& timeline = *Handles::state(stream_)->timeline;
    has_work_ |= timeline.is_inline();
    timeline.enqueue([functions = std::exchange(functions_, {})] {
      for (const auto& [work, data] : functions) (*work)(data);
    });
    has_work_ = true;
  }

 private:
  struct Function {
    std::shared_ptr<const HostWork> work;
    std::vector<void*> data = {};
  };

  Location location_of(std::size_t step, std::size_t operand) const {
    if (operand == Command::kNoOperand) return {};
    const std::size_t item = part_.layout_.item_of[step][operand];
    const Copy& copy = *copies_.at(item);
    const std::size_t offset =
        copy.position(part_.recording_.steps[step].operands[operand].bytes.offset());
    auto* const start = static_cast<std::byte*>(copy.block->address);
    return {start ? start + offset : nullptr, &copy.block->memory, offset,
            !part_.written_.contains(item)};
  }

  const Part& part_;
  const Copies& copies_;
  const Stream& stream_;
  bool& has_work_;
  std::vector<Function> functions_;
};

Part::Part(const Recording& recording, const Layout& layout, std::size_t begin, std::size_t end,
           std::string name)
    : recording_(recording), layout_(layout), begin_(begin), end_(end), name_(std::move(name)) {
  std::map<std::size_t, Usage> usages;
  for (std::size_t i = begin; i < end; ++i) {
    const Step& step = recording.steps[i];
    for (std::size_t k = 0; k < step.operands.size(); ++k) {
      const StepOperand& operand = step.operands[k];
      usages.try_emplace(layout.item_of[i][k], operand.storage->size())
          .first->second.note(operand.bytes, operand.mode);
      if (operand.writes()) written_.insert(layout.item_of[i][k]);
    }
    const bool suits_backend = std::ranges::all_of(step.commands, &Command::suits_backend);
    if (runs_.empty() || runs_.back().suits_backend != suits_backend)
      runs_.push_back({i, i, suits_backend});
    ++runs_.back().end;
  }
  // If this part is the whole graph, a temporary's contents matter neither before it nor after it.
  std::vector<std::size_t> scratch;
  for (const auto& [item, usage] : usages) {
    if (end - begin == recording.steps.size() &&
        recording.scratch.contains(layout.items[item].storage)) {
      scratch.push_back(item);
      continue;
    }
    for (const Mode mode : {Mode::kRead, Mode::kReadWrite, Mode::kWriteOnly})
      add_operands(item, usage.pieces(mode), mode);
  }
  first_scratch_ = operands_.size();
  for (const std::size_t item : scratch)
    add_operands(item, {layout.items[item].frame.extent}, Mode::kWriteOnly);
}

void Part::add_operands(std::size_t item, const Pieces& pieces, Mode mode) {
  const Item& home = layout_.items[item];
  for (const Footprint& piece : pieces) {
    views_.push_back(Elements::view_of(recording_.storages.at(home.storage), piece));
    operands_.push_back({&views_.back(), mode});
    frames_.push_back(&home.frame);
    items_.push_back(item);
    if (mode != Mode::kWriteOnly) inputs_[item].push_back(piece);
  }
}

bool Part::try_run(const Where& where, const Place& place, const Claimant* launch,
                   const std::function<void(std::size_t, Copy&)>& keep,
                   std::optional<Error>& refusal) {
  boost::container::small_vector<Lease, 8> owned(operands_.size());
  boost::container::small_vector<Lease*, 8> pointers(operands_.size(),
                                                     boost::container::default_init);
  for (std::size_t i = 0; i < owned.size(); ++i) pointers[i] = &owned[i];
  const std::span<Lease* const> leases(pointers.data(), pointers.size());
  try {
    open_in_frames(place, operands_, leases, {frames_, launch});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
    refusal = error;
    return false;
  }
  bool has_work = false;
  try {
    for (std::size_t i = 0; keep && i < leases.size(); ++i) keep(items_[i], *leases[i]->copy);
    enqueue(where, place, leases, has_work);
  } catch (...) {
    // If some work has been enqueued, end the leases as an exception would end guards.
    for (std::size_t i = 0; has_work && i < leases.size(); ++i) {
      if (operands_[i].mode == Mode::kWriteOnly) close_leases({&leases[i], 1}, Ending::kAbandon);
    }
    close_leases(leases, has_work ? Ending::kPublish : Ending::kCancel);
    throw;
  }
  close_leases(leases.subspan(first_scratch_), Ending::kAbandon);
  close_leases(leases.first(first_scratch_), Ending::kPublish);
  return true;
}

void Part::enqueue(const Where& where, const Place& place, std::span<Lease* const> leases,
                   bool& has_work) {
  const std::shared_ptr<const Built> built = graphs_for(place, leases);
  std::optional<Span> span;
  if (place.device.observed()) [[unlikely]] {
    const std::string no_tensor;
    const Cause cause(no_tensor, 0, 0, &place.site);
    span.emplace(Activity{Activity::Kind::kGraph, name_, 0, built ? "backend's graph" : "commands"},
                 &place.device, &place.timeline);
  }
  Copies copies;
  for (std::size_t r = 0; r < runs_.size(); ++r) {
    if (built && built->graphs[r]) {
      built->graphs[r]->launch(place.timeline.backend());
      has_work = true;
      continue;
    }
    if (copies.empty()) copies = copies_of(leases);
    const Stream stream = place.default_stream ? Stream(place.default_stream) : where.stream();
    Enqueuer enqueuer(*this, copies, stream, has_work);
    for (std::size_t i = runs_[r].begin; i < runs_[r].end; ++i) enqueuer.add_step(i);
    enqueuer.flush();
  }
}

// The backend's graphs for the leases' addresses, or null if the commands should be enqueued one by
// one. Building takes longer than enqueuing, so after the tensors have moved, it waits until they
// have been at the same new addresses twice.
std::shared_ptr<const Part::Built> Part::graphs_for(const Place& place,
                                                    std::span<Lease* const> leases) {
  std::unique_lock lock(lock_);
  if (built_ && lie_at(leases, built_->addresses)) [[likely]]
    return built_;
  const bool is_due = builds_left_ > 0 && (!built_ || lie_at(leases, moved_to_));
  lock.unlock();
  if (!recording_.builder || !find_extension<ICapturing>(place.timeline.backend())) return nullptr;
  std::vector<void*> addresses = addresses_of(leases);
  std::shared_ptr<const Built> made;
  try {
    if (is_due) made = build(leases);
  } catch (const Error& error) {
    trace_note("the graph " + name_ + " runs as commands: " + error.what());
  }
  // Declared before the lock, so that it is destroyed after the unlock.
  std::shared_ptr<const Built> old;
  const std::lock_guard again(lock_);
  moved_to_.swap(addresses);
  builds_left_ = made ? kMostFailedBuilds : builds_left_ - is_due;
  if (made) old = std::exchange(built_, made);
  return made;
}

std::shared_ptr<const Part::Built> Part::build(std::span<Lease* const> leases) const {
  auto built = std::make_shared<Built>(Built{addresses_of(leases)});
  built->graphs.resize(runs_.size());
  if (std::ranges::none_of(runs_, &Run::suits_backend)) return built;
  const Copies copies = copies_of(leases);
  const std::lock_guard lock(recording_.builder->mutex);
  const Stream& stream = recording_.builder->stream;
  auto* const backend = find_extension<ICapturing>(backend_of(stream));
  for (std::size_t r = 0; backend && r < runs_.size(); ++r) {
    const auto [begin, end, suits_backend] = runs_[r];
    if (!suits_backend) continue;
    const auto after = order_steps(std::span(recording_.steps).subspan(begin, end - begin));
    bool has_work = false;
    Enqueuer enqueuer(*this, copies, stream, has_work);
    backend->begin_capture();
    try {
      for (std::size_t i = begin; i < end; ++i) {
        backend->begin_step(after[i - begin]);
        enqueuer.add_step(i);
      }
    } catch (...) {
      try {
        backend->end_capture();
      } catch (...) {  // Ignored: the first error says more.
      }
      throw;
    }
    built->graphs[r] = backend->end_capture();
  }
  return built;
}

Part::Copies Part::copies_of(std::span<Lease* const> leases) const {
  Copies copies;
  for (std::size_t i = 0; i < leases.size(); ++i) copies[items_[i]] = leases[i]->copy;
  return copies;
}

}  // namespace ferry::detail
