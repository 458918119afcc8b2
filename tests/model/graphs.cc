#include "tests/model/graphs.h"

#include <algorithm>
#include <set>

namespace ferry::model {
namespace {

constexpr std::size_t kMostKept = 6;

void make_call(const Place& place, const CapturedCall& call) {
  std::optional<View> in = call.in;
  if (call.detours) {
    const Layout layout = Layout::dense(in->layout.extents);
    const View temporary{Tensor(Shape(layout.extents.span())), layout};
    temporary.handle.copy_from(place.stream, in->handle);
    in = temporary;
  }
  call.formula ? compute(place, in ? &*in : nullptr, call.out, *call.formula)
               : call.out.handle.copy_from(place.stream, in->handle);
}

}  // namespace

void Graphs::capture(const Place& place, std::vector<CapturedCall> calls) {
  for (const CapturedCall& call : calls) {
    if (call.in) trace_("  reads ", *call.in, call.detours ? " by way of a temporary" : "");
    trace_(call.formula ? "  computes " : "  copies to ", call.out);
  }
  const Device device = place.stream.device();
  const Stats before = device.stats();
  try {
    const Graph graph = Graph::capture(place.stream, [&] {
      for (const CapturedCall& call : calls) make_call(place, call);
    });
    if (kept_.size() == kMostKept) kept_.erase(kept_.begin());
    kept_.push_back({graph, place.device, std::move(calls)});
  } catch (const Error& error) {
    trace_("  ", error.what());
    if (error.code() != ErrorCode::kOutOfMemory || (alone_ && device.memory_budget() == UINT64_MAX))
      throw;
  }
  const Stats after = device.stats();
  require(!alone_ || (after.bytes_in == before.bytes_in && after.bytes_out == before.bytes_out),
          "a capture moved bytes");
}

void Graphs::launch(const Place& place, Dice& dice) {
  std::vector<const Kept*> suitable;
  for (const Kept& kept : kept_) {
    if (kept.device == place.device) suitable.push_back(&kept);
  }
  if (suitable.empty()) return;
  const Kept& kept = *suitable[dice.below(std::ssize(suitable))];
  for (const CapturedCall& call : kept.calls) trace_("  writes ", call.out);
  if (may_read_a_gap(kept.calls)) return;

  const Device device = place.stream.device();
  bool has_room = true;
  try {
    kept.graph.launch(place.stream);
  } catch (const Error& error) {
    trace_("  ", error.what());
    if (error.code() != ErrorCode::kOutOfMemory || (alone_ && device.memory_budget() == UINT64_MAX))
      throw;
    has_room = false;
  }
  referee_.catch_up();
  require(!alone_ || device.stats().allocated_bytes <= device.memory_budget(),
          "a launch exceeded the budget");
  for (const CapturedCall& call : kept.calls) apply(call, place.device);
  // Some of its parts may have run.
  for (std::size_t i = 0; !has_room && i < kept.calls.size(); ++i) {
    kept.calls[i].out.handle.discard();
    kept.calls[i].out.for_each_element([](Element& element) { element = {}; });
  }
  if (dice.one_in(2)) operations_.check_written(kept.calls.back().out);
}

bool Graphs::may_read_a_gap(const std::vector<CapturedCall>& calls) {
  std::set<const Element*> written;
  bool has_gap = false;
  const auto read = [&](const Element& element) {
    has_gap |= !element.is_sure() && !written.contains(&element);
  };
  for (const CapturedCall& call : calls) {
    if (call.in) call.in->for_each_element(read);
    if (call.formula && call.formula->keep != 0) call.out.for_each_element(read);
    call.out.for_each_element([&](const Element& element) { written.insert(&element); });
  }
  return has_gap;
}

// The graph decides what stays where, so the model is sure of no device afterwards.
void Graphs::apply(const CapturedCall& call, std::size_t device) {
  const Formula formula = call.formula.value_or(Formula{.take = 1, .slope = 0});
  std::vector<Value> taken;
  if (call.in) {
    call.in->for_each_element([&](Element& element) {
      taken.push_back(element.value);
      element.maybe_on |= 1U << device;
    });
  }
  Value i = 0;
  call.out.for_each_element([&](Element& element) {
    const Value value = (formula.take != 0 ? formula.take * taken[i] : 0) +
                        formula.keep * element.value + formula.add + formula.slope * i;
    element = Element::written_on(device, value);
    element.surely_on = 0;
    ++i;
  });
}

void Graphs::forget_those_of(int tensor) {
  std::erase_if(kept_, [&](const Kept& kept) {
    return std::ranges::any_of(kept.calls, [&](const CapturedCall& call) {
      return call.out.tensor == tensor || (call.in && call.in->tensor == tensor);
    });
  });
}

}  // namespace ferry::model
