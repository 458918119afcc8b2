#include "ferry/tensor/detail/residency/extent.h"

#include <numeric>

#include "ferry/tensor/detail/residency/residents.h"

namespace ferry::detail {
namespace {

// The first few glances at a large tensor get windows, even where there is room for all of it.
constexpr std::size_t kLargeTensor = std::size_t{16} << 20;
constexpr std::size_t kMostGlances = 16;
constexpr std::size_t kGlancesInATensor = 32;

// Filling a window from one more other window costs about as much as copying this many bytes.
constexpr std::size_t kBytesForACall = std::size_t{16} << 10;
// A tile that gains its halo has grown too, but will not go on.
constexpr std::uint8_t kGrowthsThatAreAHabit = 3;

/// The windows on a device that overlap a new one.
struct Neighbours {
  Neighbours(const CopyTable& copies, const DeviceState& device, const Footprint& window,
             std::size_t size) {
    copies.visit(window, [&](const Copy& copy) {
      if (copy.device.get() != &device || copy.kind != Copy::Kind::kPooled) return;
      box = count++ == 0 ? copy.extent : bounding(box, copy.extent, {0, size});
      bytes += copy.extent.size();
      are_idle = are_idle && copy.users == 0;
      if (copy.extent.offset() == window.offset() && window.holds(copy.extent) &&
          (!shorter || copy.extent.size() > shorter->extent.size()))
        shorter = &copy;
    });
  }

  std::size_t count = 0;
  std::size_t bytes = 0;
  /// Around them all.
  Footprint box;
  bool are_idle = true;
  /// The largest that starts where the new one does, and lies in it.
  const Copy* shorter = nullptr;
};

/// Whether a new copy for `bytes` should be for all `size` bytes of the storage. That keeps the
/// copies few, but holds memory which nobody has asked for.
bool should_be_whole(DeviceState& device, std::size_t size, const Footprint& bytes,
                     const CopyTable::Holding& windows) {
  const Pool& pool = device.pool();
  const std::size_t limit = pool.limit();
  if (size > pool.block_limit()) return false;
  const std::size_t used = windows.bytes + bytes.size();
  const bool is_glance =
      size >= kLargeTensor && windows.copies < kMostGlances && used <= size / kGlancesInATensor;
  // The host commits only the pages that are touched, but a column touches them all.
  if (device.is_host() && !pool.has_budget())
    return !is_glance || bytes.hull().size() <= size / kGlancesInATensor;
  if (is_glance) return false;
  if (size <= limit / 256) return true;

  const std::size_t allocated = pool.allocated();
  if (allocated > limit - size) return false;
  const bool is_roomy = allocated + size <= limit / 8;
  // A guard on a large window would leave no room for a later one on the rest of the tensor.
  const bool saves_little =
      bytes.size() >= (bytes.is_contiguous() ? size / 4 : size - size / 8) || used > size;
  // With no budget, memory is rarely short, and a tensor that is filled by parts is soon used
  // whole.
  return is_roomy || saves_little || (!pool.has_budget() && used >= size / 8);
}

/// Whether the windows have cost more in copying than the whole storage would to bring, and it
/// would fit if they went, beside the other tensors that come and go.
bool should_replace_windows(DeviceState& device, std::size_t size,
                            const CopyTable::Holding& windows) {
  const Pool& pool = device.pool();
  if (windows.churn / 2 < size || size > pool.block_limit()) return false;
  const std::size_t others = pool.allocated() - std::min(pool.allocated(), windows.bytes) +
                             Residents::of(device).passing_bytes();
  return others <= pool.limit() - size;
}

/// `window`, or one window in place of it and those that it overlaps, if apart they would hold many
/// bytes twice. Strips of a tile that are followed by its columns thus become the tile.
Footprint merged(const Footprint& window, const Neighbours& others, const Pool& pool,
                 std::size_t size) {
  if (!others.are_idle) return window;
  const Footprint all = bounding(others.box, window, {0, size});
  const std::size_t limit = pool.block_limit();
  // Merging copies all of them, so a window that merely slides on must not do it at every step.
  const bool is_worth_it =
      others.box.holds(window)
          ? all.size() <= std::min(others.bytes, limit / 8 * 7)
          : all.size() <= std::min((others.bytes + window.size()) / 3 * 2, limit / 16);
  return is_worth_it ? all : window;
}

/// `window`, lengthened along the axes on which it has outgrown `shorter`, by about `extra` bytes
/// in all. A cache that gains a row at each step would otherwise be copied at each step.
Footprint with_room_to_grow(const Footprint& window, const Footprint& shorter, std::size_t extra,
                            std::size_t size) {
  const auto axes_of = [](const Footprint& footprint) {
    std::vector<Repeat> axes{{footprint.width(), 1}};
    axes.insert(axes.end(), footprint.repeats().begin(), footprint.repeats().end());
    return axes;
  };
  const std::vector<Repeat> before = axes_of(shorter);
  std::vector<Repeat> axes = axes_of(window);
  if (!std::ranges::equal(before, axes, {}, &Repeat::stride, &Repeat::stride)) return window;
  std::size_t growing = 0;
  for (std::size_t i = 0; i < axes.size(); ++i) growing += axes[i].count > before[i].count;

  Footprint longer;
  std::size_t room = size - window.hull().end;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto [count, stride] = axes[i];
    const std::size_t span = (count - 1) * stride + (i == 0 ? 1 : longer.hull().size());
    const std::size_t next_stride = i + 1 < axes.size() ? axes[i + 1].stride : SIZE_MAX;
    if (span > next_stride) return window;
    std::size_t more = 0;
    if (count > before[i].count) {
      more = std::min(extra / growing / (window.size() / count),
                      std::min(room, next_stride - span) / stride);
      // The width becomes a stride of the access, so it stays whole elements, aligned as before.
      if (i == 0 && axes.size() > 1) more -= more % std::gcd(count, next_stride);
    }
    room -= more * stride;
    if (i == 0) {
      longer = Range{window.offset(), window.offset() + count + more};
    } else {
      longer.repeat({count + more, stride});
    }
  }
  return longer.holds(window) ? longer : window;
}

}  // namespace

