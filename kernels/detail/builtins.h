// The functions that a body may call on a device, with the overloads that C++ gives them.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ferry/kernels/description.h"

namespace ferry::detail::portable {

/// Whether it is a mathematical function, such as `sqrt`, `sqrtf` or `min`.
bool is_builtin(std::string_view name);

/// The types of a function's parameters.
using Overload = std::vector<std::string>;

/// Source that defines the built-in function `name` under the name `defined`. It leaves out the
/// overloads in `taken`, which the user has defined.
std::string define_builtin(std::string_view name, const std::string& defined, bool has_doubles,
                           const std::set<Overload>& taken = {});

/// Source that defines `ferry_limit_MEMBER(T)`, which gives `std::numeric_limits<T>::MEMBER()`.
/// Empty for a member that is not known.
std::string define_limit(std::string_view member, bool has_doubles);

/// The value of `std::numbers::NAME`, or empty if there is none.
std::string named_number(std::string_view name);

/// "add", "min" or "max".
const char* name_of(Fold fold);

/// The result of folding no values of this type, as an expression.
std::string identity_of(Fold fold, const Type& type);

/// An expression that folds the variable `value` into the variable `so_far`.
std::string fold_expression(Fold fold, const std::string& so_far, const std::string& value);

}  // namespace ferry::detail::portable
