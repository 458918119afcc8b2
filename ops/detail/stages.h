// Running a job's folds apart from the steps that use them.
#pragma once

#include <vector>

#include "ferry/ops/detail/job.h"

namespace ferry::ops::detail {

/// Whether each result is one value for a row, and no fold needs another. Only such a job's rows
/// can be cut.
bool only_reduces(const Job& job);

/// The folds that need no other fold, each once.
std::vector<Expr> first_folds(const Job& job);

/// Evaluates `job` over `shape` with each of `folds` replaced by its `replacements`.
void evaluate_replacing(const Stream& stream, const Job& job, const Shape& shape,
                        std::span<const Expr> folds, std::span<const Expr> replacements);

/// Stores the first folds in temporaries, all in one pass or else `singly`, and evaluates the rest.
void evaluate_by_stages(const Stream& stream, const Job& job, bool singly);

}  // namespace ferry::ops::detail
