// The host's baselines.
#include <algorithm>
#include <cstdint>

#include "benchmarks/portable/baselines.h"

namespace compare {
namespace {

using ferry::AnyTensor;
using ferry::read;
using ferry::read_write;
using ferry::SharedTensor;
using ferry::write_only;
using Index = std::int64_t;

template <class T>
void map_loop(Map map, T a, const T* __restrict x, const T* __restrict y, T* __restrict z,
              Index size) {
  const auto each = [=](auto result) {
#pragma omp parallel for simd schedule(static) firstprivate(result, z)
    for (Index i = 0; i < size; ++i) z[i] = result(i);
  };
  switch (map) {
    case Map::kCopy:
      return each([=](Index i) { return x[i]; });
    case Map::kScale:
      return each([=](Index i) { return a * x[i]; });
    case Map::kAdd:
      return each([=](Index i) { return x[i] + y[i]; });
    case Map::kTriad:
      return each([=](Index i) { return x[i] + a * y[i]; });
  }
}

template <class T>
T dot_loop(const T* x, const T* y, Index size) {
  T sum = 0;
#pragma omp parallel for simd schedule(static) reduction(+ : sum)
  for (Index i = 0; i < size; ++i) sum += x[i] * y[i];
  return sum;
}

/// Several sums, so that an addition does not wait for the one before it.
template <class T>
T interleaved_dot_loop(const T* x, const T* y, Index size) {
  constexpr Index kLanes = 64 / sizeof(T);
  T sum = 0;
#pragma omp parallel reduction(+ : sum)
  {
    T lanes[kLanes] = {};
#pragma omp for schedule(static) nowait
    for (Index i = 0; i < size / kLanes; ++i) {
#pragma GCC unroll 16
      for (Index k = 0; k < kLanes; ++k) lanes[k] += x[i * kLanes + k] * y[i * kLanes + k];
    }
    for (const T lane : lanes) sum += lane;
  }
  for (Index i = size - size % kLanes; i < size; ++i) sum += x[i] * y[i];
  return sum;
}

void stencil5_loop(Weights w, const float* u, float* v, Index rows, Index columns) {
  const Index pitch = columns + 2;
#pragma omp parallel for schedule(static) firstprivate(w)
  for (Index i = 0; i < rows; ++i) {
    const float* const at = u + (i + 1) * pitch + 1;
    float* const out = v + i * columns;
#pragma omp simd
    for (Index j = 0; j < columns; ++j)
      out[j] = w.centre * at[j] + w.face * (at[j - pitch] + at[j - 1] + at[j + 1] + at[j + pitch]);
  }
}

/// Takes `band` rows of every plane before the next rows, so that three planes' worth stay cached.
void stencil27_loop(Weights w, const float* u, float* v, const ferry::Shape& shape, Index band) {
  const Index planes = shape[0];
  const Index rows = shape[1];
  const Index columns = shape[2];
  const Index pitch = columns + 2;
  const Index plane = (rows + 2) * pitch;
#pragma omp parallel for collapse(2) schedule(static) firstprivate(w)
  for (Index first = 0; first < rows; first += band) {
    for (Index i = 0; i < planes; ++i) {
      for (Index j = first; j < std::min(first + band, rows); ++j) {
        const float* const in = u + i * plane + j * pitch;
        float* const out = v + (i * rows + j) * columns;
        const auto at = [=](Index a, Index b, Index k) { return in[a * plane + b * pitch + k]; };
#pragma omp simd
        for (Index k = 0; k < columns; ++k) {
          const float faces = at(0, 1, k + 1) + at(1, 0, k + 1) + at(1, 1, k) + at(1, 1, k + 2) +
                              at(1, 2, k + 1) + at(2, 1, k + 1);
          const float edges = at(0, 0, k + 1) + at(0, 1, k) + at(0, 1, k + 2) + at(0, 2, k + 1) +
                              at(1, 0, k) + at(1, 0, k + 2) + at(1, 2, k) + at(1, 2, k + 2) +
                              at(2, 0, k + 1) + at(2, 1, k) + at(2, 1, k + 2) + at(2, 2, k + 1);
          const float corners = at(0, 0, k) + at(0, 0, k + 2) + at(0, 2, k) + at(0, 2, k + 2) +
                                at(2, 0, k) + at(2, 0, k + 2) + at(2, 2, k) + at(2, 2, k + 2);
          out[k] =
              w.centre * at(1, 1, k + 1) + w.face * faces + w.edge * edges + w.corner * corners;
        }
      }
    }
  }
}

/// Threads take `chunk` rows at a time, or equal shares if it is zero.
template <bool kSimd>
void csr_loop(const int* starts, const int* columns, const float* values, const float* x, float* y,
              Index rows, int chunk) {
  const auto row = [=](Index i) {
    const int begin = starts[i];
    const int end = starts[i + 1];
    float sum = 0;
    if constexpr (kSimd) {
#pragma omp simd reduction(+ : sum)
      for (int k = begin; k < end; ++k) sum += values[k] * x[columns[k]];
    } else {
      for (int k = begin; k < end; ++k) sum += values[k] * x[columns[k]];
    }
    y[i] = sum;
  };
  if (chunk == 0) {  // NOLINT(bugprone-branch-clone): the schedules differ
#pragma omp parallel for schedule(static) firstprivate(row)
    for (Index i = 0; i < rows; ++i) row(i);
  } else {
#pragma omp parallel for schedule(dynamic, chunk) firstprivate(row)
    for (Index i = 0; i < rows; ++i) row(i);
  }
}

template <class Key>
void histogram_loop(const Key* keys, Index size, int* bins, [[maybe_unused]] Index bin_count) {
#pragma omp parallel for schedule(static) reduction(+ : bins[ : bin_count])
  for (Index i = 0; i < size; ++i) ++bins[keys[i]];
}

/// Calls `loop` with the address on the host of each tensor.
template <class Loop, class... Requests>
void on_host(const Loop& loop, const Requests&... requests) {
  const auto accesses = ferry::acquire(ferry::host(), requests...);
  std::apply([&](const auto&... access) { loop(access.data()...); }, accesses);
}

template <class T>
Forms map_forms(Map map, T a, const SharedTensor<T>& x, const SharedTensor<T>& y,
                const SharedTensor<T>& z) {
  const auto loop = [=](auto... data) { map_loop<T>(map, a, data..., z.shape()[0]); };
  return {{"static", [=] { on_host(loop, read(x), read(y), write_only(z)); }}};
}

template <class T>
Forms dot_forms(const SharedTensor<T>& x, const SharedTensor<T>& y, const SharedTensor<T>& total) {
  const auto with = [&](auto dot) {
    const auto loop = [=](const T* a, const T* b, T* out) { *out = dot(a, b, x.shape()[0]); };
    return [=] { on_host(loop, read(x), read(y), write_only(total)); };
  };
  return {{"simd reduction", with(dot_loop<T>)},
          {"interleaved sums", with(interleaved_dot_loop<T>)}};
}

template <class Key>
Forms histogram_forms(const SharedTensor<Key>& keys, const SharedTensor<int>& bins) {
  const auto loop = [=](const Key* in, int* out) {
    histogram_loop(in, keys.shape()[0], out, bins.shape()[0]);
  };
  return {{"array reduction", [=] { on_host(loop, read(keys), read_write(bins)); }}};
}

class OpenMpBaselines final : public Baselines {
 public:
  Forms map(Map map, float a, const AnyTensor& x, const AnyTensor& y, const AnyTensor& z) override {
    if (z.dtype() == ferry::dtype_of<double>)
      return map_forms<double>(map, a, x.as<double>(), y.as<double>(), z.as<double>());
    return map_forms(map, a, x.as<float>(), y.as<float>(), z.as<float>());
  }

