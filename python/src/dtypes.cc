#include "dtypes.h"

#include <map>

namespace ferry::python {
namespace {

using Kind = DType::Kind;

std::optional<DType> find_dtype(const std::string& name) {
  static const auto& known = *[] {
    auto* all = new std::map<std::string, DType>;
    const auto add = [&](Kind kind, std::initializer_list<std::size_t> sizes) {
      for (const std::size_t size : sizes) all->emplace(to_string({kind, size}), DType{kind, size});
    };
    for (const Kind kind :
         {Kind::kBool, Kind::kFloat8E4M3, Kind::kFloat8E4M3Fnuz, Kind::kFloat8E5M2,
          Kind::kFloat8E5M2Fnuz, Kind::kFloat8E8M0, Kind::kFloat4x2})
      add(kind, {1});
    for (const Kind kind : {Kind::kFloat6E2M3x4, Kind::kFloat6E3M2x4}) add(kind, {3});
    for (const Kind kind : {Kind::kInt, Kind::kUInt}) add(kind, {1, 2, 4, 8});
    add(Kind::kBFloat, {2});
    add(Kind::kFloat, {2, 4, 8, 16});
    add(Kind::kComplex, {8, 16, 32});
    return all;
  }();
  const auto found = known.find(name);
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

/// A value of one kind may be stored as any that follows it.
int order_of(DType dtype) {
  return dtype == DType::kBool ? 0 : dtype.kind == Kind::kUInt ? 1 : is_integer(dtype) ? 2 : 3;
}

}  // namespace

DType dtype_from(DTypeLike given) {
  std::string name;
  if (!nb::try_cast(given, name))
    name = in_python([&] { return bytes_of(nb::str(nb::getattr(given, "__name__", given))); });
  if (name.starts_with("torch.")) name.erase(0, 6);
  std::optional<DType> found = find_dtype(name);
  // NumPy knows many more spellings, such as "f4", `float` and `numpy.bool_`.
  if (!found && !given.is_none())
    found = find_dtype(nb::cast<std::string>(call_helper("ferry._numpy", "dtype_name", given)));
  if (found) return *found;
  throw Error(ErrorCode::kInvalidArgument, "'" + name + "' is not a dtype, such as 'float32'");
}

nb::object name_of(DType dtype) {
  static auto& known = *new std::map<std::pair<Kind, std::size_t>, nb::object>;
  const std::pair key(dtype.kind, dtype.size);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  return known[key] = call_helper("ferry._dtypes", "DType", to_string(dtype), dtype.size);
}

void refuse_type(const char* operation, DType dtype) {
  throw nb::type_error((operation + (" is not defined for " + to_string(dtype))).c_str());
}

void require_number(const char* operation, DType dtype) {
  if (is_number(dtype)) return;
  throw Error(ErrorCode::kInvalidArgument,
              std::string(operation) + ": Ferry carries " + to_string(dtype) +
                  " but does not compute with it; convert it with astype");
}

DType promote(DType a, DType b) {
  if (order_of(a) > order_of(b)) std::swap(a, b);
  if (a == b || a == DType::kBool) return b;
  if (a.kind == b.kind) return a.size > b.size ? a : b;
  if (is_floating(a)) return {Kind::kFloat, std::max<std::size_t>({a.size, b.size, 4})};
  // It takes twice an integer's size to hold all of its values in another kind.
  if (b.size >= 2 * a.size) return b;
  return a.size == 8 ? DType::kFloat64
                     : DType{is_floating(b) ? Kind::kFloat : Kind::kInt, 2 * a.size};
}

void require_same_kind(const char* operation, DType from, DType to) {
  if (order_of(from) <= order_of(to)) return;
  throw nb::type_error((std::string(operation) + ": a result of " + to_string(from) +
                        " cannot be stored as " + to_string(to) + "; convert it with astype")
                           .c_str());
}

}  // namespace ferry::python
