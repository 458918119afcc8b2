#include "ferry/tensor/detail/movement/buffers.h"

#include <algorithm>

#include "ferry/backends/native/pages.h"
#include "ferry/framework/detail/locks.h"

namespace ferry::detail {
namespace {

// Enough for two long transfers at once, each with two buffers for each of its threads.
constexpr std::size_t kBuffersKept = 64;
// Smaller loads start the link sooner; larger ones cost fewer calls.
constexpr std::size_t kLeastEffort = std::size_t{256} << 10;
constexpr std::size_t kLoadsWanted = 16;
// Copying a row costs at least as much as copying a cache line.
constexpr std::size_t kEffortOfARow = 64;
// Packed regions keep their alignment to this, so that they can be moved in wide words.
constexpr std::size_t kWord = 16;

class Shelf {
 public:
  static Shelf& instance() { return the<Shelf>(); }

  std::unique_ptr<Buffer> take() {
    const std::lock_guard lock(mutex_);
    buffers_.reserve(kBuffersKept);
    const auto idle = std::ranges::find_if(buffers_, [](const auto& buffer) {
      buffer->busy.forget_ended();
      return buffer->busy.empty();
    });
    if (idle == buffers_.end()) return std::make_unique<Buffer>();
    std::unique_ptr<Buffer> buffer = std::move(*idle);
    buffers_.erase(idle);
    return buffer;
  }

  /// Takes the buffer only if the shelf has room. Otherwise the caller keeps it.
  void put(std::unique_ptr<Buffer>& buffer) noexcept {
    const std::lock_guard lock(mutex_);
    if (buffers_.size() < kBuffersKept) buffers_.push_back(std::move(buffer));
  }

 private:
  Mutex mutex_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
};

}  // namespace

Loan::~Loan() {
  if (buffer_) Shelf::instance().put(buffer_);
  if (!buffer_) return;
  for (const Stamp& stamp : buffer_->busy) stamp.wait_quietly();
}

Buffer& Loan::get(IPinning& pinning) {
  if (!buffer_) buffer_ = Shelf::instance().take();
  for (const Stamp& stamp : buffer_->busy) stamp.host_wait(Need::kData);
  buffer_->busy.clear();
  Pages& pages = *Pages::of(buffer_->box);
  if (!pages.is_one_pin(pinning)) pages.pin_for(pinning, {{0}, 0, Buffer::kBytes, true});
  return *buffer_;
}

Loads::Loads(const Regions& regions)
    : effort_(std::max(regions.bytes(), regions.rows() * kEffortOfARow)) {
  const std::size_t loads = std::clamp<std::size_t>(effort_ / kLeastEffort, 1, kLoadsWanted);
  // With room for the padding that aligns the regions.
  const std::size_t padding = kWord * (regions.runs().size() + regions.boxes().size());
  load_bytes_ = std::min(Buffer::kBytes, ((regions.bytes() + padding) / loads / kWord + 2) * kWord);
  left_.reserve(regions.runs().size() + regions.boxes().size() + 2);
  regions.for_each([&](const PitchedRegion& box) { left_.push_back(box); });
  std::ranges::reverse(left_);
}

/// Removes and returns at most `room` bytes from the start of what is left: whole planes if one
/// fits, else whole rows, else a part of a row.
PitchedRegion Loads::take(std::size_t room) {
  for (;;) {
    const PitchedRegion box = left_.back();
    left_.pop_back();
    const std::size_t plane_bytes = box.rows.count * box.width;
    if (box.planes.count * plane_bytes <= room) return box;
    if (plane_bytes == box.width && box.planes.count == 1) {
      left_.push_back({box.source_offset + room, box.target_offset + room, box.width - room});
      return {box.source_offset, box.target_offset, room};
    }
    const auto axis = box.planes.count > 1 ? &PitchedRegion::planes : &PitchedRegion::rows;
    const std::size_t steps =
        std::max<std::size_t>(1, room / (box.planes.count > 1 ? plane_bytes : box.width));
    left_.push_back(part_of(box, axis, steps, (box.*axis).count));
    left_.push_back(part_of(box, axis, 0, steps));
  }
}

bool Loads::next(Load& load) {
  load.in.clear();
  load.out.clear();
  const std::lock_guard lock(mutex_);
  for (std::size_t at = 0; !left_.empty();) {
    at += (left_.back().source_offset - at) % kWord;
    // A row is cut only if no buffer could take it whole.
    const bool has_rows = left_.back().rows.count * left_.back().planes.count > 1;
    if (at + (has_rows && !load.in.empty() ? left_.back().width : 1) > load_bytes_) break;
    PitchedRegion in = take(load_bytes_ - at);
    PitchedRegion out = in;
    in.target_offset = out.source_offset = at;
    in.rows.target_pitch = out.rows.source_pitch = in.width;
    in.planes.target_pitch = out.planes.source_pitch = in.rows.count * in.width;
    load.in.add(Region{in.source_offset, at, in.width}, {in.rows, in.planes});
    load.out.add(Region{at, out.target_offset, out.width}, {out.rows, out.planes});
    at += in.planes.count * in.rows.count * in.width;
  }
  return !load.in.empty();
}

}  // namespace ferry::detail
