#include "ferry/interop/npp.h"

#include <cmath>

#include "ferry/interop/detail/npp_abi.h"
#include "tests/support/abi.h"
#include "tests/support/on_gpu.h"

#if defined(FERRY_HAVE_CUDA_TOOLKIT) && __has_include(<npp.h>)
#include <npp.h>

#define FERRY_SAME(Theirs, Ours)                   \
  template <>                                      \
  struct ferry::testing::Plain<Theirs> {           \
    using type = npp::detail::Ours;                \
    static_assert(sizeof(Theirs) == sizeof(type)); \
  }
FERRY_SAME(NppiSize, Size);
FERRY_SAME(NppiRect, Rect);
FERRY_SAME(NppiImageDescriptor, Descriptor);
FERRY_SAME(NppiResizeBatchROI_Advanced, Regions);
FERRY_SAME(NppStreamContext, Context);
#endif

namespace ferry::testing {
namespace {

using npp::Interpolation;

TEST(NppAbi, MatchesTheHeaders) {
#ifdef NPP_VER_MAJOR
  using namespace npp::detail;
  // Ferry puts each name together at run time, so every one that it can make is here.
// NOLINTBEGIN(bugprone-macro-parentheses): types
#define FERRY_CHECK(T, suffix, Colour)                                     \
  EXPECT_TRUE((kSameAbi<decltype(nppiResize_##suffix##_Ctx), Resize<T>>)); \
  EXPECT_TRUE((kSameAbi<decltype(nppiRemap_##suffix##_Ctx), Remap<T>>));   \
  EXPECT_TRUE((kSameAbi<decltype(nppiCopyConstBorder_##suffix##_Ctx), Border<T, Colour>>))
  // NOLINTEND(bugprone-macro-parentheses)
  FERRY_CHECK(Npp8u, 8u_C1R, Npp8u);
  FERRY_CHECK(Npp8u, 8u_C3R, const Npp8u*);
  FERRY_CHECK(Npp8u, 8u_C4R, const Npp8u*);
  FERRY_CHECK(Npp16u, 16u_C1R, Npp16u);
  FERRY_CHECK(Npp16u, 16u_C3R, const Npp16u*);
  FERRY_CHECK(Npp16u, 16u_C4R, const Npp16u*);
  FERRY_CHECK(Npp32f, 32f_C1R, Npp32f);
  FERRY_CHECK(Npp32f, 32f_C3R, const Npp32f*);
  FERRY_CHECK(Npp32f, 32f_C4R, const Npp32f*);
#undef FERRY_CHECK
  EXPECT_TRUE((kSameAbi<decltype(nppiResizeBatch_8u_C1R_Advanced_Ctx), ResizeBatch>));
  EXPECT_TRUE((kSameAbi<decltype(nppiResizeBatch_8u_C3R_Advanced_Ctx), ResizeBatch>));
  EXPECT_TRUE((kSameAbi<decltype(nppiResizeBatch_8u_C4R_Advanced_Ctx), ResizeBatch>));
  EXPECT_TRUE((kSameAbi<decltype(nppiResizeBatch_32f_C1R_Advanced_Ctx), ResizeBatch>));
  EXPECT_TRUE((kSameAbi<decltype(nppiResizeBatch_32f_C3R_Advanced_Ctx), ResizeBatch>));
  EXPECT_TRUE((kSameAbi<decltype(nppiResizeBatch_32f_C4R_Advanced_Ctx), ResizeBatch>));
  EXPECT_TRUE((kSameAbi<decltype(nppiSet_8u_C1R_Ctx), Fill>));
  FERRY_EXPECT_SAME_FIELD(Size, width, NppiSize, width);
  FERRY_EXPECT_SAME_FIELD(Size, height, NppiSize, height);
  FERRY_EXPECT_SAME_FIELD(Rect, x, NppiRect, x);
  FERRY_EXPECT_SAME_FIELD(Rect, y, NppiRect, y);
  FERRY_EXPECT_SAME_FIELD(Rect, width, NppiRect, width);
  FERRY_EXPECT_SAME_FIELD(Rect, height, NppiRect, height);
  FERRY_EXPECT_SAME_FIELD(Descriptor, data, NppiImageDescriptor, pData);
  FERRY_EXPECT_SAME_FIELD(Descriptor, step, NppiImageDescriptor, nStep);
  FERRY_EXPECT_SAME_FIELD(Descriptor, size, NppiImageDescriptor, oSize);
  FERRY_EXPECT_SAME_FIELD(Regions, source, NppiResizeBatchROI_Advanced, oSrcRectROI);
  FERRY_EXPECT_SAME_FIELD(Regions, target, NppiResizeBatchROI_Advanced, oDstRectROI);
  EXPECT_EQ(Ints(kInterpolations, kInterpolations + 3),
            (Ints{NPPI_INTER_NN, NPPI_INTER_LINEAR, NPPI_INTER_CUBIC}));
#else
  GTEST_SKIP() << "needs NPP's headers";
#endif
}

TEST(NppArguments, AreCheckedBeforeAnythingIsTouched) {
  const SharedTensor<float> image({4, 6, 3});
  const SharedTensor<float> small({2, 2, 3});
  const SharedTensor<float> map({2, 3});
  const Stream s = host();
  EXPECT_FERRY_ERROR(npp::resize(s, image, SharedTensor<float>({2, 2})), kInvalidShape, "channels");
  EXPECT_FERRY_ERROR(npp::resize(s, image, SharedTensor<float>({0, 2, 3})), kInvalidShape, "[0, 2");
  EXPECT_FERRY_ERROR(npp::resize(s, image, SharedTensor<int>({2, 2})), kInvalidArgument, "int32");
  EXPECT_FERRY_ERROR(npp::resize(s, image, image.slice(1, 3)), kInvalidArgument, "overlaps");
  EXPECT_FERRY_ERROR(npp::remap(s, image, map, map, small), kInvalidShape, "the map [2, 3]");
  EXPECT_FERRY_ERROR(npp::add_border(s, small, image, 3, 0), kInvalidShape, "not within");
  const std::vector<npp::Crop> crops{{image, 4, 0, 3, 2}};
  EXPECT_FERRY_ERROR(npp::resize_crops(s, crops, SharedTensor<float>({1, 2, 2, 3})), kInvalidShape,
                     "crop 0");
  EXPECT_FERRY_ERROR(npp::resize(s, image, small), kInvalidArgument, "a CUDA stream is needed");
}

TEST(NppArguments, SizesThatNppGetsWrongAreRefused) {
  using Bytes = SharedTensor<std::uint8_t>;
  const Stream s = host();
  const Bytes small({2, 2});
  const Bytes tall({524'281, 2});
  const Bytes wide({2, (1 << 23) + 1});
  const SharedTensor<float> tall_map(tall.shape());
  const SharedTensor<float> map(small.shape());
  EXPECT_FERRY_ERROR(npp::resize(s, small, Bytes({3'000'000, 1})), kInvalidShape, "3000000 rows");
  EXPECT_FERRY_ERROR(npp::resize(s, small, tall), kInvalidShape, "only 524280");
  EXPECT_FERRY_ERROR(npp::add_border(s, small, tall, 0, 0), kInvalidShape, "only 524280");
  EXPECT_FERRY_ERROR(npp::remap(s, small, tall_map, tall_map, tall), kInvalidShape, "only 524280");
  EXPECT_FERRY_ERROR(npp::resize(s, small, wide), kInvalidShape, "up to 8388608");
  EXPECT_FERRY_ERROR(npp::resize(s, wide, small), kInvalidShape, "up to 8388608");
  EXPECT_FERRY_ERROR(npp::remap(s, Bytes({(1 << 24) + 1, 2}), map, map, small), kInvalidShape,
                     "up to 16777216");
  EXPECT_FERRY_ERROR(npp::resize(s, Bytes({1, 7}), small), kInvalidShape, "two rows");
  EXPECT_FERRY_ERROR(npp::remap(s, Bytes({7, 1}), map, map, small), kInvalidShape, "two columns");
  const std::vector<npp::Crop> near{{wide, 0, 0, 2, 1}};
  const std::vector<npp::Crop> far{{wide, (1 << 23) - 1, 0, 2, 1}};
  EXPECT_FERRY_ERROR(npp::resize_crops(s, near, Bytes({1, 131'071, 1})), kInvalidShape,
                     "only 131070");
  EXPECT_FERRY_ERROR(npp::resize_crops(s, near, Bytes({1, 1, wide.size()})), kInvalidShape,
                     "up to 8388608");
  EXPECT_FERRY_ERROR(npp::resize_crops(s, far, Bytes({1, 1, 1})), kInvalidShape, "up to 8388608");
}

template <class T>
class NppImages : public OnGpu {
 protected:
  void SetUp() override {
    OnGpu::SetUp();
    if (IsSkipped()) return;
    try {
      const cuda::Npp present(stream);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  /// A plane, which linear interpolation reproduces exactly.
  static double shade(double row, double column, int channel) {
    return 4 * row + 2 * column + 10 * channel + 1;
  }

  template <class Pixel>
  static SharedTensor<T> image(int height, int width, int channels, Pixel pixel) {
    std::vector<T> values(height * width * channels);
    for (int i = 0; i < std::ssize(values); ++i) {
      const auto row = i / channels / width;
      values[i] = static_cast<T>(pixel(row, i / channels % width, i % channels));
    }
    SharedTensor<T> result = tensor_of(values);
    result.reshape({height, width, channels});
    return result;
  }
};
using PixelTypes = ::testing::Types<std::uint8_t, std::uint16_t, float>;
TYPED_TEST_SUITE(NppImages, PixelTypes);

TYPED_TEST(NppImages, ResizeMatchesTheHost) {
  for (const int channels : {1, 3, 4}) {
    const auto source = this->image(14, 22, channels, this->shade);
    const SharedTensor<TypeParam> target({7, 11, channels});
    this->spin(this->stream);
    npp::resize(this->stream, source, target);
    const auto halved = [&](int r, int c, int k) { return this->shade(2 * r, 2 * c, k); };
    EXPECT_EQ(contents(target), contents(this->image(7, 11, channels, halved)));

    const SharedTensor<TypeParam> large({28, 44, channels});
    npp::resize(this->stream, source, large, Interpolation::kNearest);
    const auto doubled = [&](int r, int c, int k) { return this->shade(r >> 1, c >> 1, k); };
    EXPECT_EQ(contents(large), contents(this->image(28, 44, channels, doubled)));
  }
}

TYPED_TEST(NppImages, CropsMatchTheHost) {
  const auto first = this->image(14, 22, 3, this->shade);
  const std::vector<npp::Crop> crops{{first, 2, 4, 10, 6},
                                     {this->image(9, 13, 3, this->shade), 3, 1, 10, 6},
                                     {first, 9, 7, 10, 6}};
  const SharedTensor<TypeParam> batch({3, 3, 5, 3});
  if (sizeof(TypeParam) == 2) {
    EXPECT_FERRY_ERROR(npp::resize_crops(this->stream, crops, batch), kInvalidArgument, "uint16");
    return;
  }
  npp::resize_crops(this->stream, crops, batch);
  for (int i = 0; i < 3; ++i) {
    const auto halved = [&](int r, int c, int k) {
      const double rounding = std::is_integral_v<TypeParam> ? .5 : 0;
      return this->shade(crops[i].y + 2 * r - .25, crops[i].x + 2 * c - .25, k) + rounding;
    };
    EXPECT_EQ(contents(batch.slice(i, i + 1)), contents(this->image(3, 5, 3, halved))) << i;
  }
  const SharedTensor<TypeParam> single({1, 3, 5, 3});
  npp::resize_crops(this->stream, std::span(crops).first(1), single);
  EXPECT_EQ(contents(single), contents(batch.slice(0, 1)));
}

TYPED_TEST(NppImages, RemapMatchesTheHost) {
  auto x = tensor_of<float>({5, 0.5, 40, 2, 7.5, -9});
  auto y = tensor_of<float>({1, 2.25, 3, 0, 6.5, 1});
  x.reshape({2, 3});
  y.reshape({2, 3});
  const SharedTensor<TypeParam> target({2, 3, 3});
  npp::remap(this->stream, this->image(8, 9, 3, this->shade), x, y, target);
  const auto mapped = [&](int r, int c, int k) {
    return c == 2 ? 0 : this->shade(contents(y)[3 * r + c], contents(x)[3 * r + c], k);
  };
  EXPECT_EQ(contents(target), contents(this->image(2, 3, 3, mapped)));
}

TYPED_TEST(NppImages, BorderMatchesTheHost) {
  for (const int channels : {1, 3, 4}) {
    const SharedTensor<TypeParam> target({9, 11, channels});
    npp::add_border(cuda::null_stream(this->gpu), this->image(5, 7, channels, this->shade), target,
                    1, 3, {200, 201, 202, 203});
    const auto framed = [&](int r, int c, int k) {
      return r >= 1 && r < 6 && c >= 3 && c < 10 ? this->shade(r - 1, c - 3, k) : 200 + k;
    };
    EXPECT_EQ(contents(target), contents(this->image(9, 11, channels, framed)));
  }
}

TYPED_TEST(NppImages, EveryPixelIsWrittenUpToTheLimits) {
  const auto plain = [](int height, int width, auto value) {
    auto x = tensor_of(std::vector(std::size_t{1} * height * width, value));
    x.reshape({height, width});
    return x;
  };
  constexpr TypeParam kGrey = 64;
  // The target is first made zero on the card, where a pixel that NPP passes over stays so.
  const auto wrong_pixels = [&](int height, int width, auto write) {
    const auto target = plain(height, width, TypeParam{0});
    touch(target, this->stream);
    write(target);
    return std::ranges::count_if(contents(target),
                                 [](double x) { return !(std::abs(x - kGrey) < .01); });
  };
  const std::vector<std::pair<int, int>> sizes{{1, 1},   {1, 7},       {7, 1},       {3, 5},
                                               {41, 97}, {131'070, 2}, {524'280, 2}, {2, 1 << 23}};
  for (const auto& [rows, columns] : sizes) {
    const auto source = plain(rows, columns, kGrey);
    const bool is_thin = rows == 1 || columns == 1;
    const std::vector<npp::Crop> crops{{source, 0, 0, columns, rows}};
    for (const auto& [height, width] : sizes) {
      SCOPED_TRACE(to_string(source.shape()) + " to " + to_string(Shape{height, width}));
      if (!is_thin) {
        EXPECT_EQ(0, wrong_pixels(height, width, [&](const auto& target) {
                    npp::resize(this->stream, source, target);
                  }));
      }
      if (sizeof(TypeParam) == 2 || height > 131'070) continue;
      EXPECT_EQ(0, wrong_pixels(height, width, [&](const auto& target) {
                  npp::resize_crops(this->stream, crops,
                                    target.reshaped({1, target.shape()[0], target.shape()[1]}));
                }));
    }
    SCOPED_TRACE(to_string(source.shape()));
    const auto pixel = plain(1, 1, kGrey);
    const auto origin = plain(rows, columns, 0.0F);
    EXPECT_EQ(0, wrong_pixels(rows, columns, [&](const auto& target) {
                npp::remap(this->stream, is_thin ? plain(2, 2, kGrey) : source, origin, origin,
                           target);
              }));
    EXPECT_EQ(0, wrong_pixels(rows, columns, [&](const auto& target) {
                npp::add_border(this->stream, pixel, target, 0, 0, {kGrey});
              }));
  }
}

}  // namespace
}  // namespace ferry::testing
