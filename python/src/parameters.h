// The kinds of argument that many functions take: places, types, shapes and axes.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <boost/container/small_vector.hpp>

#include "ferry/ferry.h"
#include "gil.h"

namespace ferry::python {

using namespace nb::literals;

/// A parameter that takes any object, and has `text` as its type in the stub. The function converts
/// it itself, and so can say what is wrong with it.
// NOLINTBEGIN(bugprone-macro-parentheses): `Type` is a name
#define FERRY_PARAMETER(Type, text)                            \
  struct Type : nb::handle {                                   \
    static constexpr auto Name = nb::detail::const_name(text); \
    static bool check_(nb::handle) { return true; }            \
    using nb::handle::handle;                                  \
    Type(nb::handle given) : nb::handle(given) {}              \
  }
// NOLINTEND(bugprone-macro-parentheses)

FERRY_PARAMETER(DeviceLike, "Device | str");
FERRY_PARAMETER(Place, "Stream | Device | str");
FERRY_PARAMETER(DTypeLike, "object");
FERRY_PARAMETER(Value, "Tensor | numpy.typing.ArrayLike");

/// `ferry::open`, which also knows the host as "cpu". It releases the GIL.
Device open_named(const std::string& name);
Device device_of(DeviceLike given);
/// A device stands for its default stream, and None for the host's.
Stream stream_of(Place given);

/// A number of bytes, or a text such as "256M".
using Size = std::variant<std::uint64_t, std::string>;
std::uint64_t bytes_of(const Size& size);

template <class T, std::size_t kInPlace>
using Small = boost::container::small_vector<T, kInPlace>;

/// A shape that is being put together.
using Extents = Small<std::int64_t, 6>;
inline Shape shape_from(const Extents& extents) {
  return Shape(std::span(extents.data(), extents.size()));
}

/// One integer, or several.
using Integers = std::variant<std::int64_t, std::vector<std::int64_t>>;
std::vector<std::int64_t> list_of(const Integers& integers);
Shape shape_of(const Integers& extents);
nb::typed<nb::tuple, int, nb::ellipsis> tuple_of(std::span<const std::int64_t> values);

/// An axis that may count from the end. Throws `kInvalidShape` if `shape` has no such axis.
std::size_t axis_of(const char* operation, std::int64_t axis, const Shape& shape);

/// Some axes, or with no value all of them.
using Axes = std::optional<Integers>;
/// For each axis of `shape`, whether `axes` names it. Throws `kInvalidShape` for an axis that is
/// missing or is named twice.
Small<bool, 6> chosen_axes(const char* operation, const Axes& axes, const Shape& shape);

/// Names are UTF-8 in every locale. One that comes from a file's name may have other bytes, which
/// Python gets as surrogates.
nb::str text_of(const std::string& bytes);
std::string bytes_of(const nb::str& text);

}  // namespace ferry::python
