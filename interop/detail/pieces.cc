#include "ferry/interop/detail/pieces.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "ferry/framework/error.h"
#include "ferry/tensor/external.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kLargestPiece = std::size_t{4} << 20;
constexpr std::size_t kSmallestPiece = std::size_t{4} << 10;

/// A read of `view` where it is current, which moves nothing. Empty if there is no room for one, as
/// when the view lies in several windows.
std::optional<Access<const std::byte>> read_in_place(const AnyView& view, const Device& device) {
  if (!view.is_dense() || !view.is_current(device)) return std::nullopt;
  try {
    return view.read(device);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
    return std::nullopt;
  }
}

class Packer {
 public:
  Packer(std::size_t total, const ByteSink& sink)
      : limit_(std::min(total, kLargestPiece)),
        buffer_(std::make_unique_for_overwrite<std::byte[]>(limit_)),
        sink_(sink) {}

  void send(const AnyView& view) {
    while (view.size_bytes() <= limit_) {
      if (try_to_pack(view)) return sink_({buffer_.get(), view.size_bytes()});
      limit_ = view.size_bytes() / 2;
    }
    // Cutting the first axis that has several indices keeps the elements in order.
    std::vector<Interval> box;
    while (view.shape()[box.size()] == 1) box.emplace_back(0, 1);
    const std::int64_t extent = view.shape()[box.size()];
    box.emplace_back(0, 0);
    for (std::int64_t begin = 0, step = 0; begin < extent; begin += step) {
      step = std::max<std::int64_t>(limit_ / (view.size_bytes() / extent), 1);
      box.back() = {begin, std::min(begin + step, extent)};
      send(view.block(box));
    }
  }

 private:
  /// Packs `view` into the buffer. Returns false if the host has no room, so that the caller can
  /// try a smaller piece. The buffer itself is outside the host's budget, but a piece that is
  /// transposed, or spread over several devices, first passes through memory that does count.
  bool try_to_pack(const AnyView& view) const {
    try {
      const AnyTensor piece = wrap_memory(host(), {buffer_.get(), view.dtype(), view.shape()});
      piece.copy_from(host(), view);
      piece.write_back();
      return true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory || view.size_bytes() <= kSmallestPiece) throw;
      return false;
    }
  }

  std::size_t limit_;
  std::unique_ptr<std::byte[]> buffer_;
  const ByteSink& sink_;
};

}  // namespace

void for_each_piece(const AnyView& view, const ByteSink& sink) {
  if (view.size() == 0) return;
  if (const auto in = read_in_place(view, host())) return sink(in->span());
  // A guard on the device keeps other threads from writing between one piece and the next.
  std::optional<Access<const std::byte>> guard;
  for (const Device& device : view.devices()) {
    if (!guard && !device.is_host()) guard = read_in_place(view, device);
  }
  Packer(view.size_bytes(), sink).send(view.is_dense() ? view.reshaped({view.size()}) : view);
}

}  // namespace ferry::detail
