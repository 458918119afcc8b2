#include "ferry/tensor/launch.h"

#include <memory>

#include "ferry/framework/error.h"
#include "ferry/tensor/detail/acquire.h"

namespace ferry::detail {
namespace {

/// Uninitialised room, on the stack unless there is much of it. A small vector costs a tenth of
/// what Ferry adds to a launch.
template <class T>
class List {
 public:
  explicit List(std::size_t capacity) {
    if (capacity <= kOnStack) return;
    heap_ = std::make_unique<T[]>(capacity);
    items_ = heap_.get();
  }
  T& add(const T& item) noexcept { return *std::construct_at(items_ + size_++, item); }
  std::span<T> all() const noexcept { return {items_, size_}; }

 private:
  static constexpr std::size_t kOnStack = 16;
  union {
    T stack_[kOnStack];
  };
  std::unique_ptr<T[]> heap_;
  T* items_ = stack_;
  std::size_t size_ = 0;
};

[[noreturn]] void refuse(const KernelState& kernel, const std::string& why) {
  throw Error(ErrorCode::kInvalidArgument, "cannot launch '" + kernel.name + "': " + why);
}

[[noreturn]] void refuse_view(const KernelState& kernel, std::ptrdiff_t argument) {
  refuse(kernel, "argument " + std::to_string(argument + 1) +
                     " is a view that is not dense; pass its request with_strides()");
}

ITiming& timing_of(const Place& place) {
  auto* timing = find_extension<ITiming>(place.timeline.backend());
  if (!timing) throw Error(ErrorCode::kUnsupported, place.device.name() + " cannot time its work");
  return *timing;
}

void observe(std::optional<Span>& span, const Place& place, const KernelState& kernel,
             std::span<const Operand> operands) {
  std::string names;
  for (const Operand& operand : operands) {
    if (!operand.handle->name().empty())
      names += (names.empty() ? "" : ", ") + operand.handle->name();
  }
  const Cause cause(names, 0, 0, &place.site);
  span.emplace(Activity{Activity::Kind::kLaunch, kernel.name}, &place.device, &place.timeline);
}

/// The end of a launch that is timed, or shown to the trace or a profiler. It is apart to keep the
/// code of every other launch short.
[[gnu::noinline]] void launch_watched(const Place& place, const KernelState& kernel,
                                      const LaunchConfig& config, std::span<const Operand> operands,
                                      std::span<Lease* const> leases,
                                      std::span<const KernelArgument> values, ITiming* timing,
                                      double* seconds) {
  std::shared_ptr<ITimedEvent> start;
  std::shared_ptr<ITimedEvent> end;
  Ending ending = Ending::kCancel;
  try {
    std::optional<Span> span;
    if (place.device.observed()) observe(span, place, kernel, operands);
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

/// Whether there is anything to run.
bool check_geometry(const KernelState& kernel, const LaunchConfig& config) {
  const Dim3& grid = config.grid;
  const Dim3& block = config.block;
  if (grid.x < 0 || grid.y < 0 || grid.z < 0) refuse(kernel, "the grid has a negative extent");
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return false;
  if (block.x < 1 || block.y < 1 || block.z < 1) refuse(kernel, "the block has no threads");
  return true;
}

}  // namespace

void launch(const Where& where, const Kernel& handle, const LaunchConfig& config,
            std::span<const LaunchArgument> arguments, double* seconds) {
  const Place place(where);
  const KernelState& kernel = *Handles::state(handle);
  if (kernel.device != &place.device) {
    refuse(kernel, "it was compiled for " + kernel.device->name() + ", and the stream is on " +
                       (kernel.device->name() == place.device.name() ? "another context of " : "") +
                       place.device.name());
  }
  const bool runs = check_geometry(kernel, config);
  ITiming* const timing = seconds ? &timing_of(place) : nullptr;
  place.timeline.check();
  for (const Event& event : config.after) place.timeline.wait(*Handles::state(event), Need::kData);
  if (!runs) return;

  List<Operand> operands(arguments.size());
  List<Lease> leases(arguments.size());
  List<Lease*> pointers(arguments.size());
  std::size_t stride_count = 0;
  for (const LaunchArgument& argument : arguments) {
    const HandleBase* const handle = argument.operand.handle;
    if (!handle) continue;
    if (argument.passes_strides) {
      stride_count += handle->shape().rank();
    } else if (!handle->is_dense()) {
      refuse_view(kernel, &argument - arguments.data());
    }
    operands.add(argument.operand);
    pointers.add(&leases.add({}));
  }
  List<std::int64_t> strides(stride_count);
  List<KernelArgument> values(arguments.size() + stride_count);
  const std::span<Lease* const> all = pointers.all();

  open_leases(place, operands.all(), all);
  const Lease* lease = leases.all().data();
  for (const LaunchArgument& argument : arguments) {
    const HandleBase* const handle = argument.operand.handle;
    if (!handle) {
      values.add({argument.value, argument.size});
      continue;
    }
    values.add({static_cast<const void*>(&lease->data), sizeof(void*), true, lease->memory,
                lease->offset});
    if (argument.passes_strides) {
      const std::size_t rank = handle->shape().rank();
      for (std::size_t axis = 0; axis < rank; ++axis)
        values.add({&strides.add(0), sizeof(std::int64_t)});
      strides_of(*handle, *lease, strides.all().last(rank));
    }
    ++lease;
  }
  if (timing || place.device.observed()) [[unlikely]]
    return launch_watched(place, kernel, config, operands.all(), all, values.all(), timing,
                          seconds);
  try {
    kernel.backend->launch(place.timeline.backend(), config, values.all());
  } catch (...) {
    close_leases(all, Ending::kCancel);
    throw;
  }
  close_leases(all, Ending::kPublish);
}

}  // namespace ferry::detail
