#include "ferry/tensor/launch.h"

#include <algorithm>
#include <memory>

#include "ferry/framework/error.h"
#include "ferry/tensor/detail/launching.h"

namespace ferry::detail {
namespace {

/// A list in room that the caller provides, and that need not be initialised.
template <class T>
class List {
 public:
  explicit List(T* room) noexcept : items_(room) {}

  T& add(const T& item) noexcept { return *std::construct_at(items_ + size_++, item); }
  std::span<T> all() const noexcept { return {items_, size_}; }

 private:
  T* items_;
  std::size_t size_ = 0;
};

template <template <class> class Array>
struct Room {
  Array<Operand> operands;
  Array<Lease> leases;
  Array<Lease*> pointers;
  Array<std::int64_t> strides;
  Array<KernelArgument> values;
};

constexpr std::size_t kMostOnStack = 24;

/// Uninitialised room on the stack. Constructing small vectors instead would be a tenth of the time
/// that Ferry adds to a launch.
template <class T>
union OnStack {
  OnStack() noexcept {}
  T* data() noexcept { return items; }

  T items[kMostOnStack];
};

template <class T>
using OnHeap = std::vector<T>;

[[noreturn]] void refuse(const KernelState& kernel, const std::string& why) {
  throw Error(ErrorCode::kInvalidArgument, "cannot launch '" + kernel.name + "': " + why);
}

[[noreturn]] void refuse_view(const KernelState& kernel, std::ptrdiff_t argument) {
  refuse(kernel, "argument " + std::to_string(argument + 1) +
                     " is a view that is not dense; pass its request with_strides()");
}

/// Refuses an integer for a floating-point parameter, or the reverse: the kernel would read the
/// integer 2 as 3e-45. Zero is allowed, because it has the same bytes as either kind.
[[gnu::cold]] void refuse_unless_zero(const KernelState& kernel, const LaunchArgument& argument,
                                      std::size_t index) {
  const std::span bytes(static_cast<const char*>(argument.value), argument.size);
  if (std::ranges::count(bytes, 0) == std::ssize(bytes)) return;
  refuse(kernel, "argument " + std::to_string(index + 1) +
                     (argument.number == Number::kInteger
                          ? " is an integer, and the kernel takes a floating-point number"
                          : " is a floating-point number, and the kernel takes an integer"));
}

/// Checks each number's kind against its parameter. The arguments, counting their strides, must be
/// as many as `kernel.numbers`.
[[gnu::noinline]] void check_numbers(const KernelState& kernel,
                                     std::span<const LaunchArgument> arguments) {
  std::size_t index = 0;
  for (const LaunchArgument& argument : arguments) {
    const Number wanted = kernel.numbers[index];
    if (argument.number != wanted && argument.number != Number::kUnknown &&
        wanted != Number::kUnknown)
      refuse_unless_zero(kernel, argument, index);
    index += 1 + (argument.passes_strides ? argument.operand.handle->shape().rank() : 0);
  }
}

/// Whether a value is large enough to hold a pointer, and is not known to be a number.
bool may_use_other_memory(std::span<const LaunchArgument> arguments) {
  return std::ranges::any_of(arguments, [](const LaunchArgument& argument) {
    return argument.number == Number::kUnknown && argument.size >= sizeof(void*);
  });
}

ITiming& timing_of(const Place& place) {
  if (capture_of(place.timeline))
    refuse_to_capture("timed_launch at " + line_of(place.site), "it waits for the kernel");
  auto* timing = find_extension<ITiming>(place.timeline.backend());
  if (!timing) throw Error(ErrorCode::kUnsupported, place.device.name() + " cannot time its work");
  return *timing;
}

/// The end of a launch that is timed, or shown to the trace or a profiler. It is a separate
/// function to keep the code of every other launch short.
[[gnu::noinline]] void launch_watched(const Place& place, const KernelState& kernel,
                                      const LaunchConfig& config, std::span<const Operand> operands,
                                      std::span<Lease* const> leases,
                                      std::span<const KernelArgument> values, double* seconds) {
  ITiming* const timing = seconds ? &timing_of(place) : nullptr;
  std::shared_ptr<ITimedEvent> start;
  std::shared_ptr<ITimedEvent> end;
  Ending ending = Ending::kCancel;
  try {
    std::optional<Span> span;
    if (place.device.observed()) observe_launch(span, place, kernel.name, operands);
    if (timing) start = timing->record_timed();
    kernel.backend->launch(place.timeline.backend(), config, values);
    ending = Ending::kPublish;
    if (timing) end = timing->record_timed();
  } catch (...) {
    close_leases(leases, ending);
    throw;
  }
  close_leases(leases, ending);
  if (!timing) return;
  place.timeline.synchronize();
  *seconds = end->seconds_since(*start);
}

/// Returns false for an empty grid, which launches nothing, and otherwise throws.
[[gnu::cold]] bool refuse_geometry(const KernelState& kernel, const LaunchConfig& config) {
  const Dim3& grid = config.grid;
  if (grid.x < 0 || grid.y < 0 || grid.z < 0) refuse(kernel, "the grid has a negative extent");
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return false;
  refuse(kernel, "the block has no threads");
}

[[noreturn]] void refuse_device(const KernelState& kernel, const DeviceState& device) {
  refuse(kernel, "it was compiled for " + kernel.device->name() + ", and the stream is on " +
                     (kernel.device->name() == device.name() ? "another context of " : "") +
                     device.name());
}

[[gnu::noinline]] void add_strides(const HandleBase& handle, const Lease& lease,
                                   List<std::int64_t>& strides, List<KernelArgument>& values) {
  const std::size_t rank = handle.shape().rank();
  for (std::size_t axis = 0; axis < rank; ++axis)
    values.add({&strides.add(0), sizeof(std::int64_t)});
  strides_of(handle, lease, strides.all().last(rank));
}

template <template <class> class Array>
[[gnu::always_inline]] inline void launch_in(Room<Array>& room, const Place& place,
                                             const KernelState& kernel, const LaunchConfig& config,
                                             std::span<const LaunchArgument> arguments,
                                             double* seconds) {
  List operands(room.operands.data());
  List leases(room.leases.data());
  List pointers(room.pointers.data());
  for (const LaunchArgument& argument : arguments) {
    if (!argument.operand.handle) continue;
    if (!argument.operand.handle->is_dense() && !argument.passes_strides)
      refuse_view(kernel, &argument - arguments.data());
    operands.add(argument.operand);
    pointers.add(&leases.add({}));
  }
  open_leases(place, operands.all(), pointers.all());

  List strides(room.strides.data());
  List values(room.values.data());
  const Lease* lease = leases.all().data();
  for (const LaunchArgument& argument : arguments) {
    if (!argument.operand.handle) {
      values.add({argument.value, argument.size});
      continue;
    }
    values.add({static_cast<const void*>(&lease->data), sizeof(void*), true, lease->memory,
                lease->offset});
    if (argument.passes_strides) [[unlikely]]
      add_strides(*argument.operand.handle, *lease, strides, values);
    ++lease;
  }
  if (seconds || is_observed(place)) [[unlikely]]
    return launch_watched(place, kernel, config, operands.all(), pointers.all(), values.all(),
                          seconds);
  try {
    submit(place, *kernel.backend, config, values.all());
    if (capture_of(place.timeline) && may_use_other_memory(arguments)) [[unlikely]]
      Recorder::current()->note_other_memory();
  } catch (...) {
    close_leases(pointers.all(), Ending::kCancel);
    throw;
  }
  close_leases(pointers.all(), Ending::kPublish);
}

[[gnu::noinline]] void launch_many(std::size_t count, const Place& place, const KernelState& kernel,
                                   const LaunchConfig& config,
                                   std::span<const LaunchArgument> arguments, double* seconds) {
  Room<OnHeap> room{OnHeap<Operand>(count), OnHeap<Lease>(count), OnHeap<Lease*>(count),
                    OnHeap<std::int64_t>(count), OnHeap<KernelArgument>(count)};
  launch_in(room, place, kernel, config, arguments, seconds);
}

}  // namespace

void observe_launch(std::optional<Span>& span, const Place& place, const std::string& kernel,
                    std::span<const Operand> operands) {
  std::string names;
  for (const Operand& operand : operands) {
    if (!operand.handle->name().empty())
      names += (names.empty() ? "" : ", ") + operand.handle->name();
  }
  const Cause cause(names, 0, 0, &place.site);
  span.emplace(Activity{Activity::Kind::kLaunch, kernel}, &place.device, &place.timeline);
}

void launch(const Where& where, const Kernel& handle, const LaunchConfig& config,
            std::span<const LaunchArgument> arguments, double* seconds) {
  const Place place(where);
  const KernelState& kernel = *Handles::state(handle);
  if (kernel.device != &place.device) refuse_device(kernel, place.device);
  const auto is_positive = [](const Dim3& size) { return size.x > 0 && size.y > 0 && size.z > 0; };
  const bool runs =
      (is_positive(config.grid) && is_positive(config.block)) || refuse_geometry(kernel, config);
  if (seconds) [[unlikely]]
    timing_of(place);
  place.timeline.check();
  for (const Event& event : config.after) where.stream().wait(event);
  if (!runs) return;

  std::size_t count = arguments.size();
  for (const LaunchArgument& argument : arguments) {
    if (argument.passes_strides) count += argument.operand.handle->shape().rank();
  }
  // The backend reports a wrong count.
  if (count == kernel.numbers.size()) check_numbers(kernel, arguments);
  if (count > kMostOnStack) return launch_many(count, place, kernel, config, arguments, seconds);
  Room<OnStack> room;
  launch_in(room, place, kernel, config, arguments, seconds);
}

}  // namespace ferry::detail
