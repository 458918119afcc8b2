#include "ferry/tensor/any_acquire.h"

namespace ferry {

struct detail::AnyRequests {
  static Operand operand(const AnyRequest& request) noexcept {
    return {&request.tensor_, request.mode_};
  }
};

std::vector<Access<std::byte>> acquire_all(const Where& where,
                                           std::span<const AnyRequest> requests) {
  std::vector<Access<std::byte>> accesses(requests.size());
  std::vector<detail::Operand> operands(requests.size());
  std::vector<detail::Lease*> leases(requests.size());
  for (std::size_t i = 0; i < requests.size(); ++i) {
    operands[i] = detail::AnyRequests::operand(requests[i]);
    leases[i] = detail::Guards::of(accesses[i]);
  }
  detail::acquire(where, operands, leases);
  return accesses;
}

void launch_with(const Where& where, const Kernel& kernel, const LaunchConfig& config,
                 std::span<const AnyArgument> arguments) {
  std::vector<detail::LaunchArgument> list(arguments.size());
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (const auto* bytes = std::get_if<std::vector<std::byte>>(&arguments[i])) {
      list[i].value = bytes->data();
      list[i].size = bytes->size();
    } else {
      list[i].operand = detail::AnyRequests::operand(std::get<AnyRequest>(arguments[i]));
    }
  }
  detail::launch(where, kernel, config, list, nullptr);
}

}  // namespace ferry
