#include "tests/model/actor.h"

#include "tests/model/choices.h"

namespace ferry::model {
namespace {

using Kind = Step::Kind;

Value random_value(Dice& dice) { return static_cast<Value>(dice.below(1 << 24)); }

const View& any_handle(const Subject& subject, Dice& dice) {
  return subject.handles[dice.below(std::ssize(subject.handles))];
}

View any_box(const Subject& subject, Dice& dice) {
  return random_box(dice, any_handle(subject, dice));
}

/// The matrix's columns are dealt out `width` at a time, so the threads' elements interleave.
View columns_of(const Tensor& matrix, int thread, std::int64_t width) {
  const Axes shape{4, {World::kRows, World::kColumnsForAThread / width, kMostThreads, width}};
  return View{matrix.reshaped(Shape(shape.span())), Layout::dense(shape)}.narrowed(2, thread, 1);
}

}  // namespace

Actor::Actor(const World& world, Commons& commons, const Program& program, Trace trace)
    : world_(world),
      commons_(commons),
      views_(program.views),
      trace_(trace),
      places_(world.places),
      referee_(world, subjects_, program.threads == 1, trace),
      operations_(world, referee_, program.threads == 1),
      graphs_(operations_, referee_, program.threads == 1, trace) {
  constexpr std::array kWidths{1, 2, 3, 6};
  Dice dice(program.seed);
  const View bands{world.bands, Layout::dense({1, {world.bands.shape()[0]}})};
  const View band = bands.narrowed(0, trace.thread * World::kBand, World::kBand);
  // The first choice is the same for every thread of the program.
  const View columns = columns_of(world.matrix, trace.thread, kWidths[dice.below(kWidths.size())]);
  install({0, band.handle, band.layout}, dice);
  install({1, columns.handle, columns.layout}, dice);
  for (int i = kFirstOwn; i < kTensorsForAThread; ++i) {
    const Axes shape = random_shape(dice, 70 * (i - 1));
    install({i, Tensor(Shape(shape.span())), Layout::dense(shape)}, dice);
  }
  for (const Subject& subject : subjects_) {
    subject.root().handle.discard();
    operations_.write(places_[0], nullptr, subject.root(), {.add = random_value(dice)});
  }
}

void Actor::run(const Step& step) {
  Dice dice(step.seed);
  const std::int64_t stream = dice.below(std::ssize(places_));
  Place& place = places_[stream];
  trace_(name_of(step.kind), " on stream ", stream, ", of ", world_.devices[place.device].name());
  perform(step.kind, place, dice);
}

void Actor::finish() {
  trace_("check everything");
  for (const Subject& subject : subjects_) {
    operations_.check_written(subject.root());
    subject.check_gaps();
  }
  operations_.check_joint_reads();
}

void Actor::perform(Kind kind, Place& place, Dice& dice) {
  const Device& device = world_.devices[place.device];
  Subject& subject = subjects_[dice.below(kTensorsForAThread)];
  const Value value = random_value(dice);
  switch (kind) {
    case Kind::kFill:
      return operations_.write(place, nullptr, any_box(subject, dice), {.add = value});
    case Kind::kUpdate:
      return operations_.write(place, nullptr, any_box(subject, dice), {.keep = 3, .add = value});
    case Kind::kCombine: {
      const CapturedCall call = random_combination(subject, dice);
      return operations_.write(place, &*call.in, call.out, *call.formula);
    }
    case Kind::kCopy: {
      const auto [from, to] = random_pair(subject, dice);
      return operations_.copy(place, from, to);
    }
    case Kind::kJoint:
      return use_jointly(place, subject, dice);
    case Kind::kCheck:
      return operations_.check(any_box(subject, dice));
    case Kind::kTouch:
      return operations_.touch(place, any_box(subject, dice));
    case Kind::kAbandon:
      return operations_.abandon(place, any_box(subject, dice));
    case Kind::kPrefetch:
      return operations_.prefetch(place, any_box(subject, dice));
    case Kind::kDrop:
      if (device.is_host()) return;
      trace_("  ", subject.root());
      any_box(subject, dice).handle.drop(device);
      subject.forget(place.device);
      return referee_.catch_up();
    case Kind::kDiscard: {
      const View view = any_box(subject, dice);
      trace_("  ", view);
      view.handle.discard();
      view.for_each_element([](Element& element) { element = {}; });
      return referee_.catch_up();
    }
    case Kind::kIsCurrent:
      return referee_.check_current(any_box(subject, dice), place.device);
    case Kind::kWriteBack:
      return operations_.write_back(subject, any_box(subject, dice));
    case Kind::kNewHandle:
      return renew_handle(subject, dice);
    case Kind::kClone:
      return clone(subject, dice);
    case Kind::kReplace:
      return replace(place, dice);
    case Kind::kBudget: {
      if (device.is_host()) return;
      const std::uint64_t budget = dice.one_in(8) ? UINT64_MAX : 512 << dice.below(5);
      trace_("  ", budget, " bytes");
      device.set_memory_budget(budget);
      return referee_.catch_up();
    }
    case Kind::kNewStream:
      place.stream = device.new_stream();
      return;
    case Kind::kScatter:
      return scatter(place, any_handle(subject, dice), dice);
    case Kind::kCapture:
      return capture(place, subject, dice);
    case Kind::kLaunch:
      return graphs_.launch(place, dice);
    case Kind::kAddToCommons:
      return commons_.add(place, dice, trace_);
    case Kind::kCheckCommons:
      return commons_.check(place, dice, trace_);
    case Kind::kMoveCommons:
      return commons_.move(place, dice, trace_);
  }
}

CapturedCall Actor::random_combination(Subject& subject, Dice& dice) {
  auto [in, out] = random_pair(subject, dice);
  Formula formula{.take = 1, .keep = static_cast<Value>(dice.below(2)), .add = random_value(dice)};
  // With a shift, the result would depend on the order of a kernel's threads. So either work in
  // place, or acquire the input and take nothing from it.
  if (overlap(in, out)) {
    if (dice.one_in(2)) {
      in = out;
    } else {
      formula.take = 0;
    }
  }
  return {in, out, formula};
}

void Actor::capture(const Place& place, Subject& subject, Dice& dice) {
  std::vector<CapturedCall> calls;
  for (std::int64_t left = dice.between(1, 6); left > 0; --left) {
    Subject& target = dice.one_in(2) ? subject : partner_for(subject, dice);
    if (dice.one_in(4)) {
      const auto keep = static_cast<Value>(dice.below(2));
      calls.push_back({std::nullopt, any_box(target, dice), Formula{0, keep, random_value(dice)}});
      continue;
    }
    CapturedCall& call = calls.emplace_back(random_combination(target, dice));
    call.detours = dice.one_in(3);
    if (!dice.one_in(3)) continue;
    std::tie(call.in, call.out) = random_pair(target, dice);
    call.formula.reset();
  }
  graphs_.capture(place, std::move(calls));
}

void Actor::use_jointly(const Place& place, Subject& subject, Dice& dice) {
  constexpr std::array kUses{Part::Use::kRead, Part::Use::kRead, Part::Use::kUpdate,
                             Part::Use::kOverwrite};
  std::vector<Part> parts(dice.between(2, 4));
  for (Part& part : parts) {
    const Subject& chosen = dice.one_in(2) ? subject : partner_for(subject, dice);
    part = {any_box(chosen, dice), kUses[dice.below(kUses.size())]};
  }
  operations_.use_jointly(place, std::move(parts), random_value(dice));
}

/// Writes every third element by itself, which leaves the tensor in many fragments.
void Actor::scatter(const Place& place, const View& view, Dice& dice) {
  const Layout in_order = Layout::dense(view.layout.extents);
  Axes one{in_order.rank()};
  for (int axis = 0; axis < one.rank; ++axis) one[axis] = 1;
  for (std::int64_t i = 1; i < std::min<std::int64_t>(in_order.size(), 180); i += 3) {
    operations_.write(place, nullptr, view.block(in_order.indices_of(i), one),
                      {.add = random_value(dice)});
  }
}

void Actor::renew_handle(Subject& subject, Dice& dice) {
  View view = dice.one_in(3) ? any_box(subject, dice) : subject.root();
  if (view.layout.size() == 0) view = subject.root();
  if (views_ == Views::kManyShapes) view = random_reshape(dice, view);
  subject.handles[dice.between(1, std::ssize(subject.handles) - 1)] = view;
}

void Actor::clone(const Subject& subject, Dice& dice) {
  View view = any_box(subject, dice);
  if (!view.handle.is_dense()) view = subject.root();
  if (!view.handle.is_dense()) return;
  trace_("  of ", view);
  Subject clone(static_cast<int>(dice.between(kFirstOwn, kTensorsForAThread - 1)),
                Tensor::from_dense(view.handle).clone(), Layout::dense(view.layout.extents));
  auto element = clone.model.begin();
  view.for_each_element([&](const Element& original) {
    *element = original;
    element++->surely_on = 0;
  });
  install(std::move(clone), dice);
}

void Actor::replace(const Place& place, Dice& dice) {
  const auto index = static_cast<int>(dice.between(kFirstOwn, kTensorsForAThread - 1));
  const Axes shape = random_shape(dice, dice.one_in(64) ? 20'000 : dice.below(400));
  if (dice.one_in(2)) {
    install(Subject::external(index, dice, shape, random_value(dice), views_ != Views::kSlices),
            dice);
    if (!dice.one_in(4)) return;
  } else {
    const TensorView<Value>& old = subjects_[index].root().handle;
    Tensor tensor = old.is_dense() ? Tensor::from_dense(old) : Tensor();
    tensor.resize(Shape(shape.span()));
    install({index, tensor, Layout::dense(shape)}, dice);
    if (dice.one_in(4)) return;
  }
  operations_.write(place, nullptr, subjects_[index].root(), {.add = random_value(dice)});
}

void Actor::install(Subject subject, Dice& dice) {
  trace_("  makes ", subject.root(), subject.memory ? ", over external memory" : "");
  Subject& slot = subjects_[subject.root().tensor];
  slot.check_gaps();
  graphs_.forget_those_of(subject.root().tensor);
  slot = std::move(subject);
  for (std::size_t i = 1; i < slot.handles.size(); ++i) renew_handle(slot, dice);
  referee_.catch_up();
}

Axes Actor::random_shape(Dice& dice, std::int64_t limit) const {
  const std::int64_t rank = views_ == Views::kSlices ? 1 : dice.between(1, kMostAxes);
  return model::random_shape(dice, static_cast<int>(rank), limit);
}

Subject& Actor::partner_for(Subject& subject, Dice& dice) {
  return dice.one_in(4) ? subject : subjects_[dice.below(kTensorsForAThread)];
}

std::pair<View, View> Actor::random_pair(Subject& subject, Dice& dice) {
  const Subject& partner = partner_for(subject, dice);
  const View& target = any_handle(subject, dice);
  // One handle for both gives boxes that are shifted or transposed against each other.
  const View& source = &partner == &subject && dice.one_in(2) ? target : any_handle(partner, dice);
  return model::random_pair(dice, source, target, views_ == Views::kManyShapes);
}

}  // namespace ferry::model
