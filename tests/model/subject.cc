#include "tests/model/subject.h"

#include "tests/model/choices.h"

namespace ferry::model {
namespace {

constexpr Value kGap = 0x6A9'6A9;

/// The axes lie in any order, and each has a little padding, so a pitch need not be a multiple of
/// the next shorter one.
Layout with_gaps(Dice& dice, const Axes& shape) {
  Layout layout{0, shape, {shape.rank}};
  const Axes order = random_order(dice, shape.rank);
  std::int64_t stride = dice.one_in(4) ? 2 : 1;
  for (const std::int64_t axis : order.span()) {
    layout.strides.values[axis] = stride;
    stride = stride * shape.values[axis] + dice.below(4);
  }
  return layout;
}

}  // namespace

Subject::Subject(int index, const TensorView<Value>& root, const Layout& layout)
    : model(layout.size() == 0 ? 1 : layout.last() + 1) {
  handles.fill({root, layout, layout, model.data(), index});
}

Subject Subject::external(int index, Dice& dice, const Axes& shape, Value first,
                          bool may_have_gaps) {
  const bool strided = may_have_gaps && shape.product() != 0 && dice.one_in(2);
  const Layout layout = strided ? with_gaps(dice, shape) : Layout::dense(shape);
  const auto memory =
      std::make_shared<std::vector<Value>>(layout.size() == 0 ? 0 : layout.last() + 1, kGap);
  for_each(layout, [&](std::int64_t position) { (*memory)[position] = first++; });

  External external{memory->data(), dtype_of<Value>, Shape(shape.span()), false, memory};
  if (dice.one_in(2)) external.pinnable = std::as_bytes(std::span(*memory));
  const AnyView root = strided ? wrap_strided(host(), external, layout.strides.span())
                               : AnyView(wrap_memory(host(), external));
  Subject subject(index, root.as<Value>(), layout);
  subject.memory = memory;
  for_each(layout, [&](std::int64_t position) {
    subject.model[position] = Element::written_on(0, (*memory)[position]);
  });
  return subject;
}

void Subject::forget(std::size_t device) {
  for (Element& element : model) element.surely_on &= ~(1U << device);
}

void Subject::check_gaps() const {
  if (!memory || root().layout.size() == std::ssize(*memory)) return;
  std::vector<char> is_element(memory->size());
  for_each(root().layout, [&](std::int64_t position) { is_element[position] = 1; });
  for (std::size_t i = 0; i < memory->size(); ++i)
    require(is_element[i] != 0 || (*memory)[i] == kGap, "the gap at ", i, " of ", root(),
            " was written");
}

}  // namespace ferry::model
