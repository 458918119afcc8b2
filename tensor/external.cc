#include "ferry/tensor/external.h"

#include <numeric>

#include "ferry/tensor/detail/elements.h"
#include "ferry/tensor/detail/movement/pin_permit.h"
#include "ferry/tensor/detail/state/ordering.h"
#include "ferry/tensor/detail/wraps/aliases.h"

namespace ferry {
namespace {

using detail::Copy;
using detail::Elements;

void allow_pinning(detail::Block& block, External& memory) {
  const auto address = [](const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
  };
  const detail::Range allowed{address(memory.pinnable.data()),
                              address(memory.pinnable.data()) + memory.pinnable.size()};
  if (!allowed.contains({address(block.address), address(block.address) + block.size}))
    throw Error(ErrorCode::kInvalidArgument, "the data does not lie within the pinnable memory");
  auto* const box = boost::any_cast<native::FlatBox>(&block.memory);
  if (!box) throw Error(ErrorCode::kInvalidArgument, "only the host's memory is pinnable");
  memory.owner = detail::allow_pinning(*box, memory.pinnable, std::move(memory.owner));
}

/// Makes the memory the one copy of a fresh storage, with `elements` current in it.
void attach(const detail::Place& place, const Elements& elements, External& memory) {
  detail::Storage& storage = elements.storage;
  explaining({"wrap memory as", &place.device}, storage, elements.bytes, [&] {
    auto* importing = find_extension<IImporting>(place.device.backend());
    if (!importing) throw Error(ErrorCode::kUnsupported, "it takes no memory but its own");
    if (!memory.data) throw Error(ErrorCode::kInvalidArgument, "the pointer is null");
    auto block = std::make_unique<detail::Block>();
    block->address = const_cast<void*>(memory.data);
    block->size = storage.size();
    block->memory = importing->import_memory(block->address, block->size);
    if (!memory.pinnable.empty()) allow_pinning(*block, memory);

    const bool aligned =
        reinterpret_cast<std::uintptr_t>(memory.data) % alignment_of(memory.dtype) == 0;
    auto copy = std::make_unique<Copy>(storage, place.device,
                                       aligned ? Copy::Kind::kBorrowed : Copy::Kind::kMisaligned,
                                       std::move(block), std::move(memory.owner));
    storage.make_borrowed(memory.data, memory.read_only);
    const std::uint64_t seq = place.timeline.seq();
    place.timeline.note_results(seq);
    detail::Storage::Locked ledger(storage);
    note_write(ledger->copies.edit(*copy), elements.bytes, {place.timeline, seq});
    Copy& home = ledger->copies.add(copy);
    ledger.unlock();
    enter_wrap(home, elements.bytes);
  });
}

/// Checks the strides, and counts the elements from the first to the last, including the gaps.
std::int64_t span_of(const Shape& shape, std::span<const std::int64_t> strides) {
  const auto refuse = [&](const std::string& why) {
    throw Error(ErrorCode::kInvalidShape, "cannot wrap memory as " + to_string(shape) + ": " + why);
  };
  if (strides.size() != shape.rank())
    refuse("it has " + std::to_string(strides.size()) + " strides");
  if (shape.size() == 0) return 0;
  std::vector<std::size_t> axes(shape.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](std::size_t axis) { return strides[axis]; });
  std::int64_t span = 1;
  for (const std::size_t axis : axes) {
    if (shape[axis] == 1) continue;
    if (strides[axis] < span) {
      refuse("axis " + std::to_string(axis) + " has stride " + std::to_string(strides[axis]) +
             ", and needs at least " + std::to_string(span));
    }
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(span, reach, &span))
      refuse("the strides overflow");
  }
  return span;
}

}  // namespace

AnyTensor wrap_memory(const Where& where, External memory) {
  const detail::Place place(where);
  place.timeline.check();
  AnyTensor tensor(memory.dtype, std::move(memory.shape), std::move(memory.name));
  if (tensor.size() != 0) attach(place, Elements(tensor), memory);
  return tensor;
}

AnyView wrap_strided(const Where& where, External memory, std::span<const std::int64_t> strides) {
  const detail::Place place(where);
  place.timeline.check();
  AnyView view = AnyTensor(memory.dtype, {span_of(memory.shape, strides)}, std::move(memory.name));
  Elements::restride(view, std::move(memory.shape), strides);
  if (view.size() != 0) attach(place, Elements(view), memory);
  return view;
}

}  // namespace ferry
