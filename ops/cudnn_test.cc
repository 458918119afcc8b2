// Checks Ferry's own declarations of cuDNN against its header.
#include <gtest/gtest.h>

#include "ferry/ops/gpu/cudnn_abi.h"
#include "tests/support/abi.h"

#if defined(FERRY_HAVE_CUDA_TOOLKIT) && __has_include(<cudnn.h>)
#include <cudnn.h>
#endif

namespace ferry::testing {

#ifdef CUDNN_MAJOR
template <class T>
  requires std::is_same_v<T, cudnnContext> || std::is_same_v<T, cudnnTensorStruct> ||
           std::is_same_v<T, cudnnDropoutStruct> || std::is_same_v<T, cudnnRNNStruct> ||
           std::is_same_v<T, cudnnRNNDataStruct>
struct Plain<T> {
  using type = void;
};
#endif

namespace {

TEST(CudnnLayersAbi, MatchesTheHeader) {
#ifdef CUDNN_MAJOR
  using namespace ops::gpu::cudnn;
#define FERRY_COMPARE(name, ...) EXPECT_TRUE((kSameAbi<decltype(name), __VA_ARGS__>)) << #name;
  FERRY_CUDNN_FUNCTIONS(FERRY_COMPARE)
#undef FERRY_COMPARE
#define FERRY_COMPARE(name, value, theirs) EXPECT_EQ(name, theirs);
  FERRY_CUDNN_CONSTANTS(FERRY_COMPARE)
#undef FERRY_COMPARE
#else
  GTEST_SKIP() << "needs cuDNN's header";
#endif
}

}  // namespace
}  // namespace ferry::testing
