#include "ferry/tensor/detail/graph/framing.h"

#include "ferry/tensor/detail/residency/extent.h"
#include "ferry/tensor/detail/sharing.h"

namespace ferry::detail {
namespace {

/// Chooses an operand's frame. With `is_frugal`, the frame is as small as possible.
class Chooser {
 public:
  Chooser(DeviceState& device, Addresses addresses, bool is_frugal)
      : device_(device),
        is_anchored_(addresses == Addresses::kFixed),
        // On a backend without addresses, a kernel gets its operand's offset in the block as a
        // number, which the graph cannot change later.
        has_fixed_offsets_(!find_extension<IAddressing>(device.backend())),
        is_frugal_(is_frugal) {}

  /// The result has an anchor only if the storage already has a suitable one.
  Frame frame_for(Storage& storage, const Footprint& bytes) const {
    const Footprint whole = Range{0, storage.size()};
    if (home_on(storage, device_)) return {whole, true};
    if (!is_anchored_ && !has_fixed_offsets_) {
      // A tile that keeps the tensor's strides can share a block with its neighbours and halos, so
      // it may take a larger share of the device.
      const bool is_tile = bytes.hull().size() / 32 <= bytes.size();
      const bool keeps_strides =
          bytes.is_contiguous() || is_affordable(bytes.hull(), bytes, is_tile ? 3 : 16);
      return keeps_strides ? Frame{bytes.hull()} : Frame{bytes, true};
    }
    const Footprint least = least_extent(bytes, storage.size());
    if (is_anchored_) {
      if (Frame known = anchored_frame(storage, least); known.anchor) return known;
    }
    if (is_affordable(whole, bytes, 8)) return {whole, true};
    // A range at the start of a tensor has the same offset in any copy that holds it, so its frame
    // need not be exact.
    return {least, is_anchored_ || !least.is_contiguous() || least.offset() != 0};
  }

 private:
  /// Whether `extent` is little more than `bytes`, or at most 1/`share` of the device's limit.
  bool is_affordable(const Footprint& extent, const Footprint& bytes, std::size_t share) const {
    const std::size_t size = extent.size();
    const Pool& pool = device_.pool();
    return !is_frugal_ && size <= pool.block_limit() &&
           (size <= pool.limit() / share || size - size / 8 <= bytes.size());
  }

  Frame anchored_frame(Storage& storage, const Footprint& bytes) const {
    std::vector<KnownAnchor> anchors = Storage::Locked(storage)->anchors;
    for (const auto& [device, extent, anchor] : anchors) {
      if (device != device_.id() || (is_frugal_ ? extent != bytes : !extent.holds(bytes))) continue;
      if (std::shared_ptr<Anchor> alive = anchor.lock()) return {extent, true, std::move(alive)};
    }
    return {};
  }

  DeviceState& device_;
  const bool is_anchored_;
  const bool has_fixed_offsets_;
  const bool is_frugal_;
};

std::shared_ptr<Anchor> make_anchor(Storage& storage, DeviceState& device,
                                    const Footprint& extent) {
  const auto make = [&] {
    return std::make_shared<Anchor>(device.backend(), Pool::rounded(extent.size()));
  };
  std::shared_ptr<Anchor> anchor;
  try {
    anchor = make();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
    device.pool().release_cached();
    anchor = make();
  }
  const Storage::Locked ledger(storage);
  std::erase_if(ledger->anchors, [](const KnownAnchor& known) { return known.anchor.expired(); });
  ledger->anchors.push_back({device.id(), extent, anchor});
  return anchor;
}

/// The frames of one request. Operands that overlap get the same frame.
class Choice {
 public:
  Choice(DeviceState& device, std::span<const Operand> operands, const Chooser& chooser)
      : device_(device), operands_(operands), frames_(operands.size()), twins_(operands.size()) {
    Sharing sharing(operands);
    std::multimap<const Storage*, std::size_t> distinct;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      twins_[i] = i;
      if (operands[i].handle->size_bytes() == 0) continue;
      const Elements elements(*operands[i].handle);
      const Group* const group = sharing.group_of(i);
      frames_[i] = chooser.frame_for(elements.storage, group ? group->bytes : elements.bytes);
      const auto [first, last] = distinct.equal_range(&elements.storage);
      const auto twin = std::find_if(
          first, last, [&](const auto& other) { return frames_[other.second] == frames_[i]; });
      if (twin != last) {
        twins_[i] = twin->second;
      } else if (!home_on(elements.storage, device)) {
        distinct.emplace(&elements.storage, i);
        const Footprint& extent = frames_[i].extent;
        const std::size_t lead = frames_[i].is_exact ? 0 : extent.offset() % Frame::kAlignment;
        const std::size_t size = Pool::rounded(lead + extent.size());
        bytes_ += size;
        largest_ = std::max(largest_, size);
      }
    }
  }

  std::size_t bytes() const noexcept { return bytes_; }
  bool fits() const {
    return bytes_ <= device_.pool().limit() && largest_ <= device_.pool().block_limit();
  }

  std::vector<Frame> take(Addresses addresses) && {
    for (std::size_t i = 0; addresses == Addresses::kFixed && i < frames_.size(); ++i) {
      if (operands_[i].handle->size_bytes() == 0 || frames_[i].anchor) continue;
      Storage& storage = Elements::storage_of(*operands_[i].handle);
      if (home_on(storage, device_)) continue;
      frames_[i].anchor = twins_[i] != i ? frames_[twins_[i]].anchor
                                         : make_anchor(storage, device_, frames_[i].extent);
    }
    return std::move(frames_);
  }

 private:
  DeviceState& device_;
  std::span<const Operand> operands_;
  std::vector<Frame> frames_;
  std::vector<std::size_t> twins_;  // The first operand with the same storage and frame.
  std::size_t bytes_ = 0;
  std::size_t largest_ = 0;
};

}  // namespace

const Block* home_on(Storage& storage, const DeviceState& device) {
  if (!storage.is_borrowed()) return nullptr;
  const Storage::Locked ledger(storage);
  const Copy* const home = ledger->copies.borrowed();
  return home && home->device.get() == &device && home->takes_accesses() ? home->block.get()
                                                                         : nullptr;
}

std::vector<Frame> choose_frames(DeviceState& device, std::span<const Operand> operands,
                                 Addresses addresses) {
  Choice roomy(device, operands, {device, addresses, false});
  if (roomy.fits()) return std::move(roomy).take(addresses);
  Choice frugal(device, operands, {device, addresses, true});
  if (frugal.fits()) return std::move(frugal).take(addresses);
  throw Error(ErrorCode::kOutOfMemory,
              device.name() + " has no room for " + std::to_string(frugal.bytes()) +
                  " bytes in one access, with a limit of " + std::to_string(device.pool().limit()));
}

void join_frames(std::span<Frame* const> frames_of_one_storage) {
  std::vector<Frame*> frames;
  std::ranges::copy_if(frames_of_one_storage, std::back_inserter(frames),
                       [](const Frame* frame) { return !frame->is_exact; });
  std::ranges::sort(frames, {}, [](const Frame* frame) { return frame->extent.offset(); });
  for (auto first = frames.begin(); first != frames.end();) {
    Range all = (*first)->extent.hull();
    auto last = first;
    for (; last != frames.end() && (*last)->extent.offset() < all.end; ++last)
      all = all.join((*last)->extent.hull());
    for (; first != last; ++first) (*first)->extent = all;
  }
}

}  // namespace ferry::detail
