// Times a portable kernel against the fastest form of its baseline, and checks that they agree.
#pragma once

#include <functional>
#include <string>

#include "benchmarks/portable/baselines.h"
#include "benchmarks/portable/inputs.h"
#include "benchmarks/table.h"
#include "ferry/kernels/kernels.h"

namespace compare {

// It counts the elements that agree, so that a reduction that loses its result fails the check.
FERRY_GENERIC_KERNEL(count_close, (T),
                     (In(T, 1, x), In(T, 1, y), Value(float, tolerance), Sum(int, count)), (i),
                     { count += x(i) - y(i) <= tolerance && y(i) - x(i) <= tolerance ? 1 : 0; });

/// Where each side leaves its result.
template <class T>
struct Results {
  Results(const ferry::Shape& shape, float largest_difference)
      : ours(shape), theirs(shape), tolerance(largest_difference) {}

  ferry::SharedTensor<T> ours;
  ferry::SharedTensor<T> theirs;
  float tolerance;
  bool accumulate = false;  // Whether a pass adds to what is there.
};

/// One row.
struct Contest {
  /// Measures the row. Then throws `std::runtime_error` if any form's result is not that of `ours`.
  template <class T>
  void run(const Results<T>& results, const std::function<void()>& ours, const Forms& forms) const {
    // Results that are overwritten start out different, so that an element left out is noticed.
    const auto reset_ours = [&] { randomize(stream, results.ours, 11); };
    const auto reset_theirs = [&] {
      randomize(stream, results.theirs, results.accumulate ? 11 : 12);
    };
    reset_ours();
    reset_theirs();
    measure(ours, forms);

    reset_ours();
    ours();
    const ferry::SharedTensor<int> count({1});
    for (const Form& form : forms) {
      reset_theirs();
      form.run();
      ferry::parallel_reduce(stream, {results.ours.size()}, count_close, flat(results.ours),
                             flat(results.theirs), results.tolerance, count);
      require_all(count, results.ours.size(), form);
    }
  }

  void measure(const std::function<void()>& ours, const Forms& forms) const;
  void require_all(const ferry::SharedTensor<int>& count, std::size_t size, const Form& form) const;

  Table& table;
  Row row;  // The name of the fastest form is added to `row.baseline`.
  ferry::Stream stream;
  Baselines& baselines;
};

}  // namespace compare
