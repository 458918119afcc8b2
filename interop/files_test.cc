// python/tests checks the formats against NumPy and safetensors themselves.
#include "ferry/interop/files.h"

#include <sys/stat.h>

#include <functional>
#include <random>
#include <thread>

#include "interop/files_testing.h"

namespace ferry::testing {
namespace {

namespace fs = std::filesystem;

TEST_F(Files, NpyTakesOldAndUnusualHeaders) {
  const AnyTensor x =
      load_npy(holding(npy("{\"shape\":(2L, 3L),'fortran_order':True,'descr':'>u2'}",
                           std::string("\0\1\0\4\0\2\0\5\0\3\1\0 trailing", 21))));
  EXPECT_EQ(x.shape(), Shape({2, 3}));
  EXPECT_EQ(contents(x.as<std::uint16_t>()), (std::vector<std::uint16_t>{1, 2, 3, 4, 5, 256}));
}

TEST_F(Files, FortranOrderOfAnyRankIsConverted) {
  const auto load = [&](const std::string& shape, const std::string& data) {
    return load_npy(
        holding(npy("{'shape':" + shape + ",'fortran_order':True,'descr':'|u1'}", data)));
  };
  EXPECT_EQ(bytes_of(load("(2,1,3,2)", "agciekbhdjfl")), "abcdefghijkl");
  EXPECT_EQ(load("(2,0,3)", "").shape(), Shape({2, 0, 3}));
}

TEST_F(Files, BadNpyNamesTheFileAndTheCause) {
  for (const auto& [bytes, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "not a .npy file"},
           {"PK\3\4", "archive"},
           {"\x93NUMPY\4", "truncated"},
           {std::string("\x93NUMPY\2\0\xFF\xFF\xFF\xFF", 12), "longer than 64 KiB"},
           {npy("'<f4'", "(1000000000000,)", "abcd"), "truncated"},
           {npy("'<f4'", "(4294967296, 4294967296)", ""), "the shape [4294967296, 4294967296]"},
           {npy("'<f4'", "(99999999999999999999,)", ""), "overflows"},
           {npy("'<f4'", "(-1,)", ""), "negative"},
           {npy("'|O'", "(1,)", ""), "pickled"},
           {npy("[('a', '<f4')]", "(1,)", ""), "records"},
           {npy("'<U3'", "(1,)", ""), "not a number"},
           {npy("{'descr': '<f4', 'descr': '<f4'}"), "repeated key"},
           {npy("{}"), "lacks"}}) {
    EXPECT_FERRY_ERROR(load_npy(holding(bytes)), kIo, cause);
    EXPECT_FERRY_ERROR(load_npy(path), kIo, path);
  }
  EXPECT_FERRY_ERROR(load_npy(folder / "absent"), kIo, "No such file");
  EXPECT_FERRY_ERROR(load_npy(folder.path()), kIo, "not a file");
}

TEST_F(Files, BadSafetensorsNamesTheFileAndTheCause) {
  const std::string a = entry("a", "[2]", "[0,2]");
  for (const auto& [bytes, cause] : std::vector<std::pair<std::string, std::string>>{
           {"abc", "truncated"},
           {"\x80\2pickled data", "not a safetensors file"},
           {safetensors("{" + a + "}", "x"), "truncated"},
           {safetensors("{" + a + "}", "xyz"), "after its last tensor"},
           {safetensors(("{" + a).append(",").append(a) + "}", "xy"), "'a' is a duplicate"},
           {safetensors("{" + a + "," + entry("b", "[2]", "[1,3]") + "}", "xyz"), "'b' overlaps"},
           {safetensors("{" + entry("a", "[1]", "[1,2]") + "}", "xy"), "hole"},
           {safetensors("{" + entry("a", "[3]", "[0,2]") + "}", "xy"), "do not span"},
           {safetensors("{" + entry("a", "[4294967296,4294967296]", "[0,0]") + "}"),
            "the shape [4294967296, 4294967296]"},
           {safetensors("{" + entry("a", "[-1]", "[0,0]") + "}"), "whole numbers"},
           {safetensors(R"({"a":3})"), "dtype"},
           {safetensors(R"({"__metadata__":{"a":1}})"), "map of strings"},
           {safetensors(std::string(100'000, '[')), "nested"},
           {safetensors("{]"), "not valid JSON"}}) {
    EXPECT_FERRY_ERROR(load_safetensors(holding(bytes)), kIo, cause);
    EXPECT_FERRY_ERROR(load_safetensors(path), kIo, path);
  }
}

TEST_F(Files, AMappedTensorTakesNoHostMemoryAndIsEvictedWithoutACopy) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer does not always leave a terabyte of addresses free";
#endif
  // A terabyte with no blocks on the disk, and its numbers misaligned.
  const std::string header = npy("'<i4'", "(274877906944,)  ", "");
  ASSERT_NE(header.size() % 4, 0);
  fs::resize_file(holding(header), header.size() + (std::uint64_t{1} << 40));
  const std::uint64_t before = host().stats().allocated_bytes;
  const AnyTensor x = load_npy(path);
  const Device device = sim::new_device();
  device.set_memory_budget(4096);
  for (std::int64_t row = 0; row < 4096; row += 1024) touch(x.slice(row, row + 1024), device);
  EXPECT_EQ(device.stats().evicted_bytes, 3 * 4096);
  EXPECT_EQ(device.stats().bytes_out, 0);
  EXPECT_EQ(host().stats().allocated_bytes, before);
  EXPECT_EQ(contents(x.slice(7, 9).as<int>()), Ints(2));
}

TEST_F(Files, AMappedTensorThatTravelsAgainIsPinned) {
  fs::resize_file(holding(npy("'|u1'", "(33554432,)", "")), 33 << 20);
  const AnyTensor x = load_npy(path);
  const Device device = sim::new_device({.pins = true});
  const auto copies_in_a_trip = [&] {
    const std::uint64_t before = sim::calls(device, sim::Call::kCopy);
    touch(x, device);
    x.drop(device);
    return sim::calls(device, sim::Call::kCopy) - before;
  };
  // Staging takes one copy for each small buffer.
  const std::uint64_t staged = copies_in_a_trip();
  copies_in_a_trip();
  EXPECT_LT(copies_in_a_trip(), staged);
}

TEST_F(Files, SavingIsAtomicAlsoOverTheMappedFile) {
  save_npy(path, tensor_of(ramp(5000)));
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(path, folder / "link");
  const auto old = load_npy(path).as<int>();
  const auto changed = load_npy(path).as<int>();
  add_on(open("sim"), changed.slice(0, 10), 1);
  save_npy(folder / "link", changed.slice(0, 10));
  EXPECT_EQ(contents(old), ramp(5000));
  EXPECT_FERRY_ERROR(save_npy(path, SharedTensor<int>({3})), kUninitialized, path);
  EXPECT_FERRY_ERROR(save_npy(path, SharedTensor<BFloat16>()), kIo, "bfloat16");
  EXPECT_FERRY_ERROR(save_safetensors(path, {{{"\xFF", old}}}), kIo, "UTF-8");
  EXPECT_EQ(contents(load_npy(path).as<int>()), ramp(10, 1));
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

TEST_F(Files, ViewsAreSavedInRowMajorOrder) {
  const auto x = tensor_of(ramp(12)).reshaped({3, 4});
  add_on(open("sim"), x, 1);
  const TensorView<int> turned = x.block({{1, 3}, {1, 4}}).permute({1, 0});
  const Ints expected{6, 10, 7, 11, 8, 12};
  save_view_as_npy(path, turned);
  EXPECT_EQ(load_npy(path).shape(), Shape({3, 2}));
  EXPECT_EQ(contents(load_npy(path).as<int>()), expected);

  save_views_as_safetensors(path, {{"turned", turned}, {"x", x}, {"none", turned.slice(1, 1)}},
                            {{"a", "b"}});
  const Checkpoint back = load_safetensors(path);
  EXPECT_EQ(contents(back.tensors.at("turned").as<int>()), expected);
  EXPECT_EQ(contents(back.tensors.at("x").as<int>()), ramp(12, 1));
  EXPECT_EQ(back.tensors.at("none").shape(), Shape({0, 2}));
  EXPECT_EQ(back.metadata.at("a"), "b");
  EXPECT_FERRY_ERROR(save_view_as_npy(path, SharedTensor<int>({2, 2}).permute({1, 0})),
                     kUninitialized, path);
}

TEST_F(Files, LoadersAndSaversCanBePassedByName) {
  // None of these would compile for an overloaded function.
  std::invoke(save_npy, path, tensor_of(ramp(3)));
  const AnyTensor x = std::invoke(load_npy, path);
  std::invoke(save_safetensors, path, Checkpoint{{{"x", x}}});
  EXPECT_EQ(contents(std::invoke(load_safetensors, path).tensors.at("x").as<int>()), ramp(3));
}

TEST_F(Files, ALargeViewIsSavedWithLittleMemory) {
  constexpr int kRows = 1500, kColumns = 1001;
  const auto x = adopt(ramp(2 * kRows * kColumns)).reshaped({2, kRows, kColumns});
  // Less than one of the two matrices. Adopted memory does not count.
  host().set_memory_budget(host().stats().allocated_bytes + (5 << 20));
  EXPECT_NO_THROW(save_view_as_npy(path, x.block({{0, 2}, {0, kRows}, {1, kColumns}})));
  host().set_memory_budget(UINT64_MAX);
  Ints expected = ramp(x.size());
  std::erase_if(expected, [](int value) { return value % kColumns == 0; });
  EXPECT_TRUE(contents(load_npy(path).as<int>()) == expected);
}

TEST_F(Files, APipeIsReadWhole) {
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const std::jthread writer([&] { write_file(path, npy("'|u1'", "(3,)", "abc")); });
  EXPECT_EQ(bytes_of(load_npy(path)), "abc");
}

TEST_F(Files, RandomTensorsComeBackAndDamagedFilesLoadOrSayWhy) {
  std::mt19937 random(1);
  const std::array types{DType::kBool, DType::kInt16, DType::kFloat16, DType::kUInt64,
                         DType{DType::Kind::kComplex, 8}};
  for (int round = 0; round < 40; ++round) {
    std::vector<std::int64_t> extents(random() % 4);
    for (std::int64_t& extent : extents) extent = random() % 4;
    const AnyTensor x(types[random() % types.size()], Shape(extents));
    {
      const auto out = x.write_only(host());
      for (std::byte& byte : out.span()) byte = static_cast<std::byte>(random());
    }
    const bool is_npy = round % 2 == 0;
    const auto load = [&] {
      return is_npy ? Checkpoint{{{"x", load_npy(path)}}} : load_safetensors(path);
    };
    is_npy ? save_npy(path, x) : save_safetensors(path, {{{"x", x}, {"y", x}}, {{"key", "value"}}});
    const AnyTensor back = load().tensors.at("x");
    EXPECT_EQ(back.shape(), x.shape());
    EXPECT_EQ(back.dtype(), x.dtype());
    EXPECT_EQ(bytes_of(back), bytes_of(x));

    const std::string good = read_file(path);
    for (int damage = 0; damage < 50; ++damage) {
      std::string bytes = damage % 10 == 0 ? good.substr(0, 1 + random() % good.size()) : good;
      bytes[random() % bytes.size()] = "09(),'\"{}[]:-\xFF"[random() % 15];
      holding(bytes);
      try {
        for (const auto& [name, tensor] : load().tensors)
          EXPECT_LT(bytes_of(tensor).size(), bytes.size());
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::kIo) << error.what();
      }
    }
  }
}

}  // namespace
}  // namespace ferry::testing
