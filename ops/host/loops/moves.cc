// Between tensors of any element type and tiles.
#include "ferry/ops/host/loops/elements.h"

namespace ferry::ops::cpu {
namespace {

/// Calls `action(place in the tile, place in the tensor)` for each element. A loop of two or three
/// turns would cost more than its work, so the longer one goes inside.
template <class Action>
void each_place(const Block block, Action action) {
  if (block.inner < 8 && block.outer > block.inner) {
    for (int64_t i = 0; i < block.inner; ++i) {
#pragma GCC unroll 4
      for (int64_t o = 0; o < block.outer; ++o)
        action(o * block.inner + i, o * block.outer_stride + i * block.inner_stride);
    }
    return;
  }
  for (int64_t o = 0; o < block.outer; ++o) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < block.inner; ++i)
      action(o * block.inner + i, o * block.outer_stride + i * block.inner_stride);
  }
}

template <class Element>
void load(const void* from, const Block& block, void* tile) {
  const auto* const bits = static_cast<const typename Element::Bits*>(from);
  auto* const values = static_cast<typename Element::Value*>(tile);
  const auto [outer, inner, outer_stride, inner_stride] = block;
  if (inner >= 8 && inner_stride == 1) {
    for (int64_t o = 0; o < outer; ++o)
      widen_run<Element>(inner, bits + o * outer_stride, values + o * inner);
  } else if (inner >= 8 && inner_stride == 0) {
    for (int64_t o = 0; o < outer; ++o) {
      const auto value = Element::widen(bits[o * outer_stride]);
      for (int64_t i = 0; i < inner; ++i) values[o * inner + i] = value;
    }
  } else {
    each_place(block, [=](int64_t at, int64_t place) { values[at] = Element::widen(bits[place]); });
  }
}

template <class Element>
void store(const void* tile, const Block& block, void* to) {
  const auto* const values = static_cast<const typename Element::Value*>(tile);
  auto* const bits = static_cast<typename Element::Bits*>(to);
  if (block.inner >= 8 && block.inner_stride == 1) {
    for (int64_t o = 0; o < block.outer; ++o)
      narrow_run<Element>(block.inner, values + o * block.inner, bits + o * block.outer_stride);
  } else {
    each_place(block,
               [=](int64_t at, int64_t place) { bits[place] = Element::narrow(values[at]); });
  }
}

template <class Element>
void gather(const void* from, const Block& block, const int64_t* indices, int64_t stride,
            int64_t extent, void* tile) {
  using Value = typename Element::Value;
  constexpr Value kMissing = std::numeric_limits<Value>::quiet_NaN();  // 0 for an integer.
  const auto* const bits = static_cast<const typename Element::Bits*>(from);
  auto* const values = static_cast<Value*>(tile);
  each_place(block, [=](int64_t at, int64_t place) {
    const int64_t index = indices[at];
    values[at] =
        index >= 0 && index < extent ? Element::widen(bits[place + index * stride]) : kMissing;
  });
}

template <class Element>
constexpr Moves kMoves{load<Element>, store<Element>, gather<Element>};

template <class Element, class Real>
constexpr Step kTruncate = step_of<Real>([](Real x) -> typename Element::Value {
  using Limits = std::numeric_limits<typename Element::Bits>;
  constexpr auto kLowest = Limits::lowest(), kHighest = Limits::max();
  // Unlike the highest value, the one after it is a power of two and so exact.
  constexpr Real kBeyond = 2 * static_cast<Real>((kHighest >> 1) + 1);
  if (__builtin_isnan(x)) return 0;
  if (x >= kBeyond) return kHighest;
  return x <= static_cast<Real>(kLowest) ? kLowest : static_cast<typename Element::Bits>(x);
});

template <class Element>
constexpr Step kRound = step_of<typename Element::Value>(
    [](typename Element::Value x) { return Element::widen(Element::narrow(x)); });

/// `memcpy` need not read what it overwrites. But a call would outweigh a short run, and on some
/// CPUs is ten times slower if the two addresses differ by a few bytes more than whole pages.
bool suits_memcpy(const std::byte* to, const std::byte* from, int64_t bytes) {
  return bytes >= 2048 &&
         (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % 4096 >=
             512;
}

/// In units of kUnit bytes or fewer, of which the last may overlap the one before.
template <int kUnit>
void copy_runs(int64_t count, int64_t bytes, const std::byte* from, int64_t from_pitch,
               const int64_t* offsets, std::byte* to, int64_t to_pitch) {
  if constexpr (kUnit > 1) {
    if (bytes < kUnit)
      return copy_runs<kUnit / 2>(count, bytes, from, from_pitch, offsets, to, to_pitch);
  }
  for (int64_t i = 0; i < count; ++i, from += from_pitch, to += to_pitch) {
    const std::byte* const source = offsets ? from + offsets[i] : from;
    if (kUnit == kVectorBytes && suits_memcpy(to, source, bytes)) {
      __builtin_memcpy(to, source, bytes);
      continue;
    }
    const auto move = [&](int64_t at) {
      Vector<std::uint8_t, kUnit> unit;
      __builtin_memcpy(&unit, source + at, kUnit);
      __builtin_memcpy(to + at, &unit, kUnit);
    };
    for (int64_t at = 0; at + kUnit < bytes; at += kUnit) move(at);
    move(bytes - kUnit);
  }
}

}  // namespace

void FERRY_BUILT(_copy_runs)(int64_t count, int64_t bytes, const std::byte* from,
                             int64_t from_pitch, const int64_t* offsets, std::byte* to,
                             int64_t to_pitch) {
  copy_runs<kVectorBytes>(count, bytes, from, from_pitch, offsets, to, to_pitch);
}

const Moves& FERRY_BUILT(_moves)(Stored stored) {
  return *with_element(stored, []<class Element>(Element) { return &kMoves<Element>; });
}

Step FERRY_BUILT(_narrowing)(Op op, Type operand, Stored stored) {
  return with_element(stored, [&]<class Element>(Element) {
    if constexpr (std::is_integral_v<typename Element::Value>) {
      if (op == Op::kTruncate)
        return operand == Type::kFloat ? kTruncate<Element, float> : kTruncate<Element, double>;
    }
    return kRound<Element>;
  });
}

}  // namespace ferry::ops::cpu
