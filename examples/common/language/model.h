// What the decoding loop needs of a language model.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "examples/common/language/checkpoint.h"
#include "ferry/ops/ops.h"

namespace language {

/// One layer's keys and values, each [capacity, key heads, depth].
struct Cache {
  Tensor keys, values;
};

/// A model holds only its parameters, which keep the type that they have in the file, and computes
/// in float32. It has no code to copy, wait or evict: each operation brings what it needs to the
/// device.
class Model {
 public:
  struct Sizes {
    std::int64_t vocabulary, width, layers, heads, key_heads, depth, context;
  };

  virtual ~Model() = default;

  const Sizes& sizes() const noexcept { return sizes_; }
  /// [vocabulary, width]: a token's score is its row times the last result of `transform`.
  const Tensor& scorer() const noexcept { return scorer_; }

  /// `position` is that of the first of `tokens`, and an int64 of rank 0. `x` is [tokens, width].
  virtual void embed(const ferry::Stream& stream, const Tensor& tokens, const Tensor& position,
                     const Tensor& x) const = 0;
  /// Takes `x` through the layers, and returns its last row, normalised.
  virtual Tensor transform(const ferry::Stream& stream, const Tensor& x,
                           const ferry::ops::Expr& position,
                           std::span<const Cache> caches) const = 0;

 protected:
  Sizes sizes_{};
  Tensor scorer_;
};

struct Architecture {
  const char* program;
  /// The name of a published model, for the usage message.
  const char* example;
  /// What the names of its parameters may start with.
  const char* prefix;
  /// The parameter that has each token's vector.
  const char* embedding;
  /// Throws `std::runtime_error` for an option of `config` that is wrong or not implemented.
  std::unique_ptr<Model> (*make)(const nlohmann::json& config, const Parameters& parameters);
};

inline Tensor floats(const ferry::Shape& shape, const char* name) {
  return {ferry::DType::kFloat32, shape, name};
}

}  // namespace language