ChosenExtent choose_extent(CopyTable& copies, DeviceState& device, const Footprint& bytes,
                           std::size_t size, std::size_t element_size) {
  if (bytes.width() == size) return {bytes};
  const CopyTable::Holding windows = copies.holding(device);
  const Pool& pool = device.pool();
  if (should_be_whole(device, size, bytes, windows) ||
      should_replace_windows(device, size, windows)) {
    // If guards turn out to leave no room, the next try must be earned again.
    copies.set_churn(device, 0);
    return {Range{0, size}};
  }
  const Footprint window = least_extent(bytes, size);
  if (windows.copies == 0) return {window};
  const Neighbours others(copies, device, window, size);
  if (others.count == 0) return {window};
  // A window that slides on has no use for the bytes behind it.
  if (others.shorter || others.box.holds(window))
    copies.set_churn(device, windows.churn + std::min(others.bytes, window.size()) +
                                 others.count * kBytesForACall);

  // A contiguous window may end within an element, and merging could make that the width of a row.
  const Footprint all = merged(window, others, pool, size);
  if (all != window && (all.is_contiguous() || all.width() % element_size == 0)) return {all};
  if (!others.shorter) return {window};
  if (others.shorter->growths < kGrowthsThatAreAHabit)
    return {window, static_cast<std::uint8_t>(others.shorter->growths + 1)};
  // On a device that is filling up, room that is taken ahead pushes other data out.
  const std::size_t free = pool.limit() - std::min(pool.limit(), pool.allocated());
  const std::size_t extra = std::clamp(free / 8, window.size() / 64, window.size() / 4);
  return {with_room_to_grow(window, others.shorter->extent, extra, size), kGrowthsThatAreAHabit};
}

Footprint least_extent(const Footprint& bytes, std::size_t size) {
  constexpr std::size_t kGranule = Pool::kGranule;
  const Range around{bytes.offset() / kGranule * kGranule,
                     std::min(size, Pool::rounded(bytes.hull().end))};
  return around.size() <= kGranule ? around : bytes;
}

}  // namespace ferry::detail
