#include "ferry/tensor/detail/graph/kernel_command.h"

#include <cstring>

namespace ferry::detail {
namespace {

struct KeptArgument {
  /// A value's bytes. They are kept in words, in case the backend reads them as its own type.
  std::vector<std::uint64_t> words;
  std::size_t size = 0;
  bool is_tensor = false;
  /// For a tensor: its index among the command's operands, and what the caller had added to the
  /// lease's address and offset.
  std::size_t operand = Command::kNoOperand;
  std::uintptr_t added_to_address = 0;
  std::size_t added_to_offset = 0;
};

void launch(IKernel& kernel, const LaunchConfig& config, std::span<const KeptArgument> kept,
            IStream& stream, const Locations& at) {
  boost::container::small_vector<std::uintptr_t, 16> addresses(kept.size());
  boost::container::small_vector<KernelArgument, 16> arguments(kept.size());
  std::uint64_t settled = 0;
  for (std::size_t i = 0; i < kept.size(); ++i) {
    arguments[i] = {kept[i].words.data(), kept[i].size, kept[i].is_tensor};
    if (kept[i].operand == Command::kNoOperand) continue;
    const Location& location = at[kept[i].operand];
    addresses[i] = reinterpret_cast<std::uintptr_t>(location.data) + kept[i].added_to_address;
    arguments[i] = {&addresses[i], sizeof(void*), true, location.memory,
                    location.offset + kept[i].added_to_offset};
    if (location.is_settled && i < 64) settled |= std::uint64_t{1} << i;
  }
  const std::span<const KernelArgument> all(arguments.data(), arguments.size());
  auto* const early = find_extension<IEarlyStart>(kernel);
  early ? early->launch_early(stream, config, all, settled) : kernel.launch(stream, config, all);
}

}  // namespace

Command kernel_command(IKernel& kernel, const LaunchConfig& config,
                       std::span<const KernelArgument> arguments,
                       std::span<const std::shared_ptr<CapturedLease>> open) {
  Command command;
  std::vector<KeptArgument> kept;
  for (const KernelArgument& argument : arguments) {
    KeptArgument& one = kept.emplace_back(KeptArgument{
        std::vector<std::uint64_t>(argument.size / 8 + 1), argument.size, argument.is_tensor});
    if (argument.size != 0) std::memcpy(one.words.data(), argument.value, argument.size);
    const auto lease = std::ranges::find_if(
        open, [&](const auto& other) { return &other->placeholder == argument.memory; });
    if (lease == open.end()) continue;
    one.operand = command.operands.size();
    one.added_to_address = one.words[0] - (*lease)->address;
    one.added_to_offset = argument.offset - (*lease)->offset;
    command.operands.push_back((*lease)->operand);
  }
  // `config.after` is left out, because the launch of the graph waits for those events first.
  command.on_stream = [&kernel,
                       geometry = LaunchConfig{config.grid, config.block, config.shared_bytes},
                       kept = std::move(kept)](const Stream& on, const Locations& at) {
    launch(kernel, geometry, kept, backend_of(on), at);
  };
  return command;
}

}  // namespace ferry::detail
