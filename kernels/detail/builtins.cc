#include "ferry/kernels/detail/builtins.h"

#include <algorithm>
#include <limits>
#include <numbers>
#include <optional>
#include <vector>

#include "ferry/kernels/detail/text.h"
#include "ferry/kernels/detail/types.h"
#include "ferry/kernels/language.h"

namespace ferry::detail::portable {
namespace {

// kernels/language.h has the same list for the host.
constexpr std::string_view kOfOne =
    " acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor lgamma"
    " log log10 log1p log2 rint round rsqrt sin sinh sqrt tan tanh tgamma trunc ";
constexpr std::string_view kOfTwo =
    " atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder ";
constexpr std::string_view kTests = " isfinite isinf isnan signbit ";

bool is_in(std::string_view list, std::string_view name) {
  return list.find(' ' + std::string(name) + ' ') != std::string_view::npos;
}

/// A function of `a`, `b` and `c`, each of which may be any type of number.
struct Builtin {
  int arity;
  std::string expression;
  /// Whether integers count as doubles. Otherwise the arguments take the type of their sum.
  bool is_real = true;
  const char* result = nullptr;  // If it is not that type.
};

std::optional<Builtin> find_builtin(std::string_view name) {
  const std::string call(name);
  if (is_in(kOfOne, name)) return Builtin{1, call + "(a)"};
  if (is_in(kOfTwo, name)) return Builtin{2, call + "(a, b)"};
  if (is_in(kTests, name)) return Builtin{1, call + "(a)", true, "bool"};
  if (name == "fma") return Builtin{3, "fma(a, b, c)"};
  if (name == "nearbyint") return Builtin{1, "rint(a)"};
  if (name == "lrint" || name == "llrint") return Builtin{1, "rint(a)", true, "long"};
  if (name == "lround" || name == "llround") return Builtin{1, "round(a)", true, "long"};
  if (name == "min") return Builtin{2, "b < a ? b : a", false};
  if (name == "max") return Builtin{2, "a < b ? b : a", false};
  if (name == "clamp") return Builtin{3, "c < (a < b ? b : a) ? c : a < b ? b : a", false};
  if (name == "abs") return Builtin{1, "a <= 0 ? 0 - a : a", false};
  return std::nullopt;
}

/// `sqrtf` and its like take floats alone.
std::optional<Builtin> find_float_builtin(std::string_view name) {
  if (!name.ends_with('f')) return std::nullopt;
  const std::optional<Builtin> found = find_builtin(name.substr(0, name.size() - 1));
  return found && found->is_real ? found : std::nullopt;
}

std::string overload(const std::string& name, const Builtin& builtin,
                     const std::vector<std::string>& types, const std::string& common) {
  Text parameters;
  Text locals;
  for (std::size_t i = 0; i < types.size(); ++i) {
    const auto variable = static_cast<char>('a' + i);
    parameters << (i == 0 ? "" : ", ") << types[i] << ' ' << variable << '0';
    locals << common << ' ' << variable << " = " << variable << "0; ";
  }
  return "FERRY_FUNCTION " + (builtin.result ? builtin.result : common) + ' ' + name + '(' +
         parameters.str() + ") { " + locals.str() + "return " + builtin.expression + "; }\n";
}

template <class T>
std::optional<T> limit(std::string_view member) {
  using Limits = std::numeric_limits<T>;
  if (member == "max") return Limits::max();
  if (member == "min") return Limits::min();
  if (member == "lowest") return Limits::lowest();
  if (member == "epsilon") return Limits::epsilon();
  if (member == "infinity") return Limits::infinity();
  if (member == "quiet_NaN") return Limits::quiet_NaN();
  if (member == "denorm_min") return Limits::denorm_min();
  return std::nullopt;
}

}  // namespace

bool is_builtin(std::string_view name) {
  return name == "ldexp" || find_builtin(name) || find_float_builtin(name);
}

std::string define_builtin(std::string_view name, const std::string& defined, bool has_doubles,
                           const std::set<Overload>& taken) {
  // Sorted so that the sum of two of these types has the later one. Smaller integers are promoted
  // to `int`, and need no overloads.
  std::vector<std::string> all{"int", "uint", "long", "ulong", "float"};
  constexpr std::size_t kFloat = 4;
  if (has_doubles) all.emplace_back("double");
  if (name == "ldexp") {
    Text source;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const std::string& real = i == kFloat ? all[i] : all.back();
      if (taken.contains({all[i], "int"})) continue;
      source << "FERRY_FUNCTION " << real << ' ' << defined << '(' << all[i]
             << " a, int b) { return ldexp((" << real << ")a, b); }\n";
    }
    return source.str();
  }
  const std::optional<Builtin> builtin = find_builtin(name);
  if (!builtin) {
    const Builtin of_floats = *find_float_builtin(name);
    const Overload types(of_floats.arity, "float");
    return taken.contains(types) ? "" : overload(defined, of_floats, types, "float");
  }
  std::string source;
  std::size_t combinations = 1;
  for (int i = 0; i < builtin->arity; ++i) combinations *= all.size();
  for (std::size_t combination = 0; combination < combinations; ++combination) {
    std::vector<std::string> types;
    std::size_t common = 0;
    for (std::size_t rest = combination; std::ssize(types) < builtin->arity; rest /= all.size()) {
      const std::size_t type = rest % all.size();
      types.push_back(all[type]);
      common = std::max(common, builtin->is_real && type != kFloat ? all.size() - 1 : type);
    }
    if (!taken.contains(types)) source += overload(defined, *builtin, types, all[common]);
  }
  return source;
}

