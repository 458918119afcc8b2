// What holds for every format: errors, copies, mappings, links and budgets.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "interop/files_testing.h"

namespace ferry::testing {
namespace {

namespace fs = std::filesystem;

struct Format {
  std::string name;
  std::string loader;
  void (*save)(const fs::path&, const AnyView&);
  AnyTensor (*load)(const fs::path&, const LoadOptions&);
};

AnyTensor load_from_npz(const fs::path& path, const LoadOptions& options) {
  return load_npz(path, options).at("x");
}

const Format kFormats[] = {
    {"Npy", "load_npy", save_view_as_npy, load_npy_with},
    {"Npz", "load_npz", [](const fs::path& path, const AnyView& x) { save_npz(path, {{"x", x}}); },
     load_from_npz},
    {"CompressedNpz", "load_npz",
     [](const fs::path& path, const AnyView& x) {
       save_npz(path, {{"x", x}}, Compression::kDeflate);
     },
     load_from_npz},
    {"Safetensors", "load_safetensors",
     [](const fs::path& path, const AnyView& x) { save_views_as_safetensors(path, {{"x", x}}); },
     [](const fs::path& path, const LoadOptions& options) {
       return load_safetensors_with(path, options).tensors.at("x");
     }}};

std::size_t mappings_of(const std::string& path) {
  const std::string name = fs::canonical(path);
  std::ifstream maps("/proc/self/maps");
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);) count += line.ends_with(name);
  return count;
}

/// Leaves the host `room` bytes beyond what it has given out.
class HostBudget {
 public:
  explicit HostBudget(std::uint64_t room) {
    host().set_memory_budget(host().stats().allocated_bytes + room);
  }
  ~HostBudget() { host().set_memory_budget(UINT64_MAX); }
  HostBudget(const HostBudget&) = delete;
  HostBudget& operator=(const HostBudget&) = delete;
};

class EachFormat : public Files, public ::testing::WithParamInterface<Format> {
 protected:
  static void save(const fs::path& to, const AnyView& x) { GetParam().save(to, x); }
  static SharedTensor<int> load(const fs::path& from, const LoadOptions& options = {}) {
    return GetParam().load(from, options).as<int>();
  }
};

INSTANTIATE_TEST_SUITE_P(, EachFormat, ::testing::ValuesIn(kFormats),
                         [](const auto& info) { return info.param.name; });

TEST_P(EachFormat, NamesTheLoaderForAnotherFormat) {
  for (const Format& other : kFormats) {
    if (other.loader == GetParam().loader) continue;
    other.save(path, tensor_of(ramp(3)));
    EXPECT_FERRY_ERROR(load(path), kIo, "use " + other.loader);
  }
}

TEST_P(EachFormat, RefusesForeignFilesByName) {
  for (const auto& [bytes, name] : std::vector<std::pair<std::string, std::string>>{
           {std::string("GGUF\3\0\0\0\1\0\0\0", 12), "GGUF"},
           {"\x80\2\x8A\nl\xFC\x9C"
            "F\xF9 j\xA8P\x19.",
            "PyTorch"},
           {std::string("PK\3\4\0\0\x08\x08", 8) + std::string(18, '\0') +
                std::string("\x0A\0\0\0m/data.pkl", 14),
            "PyTorch"},
           {"version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\n", "Git LFS pointer"},
           {"\n<!DOCTYPE html><html>", "web page"}}) {
    EXPECT_FERRY_ERROR(load(holding(bytes)), kIo, name);
  }
}

TEST_P(EachFormat, TheSystemsErrorsKeepTheirNumberAndPath) {
  const auto x = tensor_of(ramp(3));
  const auto expect = [&](const fs::path& bad, int number) {
    expect_system_error([&] { load(bad); }, number, bad);
    expect_system_error([&] { save(bad, x); }, number, bad);
  };
  expect(folder / "absent/x", ENOENT);
  expect("", ENOENT);
  expect(holding("") + "/x", ENOTDIR);
  expect(folder / std::string(300, 'x'), ENAMETOOLONG);
  fs::create_symlink("loop", folder / "loop");
  expect(folder / "loop", ELOOP);
  expect_system_error([&] { save(folder.path(), x); }, EISDIR, folder.path());
  if (GetParam().loader != "load_safetensors") expect(folder.path(), EISDIR);
  if (geteuid() == 0) return;
  fs::permissions(folder.path(), fs::perms::none);
  expect(path, EACCES);
  fs::permissions(folder.path(), fs::perms::owner_all);
}

