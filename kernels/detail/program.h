// What Ferry learns from a kernel's text, once, in order to run it well.
//
// Every conclusion errs on the safe side: a body that is not understood runs in the general way.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "ferry/kernels/description.h"
#include "ferry/kernels/detail/tokens.h"

namespace ferry::detail::portable {

/// Boost.Preprocessor's limit on the length of a list.
inline constexpr std::size_t kMostParameters = 64;

/// One `x(i, j)` in a body.
struct Subscript {
  Piece whole;
  std::vector<Piece> indices;
};

/// How the body uses one parameter.
struct Usage {
  std::string name;
  std::string type_text;  // As the user wrote it.
  std::vector<Subscript> subscripts = {};
  /// The view is passed to a function, or the address of an element is taken, so `subscripts` may
  /// not list every access.
  bool escapes = false;
  /// The view has only one subscript, or all are the same expression of the kernel's indices.
  bool has_one_place = false;
  /// Every subscript is just the kernel's indices, in their order.
  bool follows_range = false;
  /// Each point uses one element, which no other point writes. That holds if `follows_range` does,
  /// or for an input of one axis that is indexed by the kernel's last index, provided that no
  /// atomic function is applied to the view.
  bool streams = false;
  /// The view is an input of numbers that does not stream, and each subscript ends in the kernel's
  /// last index plus or minus something, as in a stencil's `u(i, j + 1)`.
  bool is_near = false;
  /// Set if the view is only ever updated by this one atomic function, whose result is not used, as
  /// in a histogram. Then each thread or block can update a private copy, and fold the copy into
  /// the view at the end.
  std::optional<Fold> accumulates = {};
};

struct Compiled;

/// The analysis of one `Site`. It is made at the first call, and shared by all devices.
struct Program {
  explicit Program(const Site& its_site);

  const Site& site;
  const Tokens body;
  std::vector<std::string> indices;
  std::vector<Usage> usages;  // One for each parameter.

  /// An upper bound on the 8-byte numbers that a launch passes; see source.h.
  std::size_t most_numbers = 2 * kMostRangeAxes + 1;
  bool reduces = false;
  bool uses_doubles = false;
  /// The body may apply an atomic function to an element of 64 bits.
  bool uses_wide_atomics = false;
  /// The body has an open loop, which is one whose length is not a constant. So one point may be
  /// much work.
  bool has_open_loop = false;
  /// The body uses its indices only in views that follow the range. If those views are dense, the
  /// axes can be joined into one.
  bool is_pointwise = false;
  /// The body uses its last index only in views that stream.
  bool is_streaming = false;
  /// The body uses its last index only in views that stream or are near, and some are near.
  bool is_stencil = false;
  /// Some view has `Usage::accumulates`.
  bool accumulates = false;
  /// Every atomic call in the body is on a view that accumulates.
  bool only_accumulates = false;
  /// The views that a loop runs along, if threads can share that loop; see split_loop.h.
  std::vector<std::size_t> views_along_loop;

  /// The head of the list of compiled variants, for all devices; see compiled.h.
  std::atomic<const Compiled*> compiled{nullptr};
  /// How long a point took on the host last time, or negative before the first.
  std::atomic<float> seconds_a_point{-1};
};

Program& program_of(const Site& site);

/// Whether `type` is `double`, or a struct with a `double` in it.
bool has_doubles(const Unit& unit, const Type& type);

/// Whether the `for` at `index` counts between constants, as in `for (int d = -1; d <= 1; ++d)`.
bool is_counted_loop(const Unit& unit, const Definition& user, const Tokens& tokens,
                     std::size_t index);

/// Which fold a function of this name does, if it is one of the atomic ones.
std::optional<Fold> atomic_named(std::string_view name);

}  // namespace ferry::detail::portable