std::string define_limit(std::string_view member, bool has_doubles) {
  Text source;
  for (const DType dtype : numbers(has_doubles)) {
    visit_computed(dtype, [&]<class T>(T /*zero*/) {
      const std::optional<T> value = limit<T>(member);
      if (!value) return;
      const std::string type = stored_name({dtype});
      source << "FERRY_FUNCTION " << type << " ferry_limit_" << member << '(' << type
             << " a) { return " << literal({dtype}, &*value) << "; }\n";
    });
  }
  return source.str();
}

std::string named_number(std::string_view name) {
  namespace n = std::numbers;
  using Named = std::pair<std::string_view, double>;
  static constexpr Named kAll[] = {
      {"e", n::e},         {"log2e", n::log2e},         {"log10e", n::log10e},
      {"pi", n::pi},       {"inv_pi", n::inv_pi},       {"inv_sqrtpi", n::inv_sqrtpi},
      {"ln2", n::ln2},     {"ln10", n::ln10},           {"sqrt2", n::sqrt2},
      {"sqrt3", n::sqrt3}, {"inv_sqrt3", n::inv_sqrt3}, {"egamma", n::egamma},
      {"phi", n::phi}};
  if (name.ends_with("_v")) name.remove_suffix(2);
  const auto* const found = std::ranges::find(kAll, name, &Named::first);
  Text text;
  if (found != std::end(kAll)) text << std::hexfloat << found->second;
  return text.str();
}

const char* name_of(Fold fold) {
  return fold == Fold::kSum ? "add" : fold == Fold::kMinimum ? "min" : "max";
}

std::string identity_of(Fold fold, const Type& type) {
  std::string text;
  visit_computed(type.dtype, [&]<class T>(T zero) {
    const T value = fold == Fold::kSum       ? zero
                    : fold == Fold::kMinimum ? identity<Fold::kMinimum, T>()
                                             : identity<Fold::kMaximum, T>();
    text = literal({dtype_of<T>}, &value);
  });
  return text;
}

std::string fold_expression(Fold fold, const std::string& so_far, const std::string& value) {
  if (fold == Fold::kSum) return so_far + " += " + value;
  return so_far + " = " + value + (fold == Fold::kMinimum ? " < " : " > ") + so_far + " ? " +
         value + " : " + so_far;
}

}  // namespace ferry::detail::portable
