// Runs a call on CUDA or OpenCL: compiles the variant that suits it, and launches that.
#include <bit>
#include <cstring>

#include "ferry/backends/opencl/opencl.h"
#include "ferry/kernels/detail/plan.h"
#include "ferry/kernels/detail/source.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::detail::portable {
namespace {

Device device_of(const Place& place) { return Device(place.device.shared_from_this()); }

bool has_doubles(const Place& place, const Target& target) {
  return target.is_cuda || opencl::Context(device_of(place)).has_doubles();
}

[[gnu::cold]] void compile(const Place& place, const Target& target, const Program& program,
                           const Variant& variant) {
  const Device device = device_of(place);
  const auto build = [&](bool finds_lines) {
    const Dialect dialect{target.is_cuda, target.is_nvidia, has_doubles(place, target),
                          finds_lines};
    // Some drivers print their warnings. NVRTC takes a struct's members for the host's by default.
    std::vector<std::string> options{"-w"};
    if (target.is_cuda) options.insert(options.end(), {"-std=c++20", "-default-device"});
    return device.compile(source_for(program, variant, dialect), options)
        .kernel(entry_name(program, variant));
  };
  device.cached_kernel(variant.key(program.usages.size()), [&] {
    // The user's file is read only after a failure, to put the error on the right line.
    for (bool finds_lines = false;; finds_lines = true) {
      try {
        return build(finds_lines);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kCompile) throw;
        if (finds_lines) {
          throw Error(ErrorCode::kCompile, describe(program.site) + " does not compile for " +
                                               device.name() + ": " + error.what());
        }
      }
    }
  });
}

/// The arguments of an entry point, as source.h lays them out.
class Arguments {
 public:
  Arguments(const Call& call, const Operands& operands, std::span<const ViewStrides> strides,
            const Plan& plan) {
    for (int axis = 0; axis < call.site.axes; ++axis) {
      numbers_.push_back(call.box.begin[axis]);
      numbers_.push_back(call.box.end[axis] - call.box.begin[axis]);
    }
    const Dim3& grid = plan.config.grid;
    if (call.program.reduces) numbers_.push_back(grid.x * grid.y * grid.z);
    for (std::size_t p = 0; p < call.size(); ++p) {
      const auto& [role, type] = call.parameter(p);
      if (role == Role::kValue) {
        const std::size_t at = numbers_.size();
        numbers_.resize(at + (type.dtype.size + 7) / 8);
        std::memcpy(&numbers_[at], call.arguments[p], type.dtype.size);
        continue;
      }
      add_pointer(operands[p]);
      numbers_.push_back(static_cast<std::int64_t>(operands[p].offset));
      const HandleBase* const handle = call.handle(p);
      for (int axis = 0; axis < type.rank; ++axis)
        numbers_.push_back(handle ? strides[p][axis] : 0);
      for (int axis = 0; axis < type.rank; ++axis)
        numbers_.push_back(handle ? handle->shape().extents()[axis] : 0);
    }
    if (call.program.reduces) add_pointer(operands[call.size()]);
    list_.push_back({numbers_.data(), numbers_.size() * sizeof(std::int64_t)});
  }

  std::span<const KernelArgument> all() const { return {list_.data(), list_.size()}; }

 private:
  void add_pointer(const Lease& lease) {
    list_.push_back({static_cast<const void*>(&lease.data), sizeof(void*), true, lease.memory, 0});
  }

  boost::container::small_vector<std::int64_t, 64> numbers_;
  PerParameter<KernelArgument> list_;
};

class Launcher {
 public:
  Launcher(const Place& place, const Call& call, const HandleBase* partials, const Target& target)
      : place_(place),
        call_(call),
        target_(target),
        operands_(call, partials),
        strides_(call.size(), boost::container::default_init) {}

  void run() {
    // The plan depends on where the elements are, which is known only once they are acquired. But
    // compiling is too slow to hold them meanwhile, so after it everything starts again.
    for (;;) {
      operands_.open(place_);
      for (std::size_t p = 0; p < call_.size(); ++p) {
        const int rank = call_.parameter(p).type.rank;
        if (rank > 0 && call_.handle(p))
          strides_of(*call_.handle(p), operands_[p], std::span(strides_[p]).first(rank));
      }
      const Plan plan(call_, target_, operands_, {strides_.data(), strides_.size()});
      const KernelState* const first = find(plan.variant);
      if (!first) continue;
      if (!plan.variant.has_partials) return launch(plan, *first, nullptr);
      if (const KernelState* const second = find(second_kernel()))
        return launch(plan, *first, second);
    }
  }

 private:
  Variant second_kernel() const {
    Variant variant{.program = call_.program.id,
                    .most_threads = static_cast<std::uint16_t>(target_.most_threads),
                    .walks = target_.walks,
                    .is_second_kernel = true};
    for (std::size_t p = 0; p < call_.size(); ++p)
      variant.views[p].same_as = static_cast<std::uint8_t>(p);
    return variant;
  }

  /// If it is not ready, this closes the operands, prepares for the next attempt, and returns null.
  const KernelState* find(const Variant& variant) {
    KernelState* const kernel = place_.device.modules().find_kernel(variant.key(call_.size()));
    if (!kernel) [[unlikely]] {
      operands_.close(Ending::kCancel);
      compile(place_, target_, call_.program, variant);
      return nullptr;
    }
    if (target_.is_cuda) return kernel;
    const std::size_t most = opencl::largest_block(Kernel({std::shared_ptr<void>(), kernel}));
    if (most >= variant.most_threads) return kernel;
    operands_.close(Ending::kCancel);
    target_.most_threads =
        static_cast<std::int64_t>(std::bit_floor(std::max<std::size_t>(most, 1)));
    return nullptr;
  }

  void launch(const Plan& plan, const KernelState& first, const KernelState* second) {
    const Arguments arguments(call_, operands_, {strides_.data(), strides_.size()}, plan);
    IStream& stream = place_.timeline.backend();
    {
      std::optional<Span> span;
      if (place_.device.observed()) [[unlikely]]
        observe_launch(span, place_, call_.site.definition.name, operands_.all());
      first.backend->launch(stream, plan.config, arguments.all());
      try {
        if (second) second->backend->launch(stream, {1, target_.most_threads}, arguments.all());
      } catch (...) {
        operands_.abandon();
        throw;
      }
    }
    operands_.close(Ending::kPublish);
  }

  const Place& place_;
  const Call& call_;
  Target target_;
  Operands operands_;
  PerParameter<ViewStrides> strides_;
};

}  // namespace

void run_on_device(const Place& place, const Call& call) {
  const Target target(place.device.hardware());
  if (call.program.uses_doubles && !has_doubles(place, target))
    throw Error(ErrorCode::kUnsupported, "the device has no doubles");
  const std::int64_t blocks = call.program.reduces ? most_blocks_to_reduce(call, target) : 1;
  if (blocks == 1) return Launcher(place, call, nullptr, target).run();
  const auto results = std::ranges::count_if(call.site.parameters, is_result, &Parameter::role);
  const SharedTensor<std::uint64_t> partials({results * blocks}, "partial results");
  Launcher(place, call, &partials, target).run();
}

}  // namespace ferry::detail::portable
