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

struct Usage {
  std::string name;
  std::string type_text;  // As the user wrote it.
  std::vector<Subscript> subscripts = {};
  /// It is handed to a function, or an address in it is taken, so its subscripts are not all known.
  bool escapes = false;
  /// It has one subscript, or all are the same arithmetic on the kernel's indices.
  bool has_one_place = false;
  /// Every subscript is just the kernel's indices, in their order.
  bool follows_range = false;
  /// It follows the range, or it is an input of one axis whose subscript is the kernel's last
  /// index. So each point uses one element, and no other point writes that. No atomic is applied to
  /// it.
  bool streams = false;
  /// It is an input of numbers that does not stream, and each subscript ends in the kernel's last
  /// index plus or minus something, as in a stencil.
  bool is_near = false;
  /// Set if it is only ever updated by this one atomic function, whose result is not used. Then
  /// each thread or block can work on a copy of its own, and fold that in at the end.
  std::optional<Fold> accumulates = {};
};

struct Compiled;

struct Program {
  explicit Program(const Site& its_site);

  const Site& site;
  const Tokens body;
  std::vector<std::string> indices;
  std::vector<Usage> usages;  // One for each parameter.

  /// No fewer than the numbers that a launch passes; see source.h.
  std::size_t most_numbers = 2 * kMostRangeAxes + 1;
  bool reduces = false;
  bool uses_doubles = false;
  /// It may apply an atomic function to an element of 64 bits.
  bool uses_wide_atomics = false;
  /// It has a loop whose length is not a constant, so one point may be much work.
  bool has_open_loop = false;
  /// It uses its indices only in views that follow the range. If those are dense, the axes can be
  /// joined into one.
  bool is_pointwise = false;
  /// It uses its last index only in views that stream.
  bool is_streaming = false;
  /// It uses its last index only in views that stream or are near, and some are near.
  bool is_stencil = false;
  /// One of its views does.
  bool accumulates = false;
  /// Each of its atomic calls is on a view that accumulates.
  bool only_accumulates = false;
  /// The views that a loop runs along, if threads can share that loop; see split_loop.h.
  std::vector<std::size_t> views_along_loop;

  /// The newest of its variants on any device; see compiled.h.
  std::atomic<const Compiled*> compiled{nullptr};
  /// How long a point took on the host last time, or negative before the first.
  std::atomic<float> seconds_a_point{-1};
};

Program& program_of(const Site& site);

/// Whether it is `double`, or a struct with one in it.
bool has_doubles(const Unit& unit, const Type& type);

/// Whether the `for` at `index` counts between constants, as in `for (int d = -1; d <= 1; ++d)`.
bool is_counted_loop(const Unit& unit, const Definition& user, const Tokens& tokens,
                     std::size_t index);

/// Which fold a function of this name does, if it is one of the atomic ones.
std::optional<Fold> atomic_named(std::string_view name);

}  // namespace ferry::detail::portable
