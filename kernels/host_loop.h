// The loops that the user's compiler builds around a kernel's body. Nothing here is for users.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "ferry/kernels/language.h"

// At -O2, GCC vectorises only loops whose length it knows, and clang all that it can. Only GCC is
// told that iterations are independent: clang would assume it of the body's local arrays too.
#if defined(__clang__) || !defined(__OPTIMIZE__)
#define FERRY_DETAIL_HOT [[gnu::flatten]]
#define FERRY_DETAIL_INDEPENDENT
#else
#define FERRY_DETAIL_HOT [[gnu::flatten, gnu::optimize("O3")]]
#define FERRY_DETAIL_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace ferry::detail::portable {

template <class... Types>
struct List {};

/// One parameter of a kernel, as a type.
template <Role kItsRole, class T, int kItsRank = Type::kNoView>
struct Formal {
  static_assert(!is_view(kItsRole) || (kItsRank >= 0 && kItsRank <= kMostViewAxes),
                "a view has from 0 to 8 axes");
  static_assert(!is_result(kItsRole) || (Number<T> && !std::is_same_v<T, bool>),
                "the result of a reduction is a number");
  using Element = T;
  static constexpr Role kRole = kItsRole;
  static constexpr int kRank = kItsRank;

  static constexpr Parameter describe() {
    Type type = kRole == Role::kValue ? type_of<Computed<T>>() : type_of<T>();
    type.rank = kRank;
    type.writes = kRole == Role::kOut || kRole == Role::kInOut;
    return {kRole, type};
  }
};

/// A reduction keeps this many partial results, or lanes. Neighbouring indices update different
/// lanes, so that the compiler can vectorise the loop.
inline constexpr int kLanes = 64;

/// What a loop keeps for a parameter: `get` is the body's argument.
template <class P, Layout kLayout>
struct Held {
  using T = typename P::Element;

  explicit Held(const Bound& bound) : view(bound) {}
  const auto& get(std::int64_t /*lane*/) const { return view; }
  void finish() const {}

  Elements<std::conditional_t<P::kRole == Role::kIn, const T, T>, P::kRank, kLayout> view;
};

template <class P, Layout kLayout>
  requires(P::kRole == Role::kValue)
struct Held<P, kLayout> {
  using T = Computed<typename P::Element>;

  explicit Held(const Bound& bound) : value(*static_cast<const T*>(bound.data)) {}
  const T& get(std::int64_t /*lane*/) const { return value; }
  void finish() const {}

  T value;
};

template <class P, Layout kLayout>
  requires(is_result(P::kRole))
struct Held<P, kLayout> {
  using T = Computed<typename P::Element>;
  static constexpr Fold kFold = fold_of(P::kRole);

  explicit Held(const Bound& bound) : result(static_cast<T*>(bound.data)) {
    for (T& lane : lanes) lane = identity<kFold, T>();
  }
  T& get(std::int64_t lane) { return lanes[lane]; }
  void finish() {
    for (int half = kLanes / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) lanes[i] = folded<kFold>(lanes[i], lanes[i + half]);
    }
    *result = lanes[0];
  }

  T* result;
  T lanes[kLanes];
};

template <class Kernel, class Generics, class Formals>
struct Loops;

template <class Kernel, class... Generics, class... Formals>
struct Loops<Kernel, List<Generics...>, List<Formals...>> {
  static constexpr bool kReduces = (is_result(Formals::kRole) || ...);

  template <Layout kLayout, bool kShared>
  FERRY_DETAIL_HOT static void run(const Bound* arguments, const Box& box) {
    start<kLayout, kShared>(arguments, box, std::index_sequence_for<Formals...>());
  }

  /// The loop for `Site::alone`, or null if the body calls no atomic function. That spares most
  /// kernels a fourth instantiation.
  static constexpr HostLoop alone() {
    if constexpr (std::string_view(Kernel::describe().body).find("atomic_") !=
                  std::string_view::npos) {
      return &run<Layout::kContiguous, false>;
    } else {
      return nullptr;
    }
  }

 private:
  template <Layout kLayout, bool kShared, std::size_t... kIndex>
  static void start(const Bound* arguments, Box box, std::index_sequence<kIndex...> /*unused*/) {
    [&](auto... held) {
      const auto call = [&](std::int64_t lane, auto... index) {
        typename Kernel::Body().template operator()<Computed<Generics>...>(
            Atomic<Fold::kSum, kShared>(), Atomic<Fold::kMinimum, kShared>(),
            Atomic<Fold::kMaximum, kShared>(), held.get(lane)..., index...);
      };
      nest<kShared && kLayout == Layout::kContiguous>(box, call);
      (held.finish(), ...);
    }(Held<Formals, kLayout>(arguments[kIndex])...);
  }

  template <bool kIndependent, class... Outer>
  static void nest(const Box& box, const auto& call, Outer... outer) {
    const std::int64_t begin = box.begin[sizeof...(outer)];
    const std::int64_t end = box.end[sizeof...(outer)];
    if constexpr (sizeof...(outer) + 1 < Kernel::kAxes) {
      for (std::int64_t i = begin; i < end; ++i) nest<kIndependent>(box, call, outer..., i);
    } else if constexpr (kReduces) {
      std::int64_t first = begin;
      const auto step = [&](std::int64_t i) { call(i, outer..., first + i); };
      // A loop whose length is known is unrolled, and keeps most lanes in registers.
      if constexpr (kIndependent) {
        for (; end - first >= kLanes; first += kLanes) repeat<true>(0, kLanes, step);
      }
      for (std::int64_t count = 0; first < end; first += count) {
        count = end - first < kLanes ? end - first : kLanes;
        repeat<kIndependent>(0, count, step);
      }
    } else {
      repeat<kIndependent>(begin, end, [&](std::int64_t i) { call(0, outer..., i); });
    }
  }

  /// Calls `step` for each index. `kIndependent` tells GCC that the iterations do not depend on
  /// each other. It is false where atomics have become plain updates, which do depend on each
  /// other, and in the checked and strided loops, which must be right for any overlap of the
  /// arguments.
  template <bool kIndependent>
  static void repeat(std::int64_t begin, std::int64_t end, const auto& step) {
    if constexpr (kIndependent) {  // NOLINT(bugprone-branch-clone): only under clang
      FERRY_DETAIL_INDEPENDENT
      for (std::int64_t i = begin; i < end; ++i) step(i);
    } else {
      for (std::int64_t i = begin; i < end; ++i) step(i);
    }
  }
};

}  // namespace ferry::detail::portable

#undef FERRY_DETAIL_HOT
#undef FERRY_DETAIL_INDEPENDENT
