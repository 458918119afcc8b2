#include "benchmarks/shapes/cases.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <sstream>
#include <stdexcept>

#include "benchmarks/shapes/making.h"

namespace sweep {
namespace {

const Operations& operations() {
  static const Operations kAll{
      {"formula",
       [](const Maker& m) {
         return assigning(m, m.matrix(), [a = m.matrix(), b = m.matrix(), c = m.matrix()] {
           return tanh(a * b + c);
         });
       }},
      {"add_row",
       [](const Maker& m) {
         return assigning(m, m.matrix(), [a = m.matrix(), b = m.random({m.n})] { return a + b; });
       }},
      {"gelu",
       [](const Maker& m) {
         return assigning(m, m.matrix(), [a = m.matrix()] { return ops::gelu(a); });
       }},
      {"cast",
       [](const Maker& m) {
         return with(m, ops::assign, AnyTensor(DType::kFloat16, {m.rows, m.n}), m.matrix());
       }},
      {"transpose",
       [](const Maker& m) {
         return with(m, ops::assign, m.empty({m.n, m.rows}), m.matrix().permute({1, 0}));
       }},
      {"uniform",
       [](const Maker& m) { return assigning(m, m.matrix(), [] { return ops::uniform(1); }); }},
      {"normal",
       [](const Maker& m) { return assigning(m, m.matrix(), [] { return ops::normal(1); }); }},
      {"sum", [](const Maker& m) { return with(m, ops::sum, m.matrix(), m.empty({})); }},
      {"sum_rows",
       [](const Maker& m) { return with(m, ops::sum, m.matrix(), m.empty({m.rows, 1})); }},
      {"mean_columns",
       [](const Maker& m) { return with(m, ops::mean, m.matrix(), m.empty({1, m.n})); }},
      {"max_rows",
       [](const Maker& m) { return with(m, ops::max, m.matrix(), m.empty({m.rows, 1})); }},
      {"argmax_rows",
       [](const Maker& m) {
         return with(m, ops::argmax, m.matrix(), AnyTensor(DType::kInt64, {m.rows, 1}));
       }},
      {"cumulative_sum",
       [](const Maker& m) { return with(m, ops::cumulative_sum, m.matrix(), 1, m.matrix()); }},
      {"softmax", [](const Maker& m) { return with(m, ops::softmax, m.matrix(), m.matrix()); }},
      {"softmax_gradient",
       [](const Maker& m) {
         return with(m, ops::softmax_gradient, m.matrix(), m.matrix(), m.matrix());
       }},
      {"layer_norm",
       [](const Maker& m) {
         return with(m, ops::layer_norm, m.matrix(), m.random({m.n}), m.random({m.n}), m.matrix(),
                     1e-5);
       }},
      {"layer_norm_gradient",
       [](const Maker& m) {
         return with(m, ops::layer_norm_gradient, m.matrix(), m.random({m.n}), m.matrix(),
                     m.matrix(), m.empty({m.n}), m.empty({m.n}), 1e-5);
       }},
      {"rms_norm",
       [](const Maker& m) {
         return with(m, ops::rms_norm, m.matrix(), m.random({m.n}), m.matrix(), 1e-5);
       }},
      {"cross_entropy",
       [](const Maker& m) {
         return with(m, ops::cross_entropy, m.matrix(), m.indices(m.rows, m.n), m.empty({}));
       }},
      {"embedding",
       [](const Maker& m) {
         return with(m, ops::embedding, m.matrix(), m.indices(m.rows, m.rows), m.matrix());
       }},
      {"scatter_add",
       [](const Maker& m) {
         return with(m, ops::scatter_add, m.matrix(), 0, m.indices(m.rows, m.rows), m.matrix());
       }},
      {"concatenate",
       [](const Maker& m) {
         const std::vector<ferry::AnyView> parts{m.random({m.rows, m.n / 2}),
                                                 m.random({m.rows, m.n - m.n / 2})};
         return with(m, ops::concatenate, parts, 1, m.matrix());
       }},
      {"pad",
       [](const Maker& m) {
         return with(m, ops::pad, m.matrix(), std::vector<int64_t>{0, 1},
                     m.empty({m.rows, m.n + 2}), 0);
       }},
      {"rotary",
       [](const Maker& m) {
         const Shape shape{m.rows, 8, m.n};
         return with(m, ops::rotary, m.random(shape),
                     m.indices(m.rows, 32768).reshaped({m.rows, 1}), m.empty(shape),
                     ops::RotaryOptions());
       }},
      {"linear",
       [](const Maker& m) {
         const int64_t out = m.sizes[2];
         return with(m, ops::linear, m.matrix(), m.random({out, m.n}), m.random({out}),
                     m.empty({m.rows, out}), ops::LinearOptions{.transposed = true});
       }},
      {"attention",
       [](const Maker& m) {
         const Shape queries{m.sizes[0], m.sizes[2], m.sizes[4]},
             keys{m.sizes[1], m.sizes[3], m.sizes[4]};
         return with(m, ops::attention, m.random(queries), m.random(keys), m.random(keys),
                     m.empty(queries), ops::AttentionOptions{.causal = m.sizes[2] == m.sizes[3]});
       }},
  };
  return kAll;
}

struct Draws : Dice {
  std::vector<int64_t> sizes_for(const std::string& operation) {
    if (layers().contains(operation)) return sizes_of_layer(operation, *this);
    const auto elements = static_cast<double>(between(1e4, most));
    if (operation == "attention") return of_attention();
    if (operation == "rotary") {
      const int64_t depth = coin() ? 64 : 128;
      return {static_cast<int64_t>(elements) / (8 * depth), depth};
    }
    // For a product, the elements are those of the weights, and the output has no more than `most`.
    const int64_t n =
        aligned_or_odd(between(2, std::min(operation == "linear" ? 16384 : 1e6, elements)));
    const int64_t other = std::max<int64_t>(1, static_cast<int64_t>(elements) / n);
    if (operation != "linear") return {other, n};
    return {between(1, std::min(4096.0, most / static_cast<double>(std::max(n, other)))), n,
            aligned_or_odd(other)};
  }

