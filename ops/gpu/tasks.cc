#include "ferry/ops/gpu/tasks.h"

#include <optional>

#include "ferry/framework/backend.h"
#include "ferry/framework/extensions.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/generator.h"
#include "ferry/ops/gpu/repeats.h"
#include "ferry/ops/gpu/source.h"

namespace ferry::ops::gpu {
namespace {

using detail::Layout;
using detail::OpenTask;
using detail::Small;
using detail::Task;

/// Thrown out of a lookup in the device's cache, which would otherwise compile at once.
struct NotCompiled {};

class Launcher {
 public:
  Launcher(const Stream& stream, const Device& device, const Task& task)
      : where_(stream), device_(device), task_(task), target_(Target::of(device)) {}

  /// Which kernel to launch is known only once the operands are open. But compiling is too slow to
  /// do while they are open, and a tensor for partial results must be opened together with them. So
  /// when `attempt` lacks either, it closes the operands, and this loop supplies what was missing
  /// and tries again.
  void run() {
    while (!attempt()) {
      if (missing_partials_ != 0)
        partials_ =
            AnyTensor(DType::kUInt64, {std::exchange(missing_partials_, 0)}, "partial results");
      if (!missing_) continue;
      const auto make = [&] {
        return device_.compile(source_for(*task_.program, *missing_, target_), target_.options())
            .kernel(kernel_name(*missing_));
      };
      const Key key = key_of(*missing_);
      const Kernel kernel = device_.cached_kernel({key.data(), key.size()}, make);
      // A kernel that needs many registers may allow fewer threads than the device does.
      if (!target_.is_cuda && missing_->threads > 1 &&
          opencl::largest_block(kernel) < missing_->threads)
        target_.most_threads = missing_->threads / 2;
      missing_.reset();
    }
  }

 private:
  using Key = Small<char, 256>;

  Key key_of(const Variant& variant) const {
    constexpr std::string_view kPrefix = "ferry::ops ";
    Key key(kPrefix.begin(), kPrefix.end());
    key.insert(key.end(), task_.program->key.begin(), task_.program->key.end());
    variant.append_key(key);
    return key;
  }

  std::optional<Kernel> find(const Variant& variant) {
    const Key key = key_of(variant);
    try {
      Kernel kernel =
          device_.cached_kernel({key.data(), key.size()}, []() -> Kernel { throw NotCompiled(); });
      if (target_.is_cuda || variant.threads == 1 ||
          opencl::largest_block(kernel) >= variant.threads)
        return kernel;
    } catch (const NotCompiled&) {  // NOLINT(bugprone-empty-catch): as for one that is too large
    }
    missing_ = variant;
    return std::nullopt;
  }

  bool attempt() {
    OpenTask open(where_, task_, partials_ ? &*partials_ : nullptr);
    const Layout layout(task_, open);
    std::uint64_t addresses[detail::kMostOperands];
    for (std::size_t k = 0; k < layout.operands; ++k) {
      if (!task_.operands[k].view) continue;
      const ferry::detail::Lease& lease = open.lease(k);
      addresses[k] = target_.is_cuda ? reinterpret_cast<std::uintptr_t>(lease.data) : lease.offset;
    }
    const Mapping mapping(task_, layout, target_, {addresses, layout.operands});
    const std::optional<Kernel> kernel = find(mapping.variant);
    if (!kernel) return false;
    if (!mapping.variant.is_split) {
      launch(open, layout, mapping, *kernel);
    } else {
      const Mapping finish = mapping.finish(layout, target_);
      const std::optional<Kernel> second = find(finish.variant);
      if (!second || !has_partials(layout.rows * mapping.splits * partials_of(*task_.program)))
        return false;
      launch(open, layout, mapping, *kernel);
      launch(open, layout, finish, *second);
    }
    open->finish();
    return true;
  }

  bool has_partials(std::int64_t count) {
    if (partials_ && std::cmp_greater_equal(partials_->size(), count)) return true;
    missing_partials_ = count;
    return false;
  }

  std::uint64_t value_of(Argument argument, int k, int axis, const OpenTask& open,
                         const Layout& layout, const Mapping& mapping) const {
    const auto along = [&]() -> const Layout::Axis& {
      return axis < std::ssize(layout.folded) ? layout.folded[axis]
                                              : layout.kept[axis - layout.folded.size()];
    };
    switch (argument) {
      case Argument::kRows:
        return layout.rows;
      case Argument::kColumns:
        return layout.columns;
      case Argument::kSplits:
        return mapping.splits;
      case Argument::kExtent:
        return along().extent;
      case Argument::kMagic:
        return magic_for(along().extent);
      case Argument::kFirst:
        return layout.extras[k].first;
      case Argument::kOrigin:
        return open.lease(k).offset;
      case Argument::kGatherStride:
        return layout.extras[k].stride;
      case Argument::kGatherExtent:
        return layout.extras[k].extent;
      case Argument::kStride:
        return along().strides[k];
      case Argument::kNumber:
        break;
    }
    const detail::Value& number = task_.program->values[k];
    return task_.numbers[number.slot]->bytes_as(number.type);
  }

  void launch(OpenTask& open, const Layout& layout, const Mapping& mapping,
              const Kernel& kernel) const {
    const Variant& variant = mapping.variant;
    Small<std::uint64_t, 64> values;
    for_each_argument(*task_.program, variant, target_.is_cuda,
                      [&](Argument argument, int k, int axis) {
                        values.push_back(value_of(argument, k, axis, open, layout, mapping));
                      });
    Small<KernelArgument, detail::kMostOperands + 2> arguments;
    for (std::size_t k = 0; k <= layout.operands; ++k) {
      if (k < layout.operands ? !task_.operands[k].view : !variant.has_partials()) continue;
      const ferry::detail::Lease& lease = open.lease(k);
      // The kernel adds an operand's offset itself, which spares OpenCL a second build.
      arguments.push_back(
          {static_cast<const void*>(&lease.data), sizeof(void*), true, lease.memory, 0});
    }
    arguments.push_back({values.data(), values.size() * sizeof(std::uint64_t)});
    note_launch(task_, open, variant.has_partials() ? &*partials_ : nullptr, variant, kernel,
                mapping.grid, {values.data(), values.size()});
    open->launch(kernel, {mapping.grid, variant.threads}, {arguments.data(), arguments.size()});
  }

  const Where where_;
  const Device& device_;
  const Task& task_;
  Target target_;
  std::optional<Variant> missing_;
  std::int64_t missing_partials_ = 0;
  std::optional<AnyTensor> partials_;
};

}  // namespace

bool serves(const Device& device) {
  const std::string_view backend = device.hardware().backend;
  return backend == "cuda" || backend == "opencl";
}

bool try_run(const Stream& stream, const Device& device, const Task& task) {
  if (task.program->uses_doubles && !has_doubles(device)) return false;
  return runs_if_supported(stream, [&] {
    Launcher(stream, device, task).run();
    return true;
  });
}

}  // namespace ferry::ops::gpu
