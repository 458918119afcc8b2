// The source of one variant while it is being written. source.cc puts the parts together.
//
// The generated code calls a parameter's pointer `p3`, its view `v3`, its part of a result `r3`,
// and its value `value3`. Its numbers are `n.stride3_0` and so on.
#pragma once

#include <string>
#include <vector>

#include "ferry/kernels/detail/text.h"
#include "ferry/kernels/detail/translator.h"
#include "ferry/kernels/detail/types.h"
#include "ferry/kernels/detail/variant.h"

namespace ferry::detail::portable {

struct Draft {
  Draft(const Program& its_program, const Variant& its_variant, const Dialect& dialect);

  Role role(std::size_t p) const { return site.parameters[p].role; }
  const Type& type(std::size_t p) const { return site.parameters[p].type; }
  /// Where the body finds a view's elements.
  Memory memory(std::size_t p) const;
  /// Whether it, or a parameter that shares its pointer, is written.
  bool is_written(std::size_t p) const;

  const Program& program;
  const Site& site;
  const Variant& variant;
  Translator translator;
  // The parameters of each kind.
  std::vector<std::size_t> views;
  std::vector<std::size_t> results;
  std::vector<std::size_t> copied;
  std::vector<std::size_t> staged;  // Only the first of those that share a pointer.
  Text out;
};

// source_loops.cc

/// Calls the body for each of this thread's points.
void write_loops(Draft& draft);

// source_folds.cc

/// Declares a variable for each result, such as `r3` for the prefix "r".
void write_identities(Draft& draft, const char* prefix);
/// Folds those with the prefix into those with "r".
void write_folds(Draft& draft, const char* prefix);
/// What comes before the loops, for views that are copied and for results.
void write_start_of_folds(Draft& draft);
/// What comes after them.
void write_end_of_folds(Draft& draft);
/// The whole work of a reduction's second kernel.
void write_last_fold(Draft& draft);

}  // namespace ferry::detail::portable
