#include "ferry/backends/native/flat_box.h"

#include "ferry/backends/native/slabs.h"

namespace ferry::native {

FlatBox::FlatBox(std::size_t bytes) : size_(bytes) {
  if (bytes > detail::kLargestInSlab) {
    pages_ = std::make_shared<detail::Pages>(bytes);
    data_ = pages_->data();
    return;
  }
  detail::SlabPiece piece = detail::take_from_slab(bytes);
  pages_ = std::move(piece.pages);
  data_ = piece.data;
}

}  // namespace ferry::native
