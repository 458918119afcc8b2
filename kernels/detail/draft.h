// The source of one variant while it is being written. source.cc puts the parts together.
//
// In the generated code, parameter 3 has the pointer `p3`, the view `v3`, the partial result `r3`
// or the value `value3`. Strides and extents arrive in the struct `n`, as `n.stride3_0` and so on.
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
  /// Whether parameter `p`, or another that shares its pointer, is written.
  bool is_written(std::size_t p) const;

  const Program& program;
  const Site& site;
  const Variant& variant;
  Translator translator;
  // The positions of the parameters of each kind. For `copied` and `staged`, see `Variant::View`.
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
/// Folds the variables that have `prefix` into the results, such as `part3` into `r3`.
void write_folds(Draft& draft, const char* prefix);
/// Writes the code before the loops, which initialises the results and each block's copies of
/// views.
void write_start_of_folds(Draft& draft);
/// Writes the code after the loops, which combines the threads' results and the copies of views.
void write_end_of_folds(Draft& draft);
/// Writes the code that folds all the blocks' partial results. The last block to end runs it, or
/// else a second kernel.
void write_last_fold(Draft& draft);

}  // namespace ferry::detail::portable
