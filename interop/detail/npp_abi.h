// The NPP functions behind npp.h, for an element type T. npp_test.cc checks them against npp.h's.
#pragma once

#include <cstdint>

struct CUstream_st;

namespace ferry::npp::detail {

struct Size {
  int width;
  int height;
};

struct Rect {
  int x;
  int y;
  int width;
  int height;
};

struct Descriptor {
  const void* data;
  int step;
  Size size;
};

struct Regions {
  Rect source;
  Rect target;
};

struct Context {
  std::uint64_t words[6];
};

inline constexpr int kInterpolations[] = {1, 2, 4};

template <class T>
using Resize = int(const T*, int, Size, Rect, T*, int, Size, Rect, int, Context);
using ResizeBatch = int(int, int, Descriptor*, Descriptor*, Regions*, unsigned, int, Context);
template <class T>
using Remap = int(const T*, Size, int, Rect, const float*, int, const float*, int, T*, int, Size,
                  int, Context);
/// `Colour` is T for one channel, and otherwise a pointer to them.
template <class T, class Colour>
using Border = int(const T*, int, Size, T*, int, Size, int, int, Colour, Context);
using Fill = int(std::uint8_t, std::uint8_t*, int, Size, Context);

}  // namespace ferry::npp::detail
