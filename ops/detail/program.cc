#include "ferry/ops/detail/program.h"

#include <algorithm>
#include <map>
#include <optional>

namespace ferry::ops::detail {
namespace {

/// What is known of a step of the listing.
struct Known {
  Type type = Type::kBool;
  /// The step's index in the program. A number has none, since it takes its type from each step
  /// that uses it.
  std::int32_t value = -1;
  std::int32_t number = -1;

  // The rest matters for integers alone.
  int bits = 1;  // Its magnitude is at most 2 to this power.
  bool is_signed = false;
  /// It comes from no 64-bit tensor and no cast, so nobody expects it to wrap around.
  bool is_narrow = true;
  bool is_written_as_real = false;
};

class Typing {
 public:
  explicit Typing(const Listing& listing) : listing_(listing) {
    std::optional<Type> widest;
    for (const Listing::Step& step : listing.steps) {
      if (step.op != Op::kTensor && step.op != Op::kGather && step.op != Op::kCast) continue;
      const Type type = type_of(static_cast<Stored>(step.detail));
      if (!is_floating(type)) continue;
      widest = std::max(widest.value_or(type), type);
      if (step.is_output) real_output_ = type;
    }
    real_ = widest.value_or(Type::kDouble);
    known_.reserve(listing.steps.size());
    for (const Listing::Step& step : listing.steps)
      known_.push_back(step.is_output ? output(step) : follow(step));
  }

