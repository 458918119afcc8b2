// Runs a call on CUDA or OpenCL: finds the variant that suits it, and launches that.
#include <bit>
#include <cstring>

#include "ferry/backends/cuda/detail/driver.h"
#include "ferry/backends/opencl/detail/loader.h"
#include "ferry/backends/opencl/opencl.h"
#include "ferry/kernels/detail/compiled.h"
#include "ferry/kernels/detail/plan.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::detail::portable {
namespace {

Device device_of(const Place& place) { return Device(place.device.shared_from_this()); }

bool has_doubles(const Place& place, const Target& target) {
  return target.is_cuda || opencl::Context(device_of(place)).has_doubles();
}

bool has_wide_atomics(const Place& place, const Target& target) {
  if (target.is_nvidia) return true;
  namespace cl = opencl::detail;
  const auto extensions = cl::query<std::string>(
      cl::cl().clGetDeviceInfo, opencl::Context(device_of(place)).device_id(), cl::kExtensions);
  return extensions.find("cl_khr_int64_extended_atomics") != std::string::npos;
}

std::int64_t most_shared_bytes(const Place& place) {
  return cuda::detail::attribute(place.device.hardware().id, cuda::detail::kMaxSharedOptIn);
}

/// The arguments of an entry point, as source.h lays them out.
class Arguments {
 public:
  Arguments(const Call& call, const Operands& operands, const Plan& plan)
      : numbers_(call.program.most_numbers, boost::container::default_init) {
    std::int64_t* next = numbers_.data();
    for (int axis = 0; axis < call.site.axes; ++axis) {
      *next++ = call.box.begin[axis];
      *next++ = call.box.end[axis] - call.box.begin[axis];
    }
    const Dim3& grid = plan.config.grid;
    if (call.program.reduces) *next++ = grid.x * grid.y * grid.z;
    for (std::size_t p = 0; p < call.size(); ++p) {
      const auto& [role, type] = call.parameter(p);
      if (role == Role::kValue) {
        std::memcpy(next, call.arguments[p], type.dtype.size);
        next += (type.dtype.size + 7) / 8;
        continue;
      }
      add_pointer(operands[p]);
      *next++ = static_cast<std::int64_t>(operands[p].offset);
      const HandleBase* const handle = call.handle(p);
      for (int axis = 0; axis < type.rank; ++axis) {
        *next++ = handle ? operands.strides(p)[axis] : 0;
        *next++ = handle ? handle->shape().extents()[axis] : 0;
      }
    }
    if (call.program.reduces) add_pointer(operands[call.size()]);
    add({numbers_.data(), (next - numbers_.data()) * sizeof(std::int64_t)});
  }

  std::span<const KernelArgument> all() const { return {list_, count_}; }

 private:
  void add(const KernelArgument& argument) { std::construct_at(&list_[count_++], argument); }
  void add_pointer(const Lease& lease) {
    add({static_cast<const void*>(&lease.data), sizeof(void*), true, lease.memory, 0});
  }

  boost::container::small_vector<std::int64_t, 128> numbers_;
  std::size_t count_ = 0;
  union {
    KernelArgument list_[kMostParameters + 2];
  };
};

class Launcher {
 public:
  Launcher(const Place& place, const Call& call, const HandleBase* partials, const Target& target)
      : place_(place), call_(call), target_(target), operands_(call, partials) {}

  void run() {
    // The plan depends on the operands' addresses, which are known only once the operands are
    // acquired. Compiling is too slow to keep them open meanwhile, so `find` closes them first, and
    // this loop then starts again.
    for (;;) {
      operands_.open(place_);
      const Plan plan(call_, target_, operands_);
      IKernel* const first = find(plan.variant);
      if (!first) continue;
      if (!plan.variant.has_partials || target_.is_nvidia) return launch(plan, *first, nullptr);
      if (IKernel* const second = find(second_kernel())) return launch(plan, *first, second);
    }
  }

 private:
  Variant second_kernel() const {
    Variant variant{.most_threads = static_cast<std::uint16_t>(target_.most_threads),
                    .walks = target_.walks,
                    .is_second_kernel = true};
    for (std::size_t p = 0; p < call_.size(); ++p)
      variant.views[p].same_as = static_cast<std::uint8_t>(p);
    return variant;
  }

  /// The compiled kernel for `variant`. If there is none yet, this closes the operands, compiles
  /// it, and returns null so that `run` plans again. It also returns null, having lowered
  /// `Target::most_threads`, if the kernel cannot run with as many threads as the plan wants.
  IKernel* find(const Variant& variant) {
    const Compiled* const compiled = find_compiled(call_.program, place_.device, variant);
    if (compiled && compiled->most_threads >= variant.most_threads) [[likely]]
      return compiled->kernel;
    operands_.close(Ending::kCancel);
    const Dialect dialect{target_.is_cuda, target_.is_nvidia, has_doubles(place_, target_)};
    const std::size_t most =
        (compiled ? *compiled : compile(call_.program, device_of(place_), variant, dialect))
            .most_threads;
    if (most >= variant.most_threads) return nullptr;
    target_.most_threads =
        static_cast<std::int64_t>(std::bit_floor(std::max<std::size_t>(most, 1)));
    return nullptr;
  }

  void launch(const Plan& plan, IKernel& first, IKernel* second) {
    const Arguments arguments(call_, operands_, plan);
    {
      std::optional<Span> span;
      if (is_observed(place_)) [[unlikely]]
        observe_launch(span, place_, call_.site.definition.name, operands_.all());
      submit(place_, first, plan.config, arguments.all());
      try {
        if (second) submit(place_, *second, {1, target_.most_threads}, arguments.all());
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
};

}  // namespace

void run_on_device(const Place& place, const Call& call) {
  Target target(place.device.hardware(), call.program);
  if (target.is_cuda && call.program.accumulates)
    target.shared_bytes = most_shared_bytes(place) - kSharedBytesToReduce;
  if (call.program.uses_doubles && !has_doubles(place, target))
    throw Error(ErrorCode::kUnsupported, "the device has no doubles");
  if (call.program.uses_wide_atomics && !has_wide_atomics(place, target))
    throw Error(ErrorCode::kUnsupported, "the device has no atomics of 64 bits");
  if (call.program.reduces) target.most_blocks = most_blocks_to_reduce(call, target);
  if (!call.program.reduces || target.most_blocks == 1)
    return Launcher(place, call, nullptr, target).run();
  const auto results = std::ranges::count_if(call.site.parameters, is_result, &Parameter::role);
  const SharedTensor<std::uint64_t> partials({1 + results * target.most_blocks}, "partial results");
  Launcher(place, call, &partials, target).run();
}

}  // namespace ferry::detail::portable
