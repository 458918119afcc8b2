// Formulas in the form that `Expr::code` and `Formula` give them: a string of `Expr::Step`.
#pragma once

#include <functional>
#include <optional>

#include "ferry/ops/detail/graph.h"

namespace ferry::ops::detail {

struct Postfix {
  std::string code;
  std::vector<AnyTensor> tensors;
  std::vector<double> numbers;
};

/// Empty if the form has no way to say some part of the formula, or would have over `most_steps`.
std::optional<Postfix> postfix_of(const Node& root, std::uint32_t most_steps);

/// The formula of `code`, which calls `next_tensor` for each `kTensor`. `column` stands for each
/// `kColumn`. Throws `kInvalidArgument` if the code is not well formed.
Expr from_postfix(std::string_view code, const std::function<Expr()>& next_tensor,
                  std::span<const double> numbers, const Expr& column);

}  // namespace ferry::ops::detail