TEST_P(EachFormat, AWriteThatFailsLeavesTheOldFile) {
  save(path, tensor_of(ramp(3)));
  rlimit old{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &old), 0);
  const rlimit small{100'000, old.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  expect_system_error([&] { save(path, tensor_of(ramp(500'000))); }, EFBIG, path);
  setrlimit(RLIMIT_FSIZE, &old);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(contents(load(path)), ramp(3));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST_P(EachFormat, ACopyOutlivesTheFileBeingRewrittenInPlace) {
  for (const int count : {3, 100'000}) {
    save(path, tensor_of(ramp(count)));
    const auto x = load(path, {.copy = true});
    EXPECT_EQ(mappings_of(path), 0);
    write_file(path, "shorter");
    EXPECT_TRUE(contents(x) == ramp(count));
  }
}

TEST_P(EachFormat, SavingFollowsALinkAlsoIfItsTargetIsNotThereYet) {
  fs::create_symlink("data", folder / "inner");
  fs::create_symlink(folder / "inner", folder / "outer");
  for (const int count : {3, 4}) {
    save(folder / "outer", tensor_of(ramp(count)));
    EXPECT_EQ(contents(load(path)), ramp(count));
    EXPECT_TRUE(fs::is_symlink(folder / "outer") && fs::is_symlink(folder / "inner"));
  }
}

TEST_P(EachFormat, SavesFromADeviceWhatTheHostsBudgetCannotHold) {
  constexpr int kRows = 1100, kColumns = 1000;
  const Device device = sim::new_device({.max_delay = {}, .pins = true});
  const SharedTensor<int> x({kRows, kColumns});
  const Ints values = ramp(x.size());
  Ints turned(x.size());
  for (const int value : values) turned[value % kColumns * kRows + value / kColumns] = value;
  x.copy_from(device, borrow(std::span(values)).reshaped(x.shape()));
  {
    const HostBudget budget(1 << 20);
    save(path, x);
    save(folder / "turned", x.permute({1, 0}));
  }
  EXPECT_TRUE(contents(load(path)) == values);
  EXPECT_TRUE(contents(load(folder / "turned")) == turned);
}

TEST_F(Files, ATensorOnSeveralDevicesIsSavedBeyondTheHostsBudget) {
  const SharedTensor<int> x({3'000'000});
  const Device first = sim::new_device(), second = sim::new_device();
  fill_on(first, x.slice(0, 1'700'000), 1);
  fill_on(second, x.slice(1'700'000, 3'000'000), 2);
  {
    const HostBudget budget(1 << 20);
    save_npy(path, x);
  }
  Ints expected(1'700'000, 1);
  expected.resize(x.size(), 2);
  EXPECT_TRUE(contents(load_npy(path).as<int>()) == expected);
}

TEST_F(Files, AMisalignedMappedTensorIsSavedBeyondTheHostsBudget) {
  const Ints values = ramp(2'000'000);
  const std::string header = npy("'<i4'", "(2000000,) ", "");
  ASSERT_NE(header.size() % 4, 0);
  holding(header + std::string(reinterpret_cast<const char*>(values.data()), 4 * values.size()));
  {
    const HostBudget budget(1 << 20);
    save_npy(path, load_npy(path));
  }
  EXPECT_TRUE(contents(load_npy(path).as<int>()) == values);
}

TEST_F(Files, AnotherThreadDoesNotWriteBetweenThePiecesOfASave) {
  const Device device = sim::new_device();
  const SharedTensor<int> x({3'000'000});
  fill_on(device, x, 0);
  const std::jthread writer([&](const std::stop_token& stop) {
    const Stream stream = device.new_stream();
    for (int value = 1; !stop.stop_requested(); ++value) {
      fill_on(stream, x, value);
      stream.synchronize();
    }
  });
  for (int round = 0; round < 5; ++round) {
    save_npy(path, x);
    const Ints saved = contents(load_npy(path).as<int>());
    EXPECT_EQ(saved.front(), saved.back());
  }
}

TEST_F(Files, SeventyThousandSmallFilesTakeNoMappings) {
  save_npy(path, tensor_of(ramp(3)));
  std::vector<AnyTensor> held(70'000);
  for (AnyTensor& tensor : held) tensor = load_npy(path);
  EXPECT_EQ(mappings_of(path), 0);
  EXPECT_EQ(contents(held.back().as<int>()), ramp(3));
}

TEST_F(Files, LargerFilesLeaveTheProcessSomeMappings) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer needs mappings of its own for each of the process's";
#endif
  std::size_t limit = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  if (limit == 0 || limit > 100'000) GTEST_SKIP() << "this system has too many mappings to use up";
  save_npy(path, tensor_of(ramp(20'000)));
  std::vector<AnyTensor> held(limit / 2 + 100);
  for (AnyTensor& tensor : held) tensor = load_npy(path);
  EXPECT_LE(mappings_of(path), limit / 2);
  EXPECT_TRUE(contents(held.back().as<int>()) == ramp(20'000));

  const std::string large = folder / "large";
  write_file(large, npy("'|u1'", "(100000000,)", ""));
  fs::resize_file(large, 100'001'000);
  held.push_back(load_npy(large));
  EXPECT_EQ(mappings_of(large), 1);
  held.clear();
  held.push_back(load_npy(path));
  EXPECT_EQ(mappings_of(path), 1);
}

TEST_F(Files, AHeadersLengthIsNotTakenForAMagicNumber) {
  for (const std::size_t length : {std::size_t{'{'}, std::size_t{0x0280}, std::size_t{0x010280}}) {
    std::string header = '{' + entry("a", "[2]", "[0,2]") + '}';
    header.resize(length, ' ');
    EXPECT_EQ(bytes_of(load_safetensors(holding(safetensors(header, "xy"))).tensors.at("a")), "xy");
  }
}

TEST_F(Files, TheLoadersOfOnePathCanStillBePointedTo) {
  const auto npy_loader = &load_npy;
  const auto checkpoint_loader = &load_safetensors;
  EXPECT_FERRY_ERROR(npy_loader(path), kIo, "No such file");
  EXPECT_FERRY_ERROR(checkpoint_loader(path), kIo, "No such file");
}

}  // namespace
}  // namespace ferry::testing
