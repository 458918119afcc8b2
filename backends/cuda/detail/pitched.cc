#include "ferry/backends/cuda/detail/pitched.h"

#include <algorithm>
#include <optional>

#include "ferry/backends/cuda/detail/box_launcher.h"
#include "ferry/backends/cuda/detail/host_memory.h"
#include "ferry/backends/cuda/detail/scatter.h"
#include "ferry/backends/native/detail/box_shapes.h"

namespace ferry::cuda::detail {
namespace {

using ferry::detail::for_each_layer;
using ferry::detail::has_stacked_planes;
using ferry::detail::simplified;

constexpr std::size_t kLargestPitch = INT32_MAX;
// From this many boxes on, the small ones share a launch instead of making a call each.
constexpr std::size_t kManyBoxes = 4;
constexpr std::size_t kSmallBox = std::size_t{128} << 10;

/// Whether one call of the driver can copy the box.
bool fits_the_driver(const PitchedRegion& box) {
  return has_stacked_planes(box) &&
         std::max({box.rows.source_pitch, box.rows.target_pitch, box.planes.source_pitch,
                   box.planes.target_pitch}) <= kLargestPitch;
}

// The driver spends a fixed time on each row, and a kernel on each word. These say whether a kernel
// is faster for a box that both can copy. The limits are where the two meet on an H200.

bool kernel_wins_on_device(const PitchedRegion& box) {
  const std::size_t word = word_bytes(box);
  return word == kLargestWord || box.width <= (word >= 4 ? 4096 : 256);
}

bool kernel_wins_over_link(const PitchedRegion& box, bool upload) {
  // A launch costs a little more than a call of the driver.
  if (box.rows.count * box.planes.count < 1024) return false;
  const std::size_t host_pitch = upload ? box.rows.source_pitch : box.rows.target_pitch;
  if (host_pitch == box.width) return box.width < 64;
  // A kernel's scattered writes to the host are at times several times slower than the driver's.
  return upload && (box.width <= 128 || box.width / word_bytes(box) <= 64);
}

/// One call of `copy_boxes`. Its functions take simplified boxes whose offsets are addresses.
class Copier {
 public:
  Copier(ContextState& context, const CopySide& source, const CopySide& target, CUstream_st* stream)
      : context_(context), source_(source), target_(target), stream_(stream) {}

  void copy(const PitchedRegion& box, bool one_of_many) {
    if (!is_between_peers() && suits_a_kernel(box, one_of_many) && copy_by_kernel(box)) return;
    if (source_.memory_type == kMemoryHost) host_.before_upload(box.source_offset, stream_);
    copy_by_driver(box);
  }

  void flush() {
    scatter_.flush();
    launcher_.flush();
  }

 private:
  bool is_between_peers() const { return source_.context != target_.context; }

  bool suits_a_kernel(const PitchedRegion& box, bool one_of_many) const {
    if (one_of_many && box.width * box.rows.count * box.planes.count <= kSmallBox) return true;
    if (box.rows.count == 1) return false;
    if (!fits_the_driver(box)) return true;
    if (source_.memory_type == target_.memory_type) return kernel_wins_on_device(box);
    return kernel_wins_over_link(box, source_.memory_type == kMemoryHost);
  }

  /// False if the host's side is not pinned or there is no kernel now.
  bool copy_by_kernel(PitchedRegion box) {
    const auto view = [&](const CopySide& side, Address start,
                          std::size_t PitchedRegion::Axis::* pitch) -> std::optional<Address> {
      if (side.memory_type == kMemoryDevice) return start;
      return host_.device_view(start, (box.planes.count - 1) * box.planes.*pitch +
                                          (box.rows.count - 1) * box.rows.*pitch + box.width);
    };
    const auto from = view(source_, box.source_offset, &PitchedRegion::Axis::source_pitch);
    const auto to = view(target_, box.target_offset, &PitchedRegion::Axis::target_pitch);
    if (!from || !to) return false;
    if (box.rows.count == 1) return scatter_.add(*from, *to, box.width);
    box.source_offset = *from;
    box.target_offset = *to;
    return launcher_.add(box);
  }

  void copy_by_driver(const PitchedRegion& box) {
    if (!fits_the_driver(box))
      return for_each_layer(box, [&](const PitchedRegion& layer) { copy_by_driver(layer); });
    if (box.rows.count == 1) return copy_row(box.source_offset, box.target_offset, box.width);
    const auto side = [&](const CopySide& memory, Address start, std::size_t row_pitch,
                          std::size_t plane_pitch) {
      VolumeSide result{.memory_type = memory.memory_type,
                        .context = is_between_peers() ? memory.context : nullptr,
                        .pitch = row_pitch,
                        .height = std::max(box.rows.count, plane_pitch / row_pitch)};
      if (memory.memory_type == kMemoryHost) {
        result.host = reinterpret_cast<const void*>(start);
      } else {
        result.device = start;
      }
      return result;
    };
    const VolumeCopy copy{
        side(source_, box.source_offset, box.rows.source_pitch, box.planes.source_pitch),
        side(target_, box.target_offset, box.rows.target_pitch, box.planes.target_pitch), box.width,
        box.rows.count, box.planes.count};
    if (is_between_peers()) {
      context_.check(api_->cuMemcpy3DPeerAsync(&copy, stream_), "cuMemcpy3DPeerAsync");
    } else {
      context_.check(api_->cuMemcpy3DAsync(&copy, stream_), "cuMemcpy3DAsync");
    }
  }

  void copy_row(Address from, Address to, std::size_t size) {
    if (source_.memory_type == kMemoryHost) {
      context_.check(api_->cuMemcpyHtoDAsync(to, reinterpret_cast<void*>(from), size, stream_),
                     "cuMemcpyHtoDAsync");
    } else if (target_.memory_type == kMemoryHost) {
      context_.check(api_->cuMemcpyDtoHAsync(reinterpret_cast<void*>(to), from, size, stream_),
                     "cuMemcpyDtoHAsync");
    } else if (is_between_peers()) {
      context_.check(
          api_->cuMemcpyPeerAsync(to, target_.context, from, source_.context, size, stream_),
          "cuMemcpyPeerAsync");
    } else {
      context_.check(api_->cuMemcpyDtoDAsync(to, from, size, stream_), "cuMemcpyDtoDAsync");
    }
  }

  ContextState& context_;
  const CopySide source_;
  const CopySide target_;
  CUstream_st* const stream_;
  const Current api_{context_};
  HostMemory host_{context_};
  Scatter scatter_{context_, stream_};
  BoxLauncher launcher_{context_, stream_};
};

}  // namespace

void copy_boxes(ContextState& context, const CopySide& source, const CopySide& target,
                std::span<const PitchedRegion> boxes, CUstream_st* stream) {
  check_pitched(boxes, source.size, target.size);
  Copier copier(context, source, target, stream);
  for (PitchedRegion box : boxes) {
    box.source_offset += source.address;
    box.target_offset += target.address;
    copier.copy(simplified(box), boxes.size() >= kManyBoxes);
  }
  copier.flush();
}

}  // namespace ferry::cuda::detail
