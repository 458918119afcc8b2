#include "ferry/mpi/detail/reductions.h"

#include <algorithm>
#include <array>
#include <complex>

#include "ferry/mpi/detail/check.h"
#include "ferry/tensor/half.h"

namespace ferry::mpi::detail {
namespace {

template <class T, class Wide, Reduction kReduction>
// NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature
void combine(void* in, void* in_out, int* count, MPI_Datatype* /*type*/) {
  const T* const others = static_cast<const T*>(in);
  T* const results = static_cast<T*>(in_out);
  std::transform(others, others + *count, results, results, [](Wide a, Wide b) {
    if constexpr (kReduction == Reduction::kSum) return T(a + b);
    if constexpr (kReduction == Reduction::kProduct) return T(a * b);
    // A NaN wins whichever side it is on, so that all ranks get the same result.
    const bool is_nan = a != a;  // NOLINT(misc-redundant-expression)
    return T(is_nan || (kReduction == Reduction::kMinimum ? a < b : a > b) ? a : b);
  });
}

/// `combine` as an `MPI_Op`. It is made at first use, and never freed.
template <class T, class Wide, Reduction kReduction>
MPI_Op own_operation() {
  static MPI_Op operation = [] {
    MPI_Op made = MPI_OP_NULL;
    check(MPI_Op_create(combine<T, Wide, kReduction>, 1, &made), "MPI_Op_create");
    return made;
  }();
  return operation;
}

/// MPI has no 16-bit floats. Its minimum and maximum treat NaN in no set way, and some releases
/// compare unsigned numbers as signed or saturate narrow sums. Those all get Ferry's operations.
template <class T, class Wide = T>
Reducer reducer_of(MPI_Datatype type, Reduction reduction) {
  constexpr bool kHasArithmetic = sizeof(T) > 2;
  switch (reduction) {
    case Reduction::kSum:
      return {type, kHasArithmetic ? MPI_SUM : own_operation<T, Wide, Reduction::kSum>()};
    case Reduction::kProduct:
      return {type, kHasArithmetic ? MPI_PROD : own_operation<T, Wide, Reduction::kProduct>()};
    case Reduction::kMinimum:
      return {type, own_operation<T, Wide, Reduction::kMinimum>()};
    case Reduction::kMaximum:
      return {type, own_operation<T, Wide, Reduction::kMaximum>()};
  }
  throw Error(ErrorCode::kInvalidArgument, "there is no such reduction");
}

}  // namespace

const char* name_of(Reduction reduction) noexcept {
  constexpr std::array kNames{"sum", "product", "minimum", "maximum"};
  const auto index = static_cast<std::size_t>(reduction);
  return index < kNames.size() ? kNames[index] : "reduction";
}

Reducer reducer_for(DType dtype, Reduction reduction) {
  const bool orders = reduction == Reduction::kMinimum || reduction == Reduction::kMaximum;
  if (dtype == DType::kInt8) return reducer_of<std::int8_t>(MPI_INT8_T, reduction);
  if (dtype == DType::kInt16) return reducer_of<std::int16_t>(MPI_INT16_T, reduction);
  if (dtype == DType::kInt32) return reducer_of<std::int32_t>(MPI_INT32_T, reduction);
  if (dtype == DType::kInt64) return reducer_of<std::int64_t>(MPI_INT64_T, reduction);
  if (dtype == DType::kUInt8 || (dtype == DType::kBool && orders))
    return reducer_of<std::uint8_t>(MPI_UINT8_T, reduction);
  if (dtype == DType::kUInt16) return reducer_of<std::uint16_t, unsigned>(MPI_UINT16_T, reduction);
  if (dtype == DType::kUInt32) return reducer_of<std::uint32_t>(MPI_UINT32_T, reduction);
  if (dtype == DType::kUInt64) return reducer_of<std::uint64_t>(MPI_UINT64_T, reduction);
  if (dtype == DType::kFloat16) return reducer_of<Half, float>(MPI_UINT16_T, reduction);
  if (dtype == DType::kBFloat16) return reducer_of<BFloat16, float>(MPI_UINT16_T, reduction);
  if (dtype == DType::kFloat32) return reducer_of<float>(MPI_FLOAT, reduction);
  if (dtype == DType::kFloat64) return reducer_of<double>(MPI_DOUBLE, reduction);
  if (dtype == dtype_of<long double>) return reducer_of<long double>(MPI_LONG_DOUBLE, reduction);
  MPI_Op arithmetic = reduction == Reduction::kSum ? MPI_SUM : MPI_PROD;
  if (dtype == dtype_of<std::complex<float>> && !orders) return {MPI_C_FLOAT_COMPLEX, arithmetic};
  if (dtype == dtype_of<std::complex<double>> && !orders) return {MPI_C_DOUBLE_COMPLEX, arithmetic};
  throw Error(ErrorCode::kInvalidArgument, to_string(dtype) + " has no " + name_of(reduction));
}

}  // namespace ferry::mpi::detail
