#include "ferry/ops/detail/task.h"

#include "ferry/ops/detail/implementations.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/repeats.h"
#include "ferry/ops/gpu/tasks.h"
#include "ferry/ops/host/tasks.h"

namespace ferry::ops::detail {
namespace {

void run_task(const Stream& stream, const Task& task) {
  const Device device = stream.device();
  if (cpu::serves(device)) return cpu::run(stream, task);
  if (gpu::serves(device) && gpu::try_run(stream, device, task)) return;
  gpu::note_other_work();
  cpu::run(host(), task);
  note_fallback(task.name, device);
}

}  // namespace

bool runs_tasks(const Device& device) { return cpu::serves(device) || gpu::serves(device); }

void run_plan(const char* name, const Stream& stream, const std::shared_ptr<const Plan>& plan,
              const Region& region, std::span<const Input> inputs,
              std::span<const Number* const> numbers, std::span<const AnyView* const> outputs) {
  std::vector<AnyView> temporaries(plan->temporaries.size());
  for (std::size_t p = 0; p < plan->parts.size(); ++p) {
    const Plan::Part& part = plan->parts[p];
    Task task{name, {plan, &part.program}, region};
    for (const auto [index, is_temporary] : part.inputs)
      task.operands.push_back(is_temporary ? Input{&temporaries[index], kNoAxis} : inputs[index]);
    for (const auto [index, is_temporary] : part.outputs) {
      if (is_temporary) {
        temporaries[index] = AnyTensor(dtype_for(plan->temporaries[index].stored), region.shape,
                                       "part of a long formula");
      }
      task.operands.push_back({is_temporary ? &temporaries[index] : outputs[index], kNoAxis});
    }
    for (const std::int32_t index : part.numbers) task.numbers.push_back(numbers[index]);
    run_task(stream, task);
    for (const auto [index, is_temporary] : part.inputs) {
      if (is_temporary && plan->temporaries[index].last_part == p) temporaries[index] = {};
    }
  }
}

}  // namespace ferry::ops::detail
