// Formulas on the host. They run step by step over tiles that stay in the first-level cache, so
// memory is passed over once.
#include <algorithm>
#include <cmath>

#include "ferry/ops/detail/steps.h"
#include "ferry/ops/host/cpu.h"

namespace ferry::ops::cpu {
namespace {

using Step = Expr::Step;

constexpr std::int64_t kTile = 512;

/// A formula with addresses in place of tensors.
template <class T>
class Program {
 public:
  Program(const Formula& formula, const std::vector<Access<std::byte>>& accesses)
      : formula_(formula) {
    for (std::size_t i = 0; i < formula.inputs.size(); ++i) {
      data_.push_back(accesses[i].data());
      // A stream must not own tensors: their last handle could wait for that stream.
      formula_.inputs[i].tensor = AnyTensor(formula.inputs[i].tensor.dtype(), {0});
    }
    std::int64_t depth = 0;
    for (const char step : formula.code)
      depth_ = std::max(depth_, depth += 1 - detail::arity(step));
  }

  double cost() const { return static_cast<double>(formula_.size) * formula_.code.size(); }

  /// Calls `take(first, count, values)` for each tile of [begin, end).
  template <class Take>
  void run(std::int64_t begin, std::int64_t end, std::vector<T>& stack, Take take) const {
    stack.resize((depth_ + 2) * kTile);
    for (std::int64_t first = begin; first < end; first += kTile) {
      const std::int64_t count = std::min(kTile, end - first);
      auto use = formula_.uses.begin();
      auto number = formula_.numbers.begin();
      T* next = stack.data();
      for (const char step : formula_.code) {
        next -= detail::arity(step) * kTile;
        if (static_cast<Step>(step) == Step::kTensor) {
          load(*use++, first, count, next);
        } else if (static_cast<Step>(step) == Step::kNumber) {
          std::fill_n(next, count, static_cast<T>(*number++));
        } else if (static_cast<Step>(step) == Step::kColumn) {
          for (std::int64_t i = 0; i < count; ++i) next[i] = (first + i) % formula_.columns;
        } else {
          kernels<T>().step(step, count, next, next + kTile, next + 2 * kTile);
        }
        next += kTile;
      }
      take(first, count, stack.data());
    }
  }

 private:
  void load(int which, std::int64_t first, std::int64_t count, T* tile) const {
    const Formula::Input& input = formula_.inputs[which];
    if (input.tensor.dtype() == DType::kInt32)
      return load(input, static_cast<const int*>(data_[which]), first, count, tile);
    load(input, static_cast<const T*>(data_[which]), first, count, tile);
  }

  template <class Stored>
  static void load(const Formula::Input& input, const Stored* data, std::int64_t first,
                   std::int64_t count, T* tile) {
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t at = first + done;
      std::int64_t index = input.is_dense ? at : 0;
      for (const Formula::Term& term : input.terms)
        index += at / term.divisor % term.extent * term.stride;
      // The innermost term says for how long the index goes up by one, or stays.
      const Formula::Term inner =
          input.terms.empty() ? Formula::Term{INT64_MAX, 1, 0} : input.terms.front();
      const std::int64_t period = inner.divisor == 1 ? inner.extent : inner.divisor;
      const std::int64_t run = std::min(count - done, period - at % period);
      input.is_dense || inner.divisor == 1
          ? std::copy_n(data + index, run, tile + done)
          : std::fill_n(tile + done, run, static_cast<T>(data[index]));
      done += run;
    }
  }

  Formula formula_;
  std::vector<const void*> data_;
  std::int64_t depth_ = 0;
};

std::vector<Access<std::byte>> open_all(const Stream& stream, const Formula& formula,
                                        const AnyTensor& out) {
  std::vector<AnyRequest> requests;
  requests.reserve(formula.inputs.size() + 1);
  for (const Formula::Input& input : formula.inputs) requests.emplace_back(read(input.tensor));
  requests.push_back(
      output(out, std::ranges::any_of(formula.inputs, [&](const Formula::Input& input) {
               return input.tensor.aliases(out);
             })));
  return acquire_all(stream, requests);
}

template <class T>
void map(T /*type*/, const Stream& stream, const Map& op) {
  const auto accesses = open_all(stream, op.formula, op.out);
  stream.enqueue([program = Program<T>(op.formula, accesses), size = op.formula.size,
                  out = as<T>(accesses.back())] {
    share(size, threads_for(program.cost()),
          [&](std::int64_t, std::int64_t begin, std::int64_t end) {
            std::vector<T> stack;
            program.run(begin, end, stack,
                        [&](std::int64_t first, std::int64_t count, const T* values) {
                          std::copy_n(values, count, out + first);
                        });
          });
  });
}

struct Partial {
  /// Takes one from further along.
  void merge(Reduce::Kind kind, Partial later) {
    if (kind == Reduce::Kind::kSum) {
      value += later.value;
    } else if (later.index >= 0 && (index < 0 || (!std::isnan(value) && !(later.value <= value)))) {
      *this = later;
    }
  }

  double value = 0;
  std::int64_t index = -1;
};

template <class T>
Partial reduce_range(const Program<T>& program, Reduce::Kind kind, std::int64_t begin,
                     std::int64_t end, std::vector<T>& stack) {
  Partial result;
  program.run(begin, end, stack, [&](std::int64_t first, std::int64_t count, const T* values) {
    if (kind == Reduce::Kind::kSum) return result.merge(kind, {kernels<T>().sum(count, values)});
    for (std::int64_t i = 0; i < count; ++i) result.merge(kind, {values[i], first + i});
  });
  return result;
}

template <class T>
void reduce(T /*type*/, const Stream& stream, const Reduce& op) {
  const auto accesses = open_all(stream, op.formula, op.out);
  const auto rows = static_cast<std::int64_t>(op.out.size());
  stream.enqueue([program = Program<T>(op.formula, accesses), kind = op.kind, rows,
                  length = op.formula.size / rows,
                  out = static_cast<void*>(accesses.back().data())] {
    const std::int64_t threads = threads_for(program.cost());
    share(rows, threads, [&](std::int64_t, std::int64_t first_row, std::int64_t end_row) {
      std::vector<T> stack;
      for (std::int64_t row = first_row; row < end_row; ++row) {
        Partial total;
        if (rows == 1) {
          std::vector<Partial> partials(threads);
          share(length, threads, [&](std::int64_t part, std::int64_t begin, std::int64_t end) {
            std::vector<T> own;
            partials[part] = reduce_range(program, kind, begin, end, own);
          });
          for (const Partial& partial : partials) total.merge(kind, partial);
        } else {
          total = reduce_range(program, kind, row * length, (row + 1) * length, stack);
        }
        if (kind == Reduce::Kind::kArgmax) {
          static_cast<std::int64_t*>(out)[row] = total.index - row * length;
        } else {
          static_cast<T*>(out)[row] = static_cast<T>(total.value);
        }
      }
    });
  });
}

[[gnu::constructor(102)]] void add_implementations() {
  const auto dtype = [](const auto& op) { return op.formula.dtype; };
  implement_on_host<Map>(dtype, [](const auto&... arguments) { map(arguments...); });
  implement_on_host<Reduce>(dtype, [](const auto&... arguments) { reduce(arguments...); });
}

}  // namespace
}  // namespace ferry::ops::cpu
