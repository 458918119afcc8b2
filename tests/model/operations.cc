#include "tests/model/operations.h"

#include <algorithm>

namespace ferry::model {
namespace {

using Use = Part::Use;

/// Folds what a joint acquire reads into one number, in which order matters.
Value digest(Value so_far, Value value) { return so_far * 31 + value; }

AnyRequest request_for(const Part& part) {
  std::optional<AnyRequest> request;
  part.view.with_handle([&](const auto& handle) {
    if (part.use == Use::kRead) request = read(handle);
    if (part.use == Use::kUpdate) request = read_write(handle);
    if (part.use == Use::kOverwrite) request = write_only(handle);
  });
  return *request;
}

/// Enqueues the use of each part in turn. The result is the digest of what was read.
std::future<Value> enqueue_uses(const Stream& stream, const std::vector<Part>& parts,
                                const std::vector<Access<std::byte>>& accesses, Value add) {
  struct Memory {
    Value* data;
    Layout layout;
    Use use;
  };
  std::vector<Memory> memories(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    memories[i] = {reinterpret_cast<Value*>(accesses[i].data()),
                   layout_in(accesses[i], parts[i].view), parts[i].use};
  }
  const auto result = std::make_shared<std::promise<Value>>();
  std::future<Value> future = result->get_future();
  stream.enqueue([memories = std::move(memories), result, add] {
    Value seen = 0;
    Value added = add;
    for (const Memory& memory : memories) {
      for_each(memory.layout, [&](std::int64_t at) {
        Value& value = memory.data[at];
        if (memory.use == Use::kRead) {
          seen = digest(seen, value);
        } else {
          value = (memory.use == Use::kUpdate ? value : 0) + added++;
        }
      });
    }
    result->set_value(seen);
  });
  return future;
}

void compare(const View& view, const Value* data, const Layout& layout, bool only_sure) {
  for_each_pair(view.layout, layout, [&](std::int64_t position, std::int64_t at) {
    const Element& element = view.model[position];
    if (only_sure && !element.is_sure()) return;
    require(element.written, "a read of unwritten bytes succeeded");
    require(data[at] == element.value, "the element at ", position, " is ", data[at], ", not ",
            element.value, ", in ", view);
  });
}

}  // namespace

void Operations::write(const Place& place, const View* in, const View& out,
                       const Formula& formula) {
  Call call;
  if (in) call.reads.push_back(in);
  (formula.keep == 0 ? call.overwrites : call.reads).push_back(&out);
  if (!referee_.judge(place, call, [&] { compute(place, in, out, formula); })) return;
  const View& source = formula.take != 0 ? *in : out;
  Value added = formula.add;
  for_each_pair(source.layout, out.layout, [&](std::int64_t from, std::int64_t to) {
    const Value value =
        formula.take * source.model[from].value + formula.keep * out.model[to].value + added;
    out.model[to] = Element::written_on(place.device, value);
    added += formula.slope;
  });
}

void Operations::copy(const Place& place, const View& from, const View& to) {
  const auto action = [&] {
    from.with_handle([&](const auto& source) {
      to.with_handle([&](const auto& target) { target.copy_from(place.stream, source); });
    });
  };
  if (!referee_.judge(place, {{&from}, {&to}, Call::Kind::kCopy}, action)) return;
  std::vector<Value> values;
  values.reserve(from.layout.size());
  from.for_each_element([&](const Element& element) { values.push_back(element.value); });
  auto value = values.begin();
  to.for_each_element(
      [&](Element& element) { element = Element::written_on(place.device, *value++); });
}

void Operations::use_jointly(const Place& place, std::vector<Part> parts, Value add) {
  Call call;
  std::vector<AnyRequest> requests;
  for (Part& part : parts) {
    // A kernel cannot be launched under a guard that is already open. On such a device the parts
    // are only acquired, and so none may be overwritten.
    if (!place.runs_host_code() && part.use == Use::kOverwrite) part.use = Use::kUpdate;
    (part.use == Use::kOverwrite ? call.overwrites : call.reads).push_back(&part.view);
    requests.push_back(request_for(part));
  }
  std::future<Value> seen;
  const auto action = [&] {
    const auto accesses = acquire_all(place.stream, requests);
    if (place.runs_host_code()) seen = enqueue_uses(place.stream, parts, accesses, add);
  };
  if (!referee_.judge(place, call, action)) return;

  Value expected = 0;
  for (const Part& part : parts) {
    part.view.for_each_element([&](Element& element) {
      if (part.use == Use::kRead) {
        expected = digest(expected, element.value);
        return;
      }
      const Value kept = part.use == Use::kUpdate ? element.value : 0;
      element = Element::written_on(place.device, place.runs_host_code() ? kept + add++ : kept);
    });
  }
  if (seen.valid()) joint_reads_.push_back({std::move(seen), expected});
}

void Operations::abandon(const Place& place, const View& view) {
  const auto action = [&] {
    try {
      const auto out = view.handle.write_only(place.stream);
      if (place.runs_host_code()) {
        place.stream.enqueue([data = out.data(), layout = layout_in(out, view)] {
          for_each(layout, [&](std::int64_t at) { data[at] = 0xBAD; });
        });
      }
      throw std::domain_error("planted");
    } catch (const std::domain_error&) {  // Ignored: it has ended the guard.
    }
  };
  if (!referee_.judge(place, {{}, {&view}}, action)) return;
  // The old value stands only where another copy has it. Other threads' evictions are unseen.
  view.for_each_element([&](Element& element) {
    element.surely_on &= ~(1U << place.device);
    element.maybe_lost |= !alone_ || element.surely_on == 0;
    if (element.maybe_lost) element.surely_on = 0;
  });
}

void Operations::touch(const Place& place, const View& view) {
  referee_.judge(place, {{&view}}, [&] {
    view.with_handle([&](const auto& handle) { handle.read(place.stream).release(); });
  });
}

void Operations::prefetch(const Place& place, const View& view) {
  referee_.judge(place, {{&view}, {}, Call::Kind::kFetch}, [&] {
    view.with_handle([&](const auto& handle) { handle.prefetch(place.stream); });
  });
}

void Operations::check(const View& view) {
  referee_.judge(host_, {{&view}}, [&] {
    view.with_handle([&](const auto& handle) {
      const auto in = handle.read(host());
      compare(view, in.data(), layout_in(in, view), false);
    });
  });
}

void Operations::check_written(const View& view) {
  std::int64_t sure = 0;
  view.for_each_element([&](const Element& element) { sure += element.is_sure() ? 1 : 0; });
  if (sure == 0) return;
  if (sure == view.layout.size()) return check(view);
  int axis = 0;
  while (view.layout.extents[axis] == 1) ++axis;
  const std::int64_t extent = view.layout.extents[axis];
  check_written(view.narrowed(axis, 0, extent / 2));
  check_written(view.narrowed(axis, extent / 2, extent - extent / 2));
}

void Operations::write_back(const Subject& subject, const View& view) {
  if (!subject.memory) return view.handle.write_back();
  referee_.judge(host_, {{&view}, {}, Call::Kind::kFetch}, [&] { view.handle.write_back(); });
  compare(view, subject.memory->data(), view.layout, true);
  subject.check_gaps();
}

void Operations::check_joint_reads() {
  for (std::size_t i = 0; i < joint_reads_.size(); ++i) {
    require(joint_reads_[i].seen.get() == joint_reads_[i].expected,
            "wrong values were read under joint acquire ", i + 1, " of those that succeeded");
  }
  joint_reads_.clear();
}

}  // namespace ferry::model
