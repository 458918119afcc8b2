#include "ferry/kernels/detail/compiled.h"

#include "ferry/backends/opencl/opencl.h"
#include "ferry/kernels/detail/call.h"

namespace ferry::detail::portable {
namespace {

constexpr char kWhatIsPortable[] =
    "\nA device knows the kernel's parameters, what FERRY_FUNCTION, FERRY_STRUCT and "
    "FERRY_CONSTANT "
    "define, and the part of C++ that the manual lists under \"What a body may contain\".";

Kernel build(const Program& program, const Device& device, const Variant& variant,
             Dialect dialect) {
  // The user's file is read only after a failure, to put the error on the right line.
  for (;; dialect.finds_lines = true) {
    try {
      return device.compile(source_for(program, variant, dialect), options_for(dialect))
          .kernel(entry_name(program, variant));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kCompile) throw;
      if (dialect.finds_lines) {
        throw Error(ErrorCode::kCompile, describe(program.site) + " does not compile for " +
                                             device.name() + ": " + error.what() + kWhatIsPortable);
      }
    }
  }
}

}  // namespace

const Compiled& compile(Program& program, const Device& device, const Variant& variant,
                        Dialect dialect) {
  const Kernel kernel = build(program, device, variant, dialect);
  const std::shared_ptr<DeviceState>& state = Handles::state(device);
  auto* const entry =
      new Compiled{state.get(),
                   state,
                   std::string(variant.key(program.site.parameters.size())),
                   &backend_of_kernel(kernel),
                   dialect.is_cuda ? variant.most_threads : opencl::largest_block(kernel),
                   program.compiled};
  while (!program.compiled.compare_exchange_weak(entry->next, entry)) {
  }
  return *entry;
}

}  // namespace ferry::detail::portable