  Program take() {
    // Conversions can leave values unused, such as random numbers that were drawn again narrower.
    std::vector<std::int32_t> places(program_.values.size(), -1);
    for (const Program::Output& output : program_.outputs) places[output.value] = 0;
    for (auto i = std::ssize(places) - 1; i >= 0; --i) {
      const Value& value = program_.values[i];
      for (int k = 0; places[i] == 0 && k < arity(value.op); ++k) places[value.operands[k]] = 0;
    }
    Program used{.outputs = program_.outputs};
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i] < 0) continue;
      places[i] = static_cast<std::int32_t>(used.values.size());
      Value& value = used.values.emplace_back(program_.values[i]);
      for (int k = 0; k < arity(value.op); ++k) value.operands[k] = places[value.operands[k]];
    }
    for (Program::Output& output : used.outputs) output.value = places[output.value];
    used.summarise();
    return used;
  }

 private:
  [[noreturn]] void refuse(const char* why) const {
    throw Error(ErrorCode::kInvalidArgument, std::string(listing_.name) + ": " + why);
  }

  std::int32_t emit(Value value) {
    value.stage = 0;
    for (int k = 0; k < arity(value.op); ++k)
      value.stage = std::max(value.stage, program_.values[value.operands[k]].stage);
    value.stage += is_fold(value.op);
    const auto [entry, is_new] = seen_.try_emplace(value, program_.values.size());
    if (is_new) program_.values.push_back(value);
    return entry->second;
  }

  std::int32_t emit(Op op, Type type, std::int32_t x, std::int32_t y = -1, std::int32_t z = -1) {
    return emit({.op = op, .type = type, .operands = {x, y, z}});
  }

  std::int32_t as(const Known& x, Type type) {
    if (x.number >= 0) return emit({.op = Op::kNumber, .type = type, .slot = x.number});
    return x.type == type ? x.value : emit(Op::kConvert, type, x.value);
  }

  static Known of_stored(Stored stored, std::int32_t value) {
    const bool is_signed = stored >= Stored::kInt8 && stored <= Stored::kInt64;
    return {.type = type_of(stored),
            .value = value,
            .bits = stored == Stored::kBool ? 1 : 8 * size_of(stored) - is_signed,
            .is_signed = is_signed,
            .is_narrow = size_of(stored) < 8};
  }

  Known of_number(const Listing::Step& step) const {
    const auto has = [&](Number::Trait trait) { return (step.detail & trait) != 0; };
    return {.type = !has(Number::kWhole) ? real_
                    : has(Number::kHuge) ? Type::kUInt
                                         : Type::kInt,
            .number = step.slot,
            .bits = has(Number::kLarge) ? 63 : 31,
            .is_signed = has(Number::kNegative),
            .is_written_as_real = has(Number::kWrittenAsReal)};
  }

  /// The floating-point type in which `x` and `y` meet. A number never decides it.
  Type real_for(const Known& x, const Known& y) const {
    const auto own = [](const Known& z) { return z.number < 0 ? z.type : Type::kBool; };
    const Type widest = std::max(own(x), own(y));
    return is_floating(widest) ? widest : real_;
  }

  /// The type in which arithmetic on `x` and `y` is done. It is never `kBool`: true counts as the
  /// integer 1.
  Type common(const Known& x, const Known& y) const {
    const bool are_real_numbers = x.number >= 0 && y.number >= 0 && real_output_ &&
                                  (x.is_written_as_real || y.is_written_as_real);
    if (is_floating(x.type) || is_floating(y.type) || are_real_numbers) return real_for(x, y);
    if (x.type != Type::kUInt && y.type != Type::kUInt) return Type::kInt;
    if (x.is_signed || y.is_signed) {
      refuse(
          "uint64 and a signed integer have no common type; cast one of them to int64, uint64 or "
          "float64");
    }
    return Type::kUInt;
  }

  static Known integer_of(Type type, std::int32_t value, int bits, const Known& x, const Known& y) {
    return {.type = type,
            .value = value,
            .bits = std::min(bits, 64),
            .is_signed = x.is_signed || y.is_signed,
            .is_narrow = x.is_narrow && y.is_narrow};
  }

  Known arithmetic(Op op, const Known& x, const Known& y) {
    const int bits = op == Op::kPow || op == Op::kShiftLeft  ? 64
                     : op == Op::kMultiply                   ? x.bits + y.bits
                     : op == Op::kAdd || op == Op::kSubtract ? std::max(x.bits, y.bits) + 1
                                                             : std::max(x.bits, y.bits);
    // A product of three int32 tensors that goes to a float must not wrap around on its way there.
    const bool outgrows =
        real_output_ && bits > 63 && (op == Op::kMultiply || op == Op::kPow) &&
        ((x.is_narrow && y.is_narrow) || x.is_written_as_real || y.is_written_as_real);
    const bool is_fraction = op == Op::kDivide || (op == Op::kPow && y.number >= 0 && y.is_signed);
    const Type type = outgrows || is_fraction ? real_for(x, y) : common(x, y);
    const std::int32_t left = as(x, type);
    return integer_of(type, emit(op, type, left, as(y, type)), bits, x, y);
  }

  Known sum(const Known& x) {
    Type type = x.type == Type::kBool ? Type::kInt : x.type;
    // A sum of wide integers could overflow 64 bits, so it is made in the output's floating-point
    // type if there is one.
    if (real_output_ && (is_floating(type) || x.bits > 32)) type = std::max(type, *real_output_);
    return {.type = type,
            .value = emit(Op::kSum, type, as(x, type)),
            .bits = 63,
            .is_signed = x.is_signed,
            .is_narrow = false};
  }

  std::int32_t index(const Known& x, const char* refusal) {
    if (is_floating(x.type)) refuse(refusal);
    return as(x, Type::kInt);
  }

  /// `x` converted to `type_of(to)`. The store itself does any rounding or wrapping that a narrower
  /// `to` needs.
  std::int32_t for_storing(const Known& x, Stored to) {
    const Type type = type_of(to);
    if (is_floating(x.type) && (type == Type::kInt || type == Type::kUInt))
      return emit(
          {.op = Op::kTruncate, .type = type, .stored = to, .operands = {as(x, x.type), -1, -1}});
    if (x.number < 0 && is_floating(type) && program_.values[x.value].op == Op::kUniform) {
      // Rounding a uniform number to `to` could give 1, which is outside [0, 1). So it is drawn
      // with only as many digits as `to` has.
      Value fewer = program_.values[x.value];
      if (digits_of(to) < digits_of(fewer.stored)) fewer.stored = to;
      return as({.type = x.type, .value = emit(fewer)}, type);
    }
    if (x.number < 0 && x.type == Type::kDouble && type == Type::kFloat && size_of(to) == 2)
      return emit(Op::kToOdd, type, x.value);
    return as(x, type);
  }

  Known cast(const Known& x, Stored to) {
    std::int32_t value = for_storing(x, to);
    if (to != stored_of(type_of(to)))
      value =
          emit({.op = Op::kRound, .type = type_of(to), .stored = to, .operands = {value, -1, -1}});
    Known result = of_stored(to, value);
    result.is_narrow = false;
    return result;
  }

  Known output(const Listing::Step& step) {
    const auto to = static_cast<Stored>(step.detail);
    const Known& x = known_[step.operands[0]];
    program_.outputs.push_back({for_storing(x, to), to, step.is_per_row, x.type});
    return {};
  }

  Known follow(const Listing::Step& step) {
    const Op op = step.op;
    const auto operand = [&](int k) { return k < arity(op) ? known_[step.operands[k]] : Known(); };
    const Known x = operand(0), y = operand(1), z = operand(2);
    const auto stored = static_cast<Stored>(step.detail);
    switch (op) {
      case Op::kNumber:
        return of_number(step);
      case Op::kPosition:
        return {.type = Type::kInt,
                .value = emit({.op = op, .type = Type::kInt, .slot = step.slot}),
                .bits = 32};
      case Op::kTensor:
      case Op::kGather: {
        const std::int32_t at =
            op == Op::kTensor ? -1 : index(x, "indices must be integers, such as int32 or int64");
        return of_stored(stored, emit({.op = op,
                                       .type = type_of(stored),
                                       .stored = stored,
                                       .slot = step.slot,
                                       .operands = {at, -1, -1}}));
      }
      case Op::kCast:
        return cast(x, stored);
      case Op::kNegate:
      case Op::kAbs:
      case Op::kFloor:
      case Op::kMax:
      case Op::kMin: {
        const Type type = common(x, x);
        const bool is_idle = op == Op::kFloor && !is_floating(type);
        Known result =
            integer_of(type, is_idle ? as(x, type) : emit(op, type, as(x, type)), x.bits, x, x);
        result.is_signed =
            (x.is_signed || op == Op::kNegate) && op != Op::kAbs && type != Type::kUInt;
        return result;
      }
      case Op::kSqrt:
      case Op::kExp:
      case Op::kLog:
      case Op::kTanh:
      case Op::kSigmoid:
      case Op::kGelu:
      case Op::kSin:
      case Op::kCos:
      case Op::kErf: {
        const Type type = real_for(x, x);
        return {.type = type, .value = emit(op, type, as(x, type))};
      }
      case Op::kSum:
        return sum(x);
      case Op::kArgmax:
      case Op::kArgmin:
        return of_stored(Stored::kInt64, emit(op, Type::kInt, as(x, common(x, x)), y.value));
      case Op::kAdd:
      case Op::kSubtract:
      case Op::kMultiply:
      case Op::kDivide:
      case Op::kQuotient:
      case Op::kFloorDivide:
      case Op::kRemainder:
      case Op::kPow:
      case Op::kMaximum:
      case Op::kMinimum:
        return arithmetic(op, x, y);
      case Op::kBitAnd:
      case Op::kBitOr:
      case Op::kBitXor:
      case Op::kShiftLeft:
      case Op::kShiftRight:
        if (is_floating(common(x, y))) refuse("only integers have bits to combine or shift");
        return arithmetic(op, x, y);
      case Op::kLess:
      case Op::kLessEqual:
      case Op::kEqual:
      case Op::kNotEqual: {
        const Type type = common(x, y);
        const std::int32_t left = as(x, type);
        return {.value = emit(op, Type::kBool, left, as(y, type))};
      }
      case Op::kUniform:
      case Op::kNormal: {
        // Random numbers are doubles only if the output is float64. The inputs' types have no say,
        // so that a dropout mask does not depend on the type of what it masks.
        const Type type = real_output_.value_or(Type::kFloat);
        return {.type = type,
                .value = emit({.op = op,
                               .type = type,
                               .stored = stored_of(type),
                               .operands = {index(x, "a seed must be an integer"), y.value, -1}})};
      }
      case Op::kSelect: {
        const Type type = common(y, z);
        const std::int32_t condition = as(x, Type::kBool);
        const std::int32_t yes = as(y, type);
        return integer_of(type, emit(op, type, condition, yes, as(z, type)),
                          std::max(y.bits, z.bits), y, z);
      }
      case Op::kConvert:
      case Op::kTruncate:
      case Op::kRound:
      case Op::kToOdd:
        break;
    }
    refuse("a formula has a step that only typing should make");
  }

  const Listing& listing_;
  /// For integers and numbers that need a floating-point type and meet no tensor that has one.
  Type real_;
  std::optional<Type> real_output_;
  std::vector<Known> known_;
  std::map<Value, std::int32_t> seen_;
  Program program_;
};

}  // namespace

void Program::summarise() {
  key.clear();
  // A program that becomes a kernel is short, so each index fits a character.
  const auto put = [&](auto... numbers) { key += {static_cast<char>(numbers)...}; };
  for (const Value& value : values) {
    stages = std::max<int>(stages, value.stage);
    uses_doubles |= value.type == Type::kDouble;
    put(value.op, value.type, value.stored, value.slot);
    for (int k = 0; k < arity(value.op); ++k) put(value.operands[k]);
  }
  for (const Output& output : outputs) put(-1, output.value, output.stored, output.is_per_row);
  put(-2);
  only_reduces = stages == 1 && std::ranges::all_of(outputs, &Output::is_per_row);
}

Program typed(const Listing& listing) { return Typing(listing).take(); }

}  // namespace ferry::ops::detail
