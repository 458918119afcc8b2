// Reading a formula's code.
#pragma once

#include <string_view>

namespace ferry::ops::detail {

/// How many values one of `Expr`'s steps takes.
constexpr int arity(char step) {
  const auto among = [step](std::string_view steps) {
    return steps.find(step) != std::string_view::npos;
  };
  return among("tnc") ? 0 : among("+-*/Mm<=") ? 2 : step == '?' ? 3 : 1;
}

}  // namespace ferry::ops::detail
