#include "ferry/tensor/external.h"

#include "ferry/tensor/detail/ordering.h"
#include "ferry/tensor/detail/view.h"

namespace ferry {

AnyTensor wrap_memory(const Where& where, External memory) {
  const detail::Place place(where);
  place.timeline.check();
  AnyTensor tensor(memory.dtype, std::move(memory.shape), std::move(memory.name));
  if (tensor.size() == 0) return tensor;

  const detail::View view(tensor);
  detail::explaining("wrap memory as", view.storage, view.range, &place.device, nullptr, [&] {
    auto* importing = find_extension<IImporting>(place.device.backend());
    if (!importing) throw Error(ErrorCode::kUnsupported, "it takes no memory but its own");
    if (!memory.data) throw Error(ErrorCode::kInvalidArgument, "the pointer is null");
    auto block = std::make_unique<detail::Block>();
    block->address = const_cast<void*>(memory.data);
    block->size = tensor.size_bytes();
    block->memory = importing->import_memory(block->address, block->size);

    auto copy = std::make_unique<detail::Copy>(view.storage, place.device, std::move(block),
                                               std::move(memory.owner));
    copy->misaligned =
        reinterpret_cast<std::uintptr_t>(memory.data) % alignment_of(memory.dtype) != 0;
    note_write(*copy, view.range, place.timeline, place.timeline.seq(), detail::Write::kNew);
    view.storage.copies.push_back(std::move(copy));
    view.storage.read_only = memory.read_only;
  });
  return tensor;
}

}  // namespace ferry
