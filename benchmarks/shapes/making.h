// What the cases share: drawing sizes, and making operands.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "benchmarks/shapes/cases.h"
#include "ferry/ops/ops.h"

namespace sweep {

namespace ops = ferry::ops;
using ferry::AnyTensor;
using ferry::DType;
using ferry::Shape;
using std::int64_t;
using Work = std::function<void()>;

/// Makes a case's operands. None is constant, since that would let a card run faster.
struct Maker {
  AnyTensor empty(const Shape& shape) const { return {dtype, shape}; }
  AnyTensor random(const Shape& shape) const {
    AnyTensor x = empty(shape);
    ops::assign(s, x, ops::normal(++seed));
    return x;
  }
  AnyTensor indices(int64_t count, int64_t below) const {
    AnyTensor x(DType::kInt64, {count});
    ops::assign(s, x, ops::minimum(ops::uniform(++seed) * below, below - 1));
    return x;
  }
  AnyTensor matrix() const { return random({rows, n}); }

  ferry::Stream s;
  DType dtype;
  std::vector<int64_t> sizes;
  int64_t rows = sizes[0], n = sizes[1];
  mutable int seed = 0;
};

/// The work is `call(stream, operands...)`.
template <class Call, class... Operands>
Work with(const Maker& m, Call call, const Operands&... operands) {
  return [s = m.s, call, operands...] { call(s, operands...); };
}

template <class Formula>
Work assigning(const Maker& m, const AnyTensor& out, const Formula& formula) {
  return [s = m.s, out, formula] { ops::assign(s, out, formula()); };
}

using Operations = std::map<std::string, Work (*)(const Maker&)>;

struct Dice {
  bool coin() { return random() % 2 == 0; }
  /// Log-uniformly.
  int64_t between(double low, double high) {
    return std::llround(std::exp(
        std::uniform_real_distribution(std::log(low), std::log(std::max(low, high)))(random)));
  }
  int64_t aligned_or_odd(int64_t n) { return n < 8 ? n : coin() ? n / 8 * 8 : n | 1; }
  int64_t one_of(std::initializer_list<int64_t> all) { return all.begin()[random() % all.size()]; }

  std::mt19937_64 random;
  double most;  // Elements.
};

/// Those of layer_cases.cc.
const Operations& layers();
std::vector<int64_t> sizes_of_layer(const std::string& layer, Dice& dice);

}  // namespace sweep
