#include "tests/model/runner.h"

#include <future>

#include "tests/model/actor.h"

namespace ferry::model {
namespace {

std::optional<std::string> run_thread(const World& world, Commons& commons, const Program& program,
                                      Trace trace) {
  std::size_t at = 0;
  try {
    Actor actor(world, commons, program, trace);
    for (; at < program.steps.size(); ++at) {
      if (program.steps[at].thread == trace.thread) actor.run(program.steps[at]);
    }
    actor.finish();
    return std::nullopt;
  } catch (const std::exception& error) {
    return text_of("step ", at, ": ", error.what());
  }
}

}  // namespace

std::optional<std::string> run(const World& world, const Program& program, bool traces) {
  for (const Device& device : world.devices) device.set_memory_budget(UINT64_MAX);
  Commons commons(program.views != Views::kManyShapes);
  std::vector<std::future<std::optional<std::string>>> threads(program.threads);
  for (int i = 0; i < program.threads; ++i) {
    threads[i] = std::async(std::launch::async, run_thread, std::cref(world), std::ref(commons),
                            std::cref(program), Trace{traces, i});
  }
  std::optional<std::string> failure;
  for (auto& thread : threads) {
    if (auto found = thread.get()) failure = std::move(found);
  }
  try {
    if (!failure) commons.check_totals();
    for (const Device& device : world.devices) device.synchronize();
  } catch (const std::exception& error) {
    if (!failure) failure = text_of("the end: ", error.what());
  }
  return failure;
}

}  // namespace ferry::model
