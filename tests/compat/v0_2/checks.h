// What the programs of this folder use to make tensors and check results.
#pragma once

#include <iostream>
#include <type_traits>
#include <utility>
#include <vector>

#include "ferry/ferry.h"

inline int failures = 0;

inline void expect(bool holds, int line = __builtin_LINE()) {
  if (holds) return;
  std::cerr << "line " << line << " failed\n";
  ++failures;
}

void expect_error(ferry::ErrorCode code, const auto& call, int line = __builtin_LINE()) {
  try {
    call();
    expect(false, line);
  } catch (const ferry::Error& error) {
    expect(error.code() == code, line);
  }
}

template <class T = float>
ferry::SharedTensor<T> tensor(const ferry::Shape& shape,
                              std::vector<std::type_identity_t<T>> values) {
  return ferry::adopt(std::move(values)).reshaped(shape);
}

/// In row-major order.
template <class T = float>
std::vector<T> values(const ferry::AnyView& view) {
  const ferry::SharedTensor<T> dense(view.shape());
  dense.copy_from(ferry::host(), view);
  const auto in = dense.read(ferry::host());
  return {in.span().begin(), in.span().end()};
}
