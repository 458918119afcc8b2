#include "ferry/tensor/launch.h"

#include <boost/container/small_vector.hpp>

#include "ferry/framework/error.h"
#include "ferry/tensor/detail/leases.h"

namespace ferry::detail {
namespace {

template <class T>
using List = boost::container::small_vector<T, 12>;

[[noreturn]] void refuse(const KernelState& kernel, const std::string& why) {
  throw Error(ErrorCode::kInvalidArgument, "cannot launch '" + kernel.name + "': " + why);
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

void launch(Where where, const Kernel& handle, const LaunchConfig& config,
            std::span<const LaunchArgument> arguments) {
  const Place place(where);
  const KernelState& kernel = *Handles::state(handle);
  if (kernel.device != &place.device) {
    refuse(kernel, "it was compiled for " + kernel.device->name() + ", and the stream is on " +
                       (kernel.device->name() == place.device.name() ? "another context of " : "") +
                       place.device.name());
  }
  const bool runs = check_geometry(kernel, config);
  place.timeline.check();
  for (const Event& event : config.after) place.timeline.wait(*Handles::state(event), Need::kData);
  if (!runs) return;

  List<Operand> operands;
  for (const LaunchArgument& argument : arguments) {
    if (argument.operand.tensor) operands.push_back(argument.operand);
  }
  List<Lease> leases(operands.size());
  List<Lease*> pointers;
  for (Lease& lease : leases) pointers.push_back(&lease);
  const std::span<Lease* const> all(pointers.data(), pointers.size());
  List<KernelArgument> values;
  values.reserve(arguments.size());

  open_leases(place, {operands.data(), operands.size()}, all);
  const Lease* lease = leases.data();
  for (const LaunchArgument& argument : arguments) {
    if (argument.operand.tensor) {
      values.push_back({&lease->data, sizeof(void*), true, lease->memory, lease->offset});
      ++lease;
    } else {
      values.push_back({argument.value, argument.size});
    }
  }
  try {
    kernel.backend->launch(place.timeline.backend(), config, {values.data(), values.size()});
  } catch (...) {
    close_leases(all, Ending::kCancel);
    throw;
  }
  close_leases(all, Ending::kPublish);
}

}  // namespace ferry::detail
