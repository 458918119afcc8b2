#include "ferry/tensor/detail/residency/extent.h"

#include <numeric>

#include "ferry/tensor/detail/residency/residents.h"

namespace ferry::detail {
namespace {

// A glance is an access to a small fraction of a large tensor. The first few get windows, even if
// there is room for the whole tensor.
constexpr std::size_t kLargeTensor = std::size_t{16} << 20;
constexpr std::size_t kMostGlances = 16;
constexpr std::size_t kGlancesInATensor = 32;

// Filling a window from one more other window costs about as much as copying this many bytes.
constexpr std::size_t kBytesForACall = std::size_t{16} << 10;
// A window gets spare room only after it has grown this often. A tile that gains its halo grows
// too, but only once.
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
  /// The bounding box of them all.
  Footprint box;
  bool are_idle = true;
  /// The largest window that starts where the new one does and lies inside it, or null.
  const Copy* shorter = nullptr;
};

/// Whether a new copy for `bytes` should be for all `size` bytes of the storage. A whole copy keeps
/// the number of copies low, but holds memory that nobody has asked for.
bool should_be_whole(DeviceState& device, std::size_t size, const Footprint& bytes,
                     const CopyTable::Holding& windows) {
  const Pool& pool = device.pool();
  const std::size_t limit = pool.limit();
  if (size > pool.block_limit()) return false;
  const std::size_t used = windows.bytes + bytes.size();
  const bool is_glance =
      size >= kLargeTensor && windows.copies < kMostGlances && used <= size / kGlancesInATensor;
  // On the host, pages that are never touched take no memory, so a whole copy is cheap. The
  // exception is a glance such as a column, which would touch every page.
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

/// Whether to replace the windows with a whole copy. That is so once copying between them has cost
/// twice the storage's size, if the whole copy would fit beside the other tensors, including those
/// that come and go.
bool should_replace_windows(DeviceState& device, std::size_t size,
                            const CopyTable::Holding& windows) {
  const Pool& pool = device.pool();
  if (windows.churn / 2 < size || size > pool.block_limit()) return false;
  const std::size_t others = pool.allocated() - std::min(pool.allocated(), windows.bytes) +
                             Residents::of(device).passing_bytes();
  return others <= pool.limit() - size;
}

/// Returns the box around `window` and the windows that it overlaps, if separately they would hold
/// many bytes twice. Otherwise returns `window`. For example, a tile that is used by rows and then
/// by columns becomes one window.
Footprint merged(const Footprint& window, const Neighbours& others, const Pool& pool,
                 std::size_t size) {
  if (!others.are_idle) return window;
  const Footprint all = bounding(others.box, window, {0, size});
  const std::size_t limit = pool.block_limit();
  // Merging copies all the windows, so a window that merely slides along must not cause a merge at
  // every step.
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
      // The width becomes a stride of the access, so it must stay a whole number of elements, with
      // the same alignment.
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
    // Reset the churn, so that if guards leave no room for the whole copy, it is not tried again at
    // every access.
    copies.set_churn(device, 0);
    return {Range{0, size}};
  }
  const Footprint window = least_extent(bytes, size);
  if (windows.copies == 0) return {window};
  const Neighbours others(copies, device, window, size);
  if (others.count == 0) return {window};
  // A window that merely slides along does not count as churn, because it would have no use for the
  // rest of a whole copy.
  if (others.shorter || others.box.holds(window))
    copies.set_churn(device, windows.churn + std::min(others.bytes, window.size()) +
                                 others.count * kBytesForACall);

  // A contiguous window may end within an element, and merging could make that the width of a row.
  const Footprint all = merged(window, others, pool, size);
  if (all != window && (all.is_contiguous() || all.width() % element_size == 0)) return {all};
  if (!others.shorter) return {window};
  if (others.shorter->growths < kGrowthsThatAreAHabit)
    return {window, static_cast<std::uint8_t>(others.shorter->growths + 1)};
  // Take less spare room on a device that is filling up, because it would push other data out.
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
