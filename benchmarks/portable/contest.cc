#include "benchmarks/portable/contest.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <stdexcept>
#include <thread>

namespace compare {
namespace {

using Pass = std::function<void()>;

/// The seconds for each of `count` passes, enqueued back to back.
double time_passes(const ferry::Stream& stream, const Pass& pass, int count) {
  const auto all = [&] {
    for (int i = 0; i < count; ++i) pass();
    stream.synchronize();
  };
  return time_each(1, all) / count;
}

/// How many passes take about `seconds`. Also compiles the kernel and moves its data.
int passes_in(double seconds, const ferry::Stream& stream, const Pass& pass) {
  time_passes(stream, pass, 1);
  return std::clamp(static_cast<int>(seconds / time_passes(stream, pass, 1)), 2, 200);
}

/// The threads of OpenMP and of Ferry both spin after a loop, and would slow each other.
void let_threads_sleep(const ferry::Stream& stream) {
  if (stream.device().is_host()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

const Form& fastest(const ferry::Stream& stream, const Forms& forms) {
  if (forms.size() == 1) return forms[0];
  let_threads_sleep(stream);
  const Form* best = &forms[0];
  double least = std::numeric_limits<double>::infinity();
  // Every form runs the same number of passes, so that the wait at the end adds the same to each.
  const int count = passes_in(1e-3, stream, forms[0].run);
  // The first round includes loading the kernels, and any round may be disturbed.
  for (int round = 0; round < 3; ++round) {
    for (const Form& form : forms) {
      const double seconds = time_passes(stream, form.run, count);
      if (seconds >= least) continue;
      least = seconds;
      best = &form;
    }
  }
  return *best;
}

}  // namespace

void Contest::measure(const Pass& ours, const Forms& forms) const {
  const Form& best = fastest(stream, forms);
  const bool on_host = stream.device().is_host();
  const int count = passes_in(on_host ? 10e-3 : 3e-3, stream, best.run);
  const auto sampler = [&](const Pass& pass) {
    return [&] {
      let_threads_sleep(stream);
      if (on_host) time_passes(stream, pass, 1);
      return time_passes(stream, pass, count);
    };
  };
  Row described = row;
  described.baseline += ": " + best.name;
  table.measure(described, sampler(ours), sampler(best.run));
}

void Contest::require_all(const ferry::SharedTensor<int>& count, std::size_t size,
                          const Form& form) const {
  const auto access = count.read(ferry::host());
  const auto agreeing = static_cast<std::size_t>(access.span()[0]);
  if (agreeing == size) return;
  throw std::runtime_error(row.name + ": only " + std::to_string(agreeing) + " of " +
                           std::to_string(size) + " results agree with the baseline's (" +
                           form.name + ")");
}

}  // namespace compare