  Forms dot(const AnyTensor& x, const AnyTensor& y, const AnyTensor& total) override {
    if (x.dtype() == ferry::dtype_of<double>)
      return dot_forms(x.as<double>(), y.as<double>(), total.as<double>());
    return dot_forms(x.as<float>(), y.as<float>(), total.as<float>());
  }

  Forms stencil5(Weights w, const SharedTensor<float>& u, const SharedTensor<float>& v) override {
    const auto loop = [=](auto... data) { stencil5_loop(w, data..., v.shape()[0], v.shape()[1]); };
    return {{"static", [=] { on_host(loop, read(u), write_only(v)); }}};
  }

  Forms stencil27(Weights w, const SharedTensor<float>& u, const SharedTensor<float>& v) override {
    Forms forms;
    for (const Index band : {Index{32}, v.shape()[1]}) {
      const auto loop = [=](auto... data) { stencil27_loop(w, data..., v.shape(), band); };
      forms.push_back({"bands of " + std::to_string(band) + " rows",
                       [=] { on_host(loop, read(u), write_only(v)); }});
    }
    return forms;
  }

  Forms csr(const Csr& a, const SharedTensor<float>& x, const SharedTensor<float>& y) override {
    Forms forms;
    for (const bool simd : {false, true}) {
      for (const int chunk : {0, 2048}) {
        const auto loop = [=](auto... data) {
          (simd ? csr_loop<true> : csr_loop<false>)(data..., y.shape()[0], chunk);
        };
        forms.push_back(
            {std::string(chunk == 0 ? "static" : "dynamic") + (simd ? ", simd rows" : ""), [=] {
               on_host(loop, read(a.starts), read(a.columns), read(a.values), read(x),
                       write_only(y));
             }});
      }
    }
    return forms;
  }

  Forms histogram(const AnyTensor& keys, const SharedTensor<int>& bins) override {
    if (keys.dtype() == ferry::dtype_of<int>) return histogram_forms(keys.as<int>(), bins);
    return histogram_forms(keys.as<std::uint8_t>(), bins);
  }
};

}  // namespace

std::unique_ptr<Baselines> openmp_baselines() { return std::make_unique<OpenMpBaselines>(); }

}  // namespace compare
