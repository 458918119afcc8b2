#include "ferry/tensor/any_acquire.h"

#include "ferry/framework/error.h"

namespace ferry {

struct detail::AnyRequests {
  static const HandleBase& handle(const AnyRequest& request) noexcept {
    const auto* const tensor = std::get_if<AnyTensor>(&request.handle_);
    return tensor ? static_cast<const HandleBase&>(*tensor)
                  : *std::get_if<AnyView>(&request.handle_);
  }
  static Operand operand(const AnyRequest& request) noexcept {
    return {&handle(request), request.mode_};
  }
  static bool passes_strides(const AnyRequest& request) noexcept { return request.passes_strides_; }
};

AnyRequest::Handle AnyRequest::hold(const detail::ViewBase& view) {
  return view.is_dense() ? Handle(AnyTensor::from_dense(view))
                         : Handle(std::in_place_type<AnyView>, view);
}

const AnyTensor& AnyRequest::tensor() const {
  if (const auto* const dense = std::get_if<AnyTensor>(&handle_)) return *dense;
  throw Error(ErrorCode::kInvalidShape, "the request is of a strided view of " +
                                            to_string(view().shape()) +
                                            ", where a tensor is needed");
}

AnyView AnyRequest::view() const { return detail::AnyRequests::handle(*this); }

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
  detail::launch_with_numbers(where, kernel, config, arguments, {});
}

void detail::launch_with_numbers(const Where& where, const Kernel& kernel,
                                 const LaunchConfig& config, std::span<const AnyArgument> arguments,
                                 std::span<const Number> numbers) {
  std::vector<detail::LaunchArgument> list(arguments.size());
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (const auto* bytes = std::get_if<std::vector<std::byte>>(&arguments[i])) {
      list[i].value = bytes->data();
      list[i].size = bytes->size();
      if (!numbers.empty()) list[i].number = numbers[i];
    } else {
      const auto& request = std::get<AnyRequest>(arguments[i]);
      list[i].operand = detail::AnyRequests::operand(request);
      list[i].passes_strides = detail::AnyRequests::passes_strides(request);
    }
  }
  detail::launch(where, kernel, config, list, nullptr);
}

}  // namespace ferry
