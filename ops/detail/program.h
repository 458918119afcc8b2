// Formulas with a type for every value, in the form that the host runs and kernels are made from.
#pragma once

#include <string>
#include <vector>

#include "ferry/ops/detail/listing.h"

namespace ferry::ops::detail {

/// The operands of arithmetic and of comparisons all have one type.
struct Value {
  Op op;
  Type type;
  /// What a tensor holds, what `kTruncate` and `kRound` aim at, or what `kUniform` must fit.
  Stored stored = Stored::kBool;
  std::uint8_t stage = 0;  // As in `Node`.
  std::int32_t slot = -1;  // Among the inputs or the numbers.
  std::array<std::int32_t, 3> operands{-1, -1, -1};

  bool reads_input() const { return op == Op::kTensor || op == Op::kGather || op == Op::kPosition; }
  auto operator<=>(const Value&) const = default;
};

struct Program {
  struct Output {
    std::int32_t value;  // Of the `type_of` what is stored.
    Stored stored;
    bool is_per_row;
    Type computed;  // What the formula had before it was converted to that.
  };

  /// Sets the members after `outputs`.
  void summarise();

  std::vector<Value> values;  // Each is used, differs from the others, and follows its operands.
  std::vector<Output> outputs;

  int stages = 0;
  bool uses_doubles = false;
  bool only_reduces = false;  // One pass over a row gives all outputs, one value each.
  std::string key;            // Equal only for equal programs.
};

/// Applies the rules of docs/operations.md. Throws `kInvalidArgument` for types that do not mix.
Program typed(const Listing& listing);

}  // namespace ferry::ops::detail
