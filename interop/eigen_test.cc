#include "ferry/interop/eigen_tensor.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

template <class Guard>
concept Mappable = requires(Guard guard) { eigen::vector(std::forward<Guard>(guard)); };
static_assert(Mappable<Access<int>&> && !Mappable<Access<int>>);

TEST(Eigen, MapsAreRowMajorAndConstForReads) {
  auto x = tensor_of(ramp(6));
  x.reshape({2, 3});
  {
    const auto access = x.read_write(host());
    eigen::matrix(access, x.shape()).row(1) *= 10;
    eigen::tensor<3>(access, {1, 2, 3})(0, 0, 2) = -1;
    EXPECT_FERRY_ERROR(eigen::matrix(access, {6}), kInvalidShape, "[6]");
    EXPECT_FERRY_ERROR(eigen::matrix(access, {2, 4}), kInvalidShape, "6 elements");
  }
  EXPECT_EQ(contents(x), (Ints{0, 1, -1, 30, 40, 50}));
  const auto access = x.read(host());
  static_assert(std::is_same_v<decltype(eigen::vector(access).data()), const int*>);
  EXPECT_EQ(eigen::vector(access).sum(), 120);
  const auto elsewhere = x.read(open("sim"));
  EXPECT_FERRY_ERROR(eigen::vector(elsewhere), kInvalidArgument, "on the host");
}

TEST(Eigen, ViewsAreMappedWithTheirStrides) {
  const auto x = tensor_of(ramp(12)).reshaped({3, 4});
  const TensorView<int> turned = x.block({{1, 3}, {1, 4}}).permute({1, 0});
  {
    const auto access = turned.read_write(host());
    EXPECT_EQ(eigen::matrix(access, turned), (Eigen::Matrix<int, 3, 2>{{5, 9}, {6, 10}, {7, 11}}));
    eigen::matrix(access, turned).row(2) *= -1;
    EXPECT_FERRY_ERROR(eigen::matrix(access, x), kInvalidShape, "6 elements");
    EXPECT_FERRY_ERROR(eigen::vector(access, turned), kInvalidShape, "[3, 2]");
  }
  EXPECT_EQ(contents(x), (Ints{0, 1, 2, 3, 4, 5, 6, -7, 8, 9, 10, -11}));

  const TensorView<int> column = x.block({{0, 3}, {2, 3}});
  for (const TensorView<int>& line : {column, column.permute({1, 0}), column.reshaped({3})}) {
    const auto access = line.read(host());
    static_assert(std::is_same_v<decltype(eigen::vector(access, line).data()), const int*>);
    EXPECT_EQ(eigen::vector(access, line), Eigen::Vector3i(2, 6, 10));
  }
  const TensorView<int> none = x.block({{0, 3}, {2, 2}});
  const auto empty = none.read(host());
  EXPECT_EQ(eigen::matrix(empty, none).rows(), 3);
  const auto elsewhere = column.read(open("sim"));
  EXPECT_FERRY_ERROR(eigen::matrix(elsewhere, column), kInvalidArgument, "on the host");
}

TEST(Eigen, DenseMapsRefuseAStridedAccess) {
  const TensorView<int> tile = tensor_of(ramp(12)).reshaped({3, 4}).block({{0, 2}, {0, 2}});
  const auto access = tile.read(host());
  EXPECT_FERRY_ERROR(eigen::matrix(access, tile.shape()), kInvalidArgument, "dense");
  EXPECT_FERRY_ERROR(eigen::vector(access), kInvalidArgument, "dense");
  EXPECT_FERRY_ERROR(eigen::tensor<2>(access, tile.shape()), kInvalidArgument, "dense");
}

TEST(Eigen, ExpressionsBecomeTensors) {
  const Eigen::Matrix<int, 2, 3> columns{{0, 1, 2}, {3, 4, 5}};
  EXPECT_EQ(eigen::evaluate(columns).shape(), Shape({2, 3}));
  EXPECT_EQ(contents(eigen::evaluate(columns.array() + 1)), ramp(6, 1));
  EXPECT_EQ(eigen::evaluate(columns.row(1)).shape(), Shape({3}));

  Eigen::Tensor<int, 2> cube(2, 3);
  cube.setValues({{0, 1, 2}, {3, 4, 5}});
  EXPECT_EQ(eigen::evaluate(cube + cube.constant(1)).shape(), Shape({2, 3}));
  EXPECT_EQ(contents(eigen::evaluate(cube + cube.constant(1))), ramp(6, 1));
  EXPECT_EQ(contents(eigen::evaluate(cube.sum())), Ints{15});
}

TEST(EigenView, MustBeTheOneThatWasOpened) {
  const auto wide = tensor_of(std::vector<float>(2000)).reshaped({2, 1000});
  const auto access = wide.read(host());
  EXPECT_FERRY_ERROR(eigen::matrix(access, wide.permute({1, 0})), kInvalidArgument,
                     "not opened on");
  const auto column = wide.block({{0, 2}, {3, 4}});
  const auto thin = column.read(host());
  EXPECT_FERRY_ERROR(eigen::vector(thin, column.permute({1, 0})), kInvalidArgument,
                     "not opened on");
}

}  // namespace
}  // namespace ferry::testing
