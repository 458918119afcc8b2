#include "tests/model/referee.h"

#include <algorithm>

#include "tests/model/room.h"

namespace ferry::model {

Referee::Referee(const World& world, std::span<Subject> subjects, bool alone, Trace trace)
    : world_(world),
      subjects_(subjects),
      alone_(alone),
      trace_(trace),
      stats_(world.devices.size()) {
  catch_up();
}

bool Referee::judge(const Place& place, const Call& call, const std::function<void()>& action) {
  for (const View* view : call.reads) trace_("  reads ", *view);
  for (const View* view : call.overwrites) trace_("  overwrites ", *view);
  const Device& device = world_.devices[place.device];
  const unsigned here = 1U << place.device;
  const Stats before = stats_[place.device];
  try {
    action();
  } catch (const Error& error) {
    trace_("  ", to_string(error.code()));
    if (!is_excused(error, device, call)) throw;
    catch_up();
    for (const View* view : call.reads)
      view->for_each_element([&](Element& element) { element.maybe_on |= here; });
    return false;
  }
  catch_up();

  // An element that two operands share is stale only once.
  bool has_gap = false;
  std::uint64_t stale = 0;
  for (const View* view : call.reads) {
    view->for_each_element([&](Element& element) {
      has_gap |= !element.written;
      if (element.written && (element.surely_on & here) == 0) stale += sizeof(Value);
      element.maybe_on |= here;
      if (call.kind != Call::Kind::kCopy) element.surely_on |= here;
    });
  }
  require(call.kind == Call::Kind::kFetch || !has_gap, "a read of unwritten bytes succeeded");
  if (!alone_) return true;
  const Stats& after = stats_[place.device];
  const std::uint64_t moved = after.bytes_in - before.bytes_in;
  require(moved <= stale || after.evicted_bytes != before.evicted_bytes, moved,
          " bytes were moved where ", stale, " were stale");
  require(after.allocated_bytes <= device.memory_budget(), after.allocated_bytes,
          " bytes exceed the budget of ", device.memory_budget());
  return true;
}

bool Referee::is_excused(const Error& error, const Device& device, const Call& call) const {
  if (error.code() == ErrorCode::kOutOfMemory && !device.is_host()) {
    if (!alone_) return true;
    std::vector<const View*> operands = call.reads;
    operands.insert(operands.end(), call.overwrites.begin(), call.overwrites.end());
    const std::uint64_t needed = call.kind == Call::Kind::kCopy
                                     ? room_to_copy(*call.reads[0], *call.overwrites[0])
                                     : room_for(operands);
    require(needed > device.memory_budget(), "operands of ", needed, " bytes fit a budget of ",
            device.memory_budget(), ", but: ", error.what());
    return true;
  }
  if (error.code() != ErrorCode::kUninitialized || call.kind == Call::Kind::kFetch) return false;
  bool may_have_gap = false;
  for (const View* view : call.reads)
    view->for_each_element([&](const Element& element) { may_have_gap |= !element.is_sure(); });
  return may_have_gap;
}

void Referee::catch_up() {
  if (!alone_) return;
  for (std::size_t device = 0; device < stats_.size(); ++device) {
    const Stats before = std::exchange(stats_[device], world_.devices[device].stats());
    if (stats_[device].evicted_bytes == before.evicted_bytes) continue;
    for (Subject& subject : subjects_) subject.forget(device);
  }
}

void Referee::check_current(const View& view, std::size_t device) const {
  trace_("  of ", view);
  const unsigned here = 1U << device;
  bool must = alone_;
  bool may = true;
  view.for_each_element([&](const Element& element) {
    must &= element.is_sure() && (element.surely_on & here) != 0;
    may &= element.written && (device == 0 || (element.maybe_on & here) != 0);
  });
  const bool is_current = view.handle.is_current(world_.devices[device]);
  require(is_current ? may : !must, "is_current wrongly says ", is_current ? "yes" : "no");
}

}  // namespace ferry::model