  /// From one query over 32K keys to 8K over 8K, in a sweep that goes up to 10^8 elements.
  std::vector<int64_t> of_attention() {
    const int64_t heads = 16, key_heads = coin() ? 16 : 4, depth = coin() ? 64 : 128;
    const double scale = std::sqrt(most / 1e8);
    if (coin())
      return {heads, key_heads, between(1, 16), aligned_or_odd(between(128, 32768 * scale)), depth};
    const int64_t length = aligned_or_odd(between(128, 8192 * scale));
    return {heads, key_heads, length, length, depth};
  }
};

}  // namespace

std::string Case::name() const {
  std::string text = operation + ' ' + to_string(dtype);
  for (const int64_t size : sizes) text.append(" ").append(std::to_string(size));
  return text;
}

std::vector<Case> draw_cases(std::uint64_t seed, int each, double most, bool of_layers) {
  Draws draws{{std::mt19937_64(seed), most}};
  std::vector<Case> cases;
  for (const auto& [operation, make] : of_layers ? layers() : operations()) {
    for (int i = 0; i < each; ++i)
      cases.push_back(
          {operation, i % 2 == 0 ? DType::kFloat32 : DType::kBFloat16, draws.sizes_for(operation)});
  }
  return cases;
}

std::vector<Case> named_cases(const std::string& names) {
  std::vector<Case> cases;
  std::istringstream list(names);
  for (std::string name; std::getline(list, name, ',');) {
    std::istringstream words(name);
    std::string operation, type;
    words >> operation >> type;
    const Case& named =
        cases.emplace_back(Case{operation,
                                type == "float32"   ? DType::kFloat32
                                : type == "float16" ? DType::kFloat16
                                                    : DType::kBFloat16,
                                std::vector(std::istream_iterator<int64_t>(words), {})});
    const std::size_t sizes = Draws{{{}, 1e8}}.sizes_for(operation).size();
    if ((!operations().contains(operation) && !layers().contains(operation)) ||
        named.name() != name || named.sizes.size() != sizes)
      throw std::invalid_argument("'" + name + "' is not a case as the sweep prints them");
  }
  return cases;
}

Work prepare(const ferry::Stream& stream, const Case& drawn) {
  const Operations& all = layers().contains(drawn.operation) ? layers() : operations();
  return all.at(drawn.operation)({stream, drawn.dtype, drawn.sizes});
}

}  // namespace sweep
