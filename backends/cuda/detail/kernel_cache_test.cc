#include "ferry/backends/cuda/detail/kernel_cache.h"

#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

namespace fs = std::filesystem;
using cuda::detail::cached_on_disk;
using cuda::detail::may_include_own_files;

class KernelCache : public ::testing::Test {
 protected:
  std::string get(const std::vector<std::string>& key, std::size_t size = 10) {
    return cached_on_disk(key, [&] {
      ++builds;
      return key.back() + std::string(size, '\0');
    });
  }
  std::vector<fs::path> entries() const { return {fs::directory_iterator(folder.path()), {}}; }

  TemporaryFolder folder;
  ScopedVariable variable{"FERRY_KERNEL_CACHE", folder.path()};
  int builds = 0;
};

TEST_F(KernelCache, BuildsEachKeyOnce) {
  const std::string first = get({"ab", "c"});
  EXPECT_NE(get({"a", "bc"}), first);
  EXPECT_EQ(get({"ab", "c"}), first);
  EXPECT_EQ(builds, 2);
}

TEST_F(KernelCache, RebuildsADamagedEntry) {
  const std::string value = get({"key"});
  const fs::path path = entries().at(0);
  const std::string good = read_file(path);
  for (std::size_t i = 0; i < good.size(); ++i) {
    std::string flipped = good;
    flipped[i] ^= 1;
    for (const std::string& damaged : {flipped, good.substr(0, i)}) {
      write_file(path, damaged);
      EXPECT_EQ(get({"key"}), value);
      EXPECT_EQ(read_file(path), good);
    }
  }
}

TEST_F(KernelCache, IsNotFooledByACollision) {
  const std::string value = get({"one"});
  const fs::path path = entries().at(0);
  fs::remove(path);
  get({"two"});
  fs::rename(entries().at(0), path);
  EXPECT_EQ(get({"one"}), value);
}

TEST_F(KernelCache, KeepsTheRecentlyUsedWithinItsCapAndNothingElseGoes) {
  const ScopedVariable cap("FERRY_KERNEL_CACHE_SIZE", "4K");
  write_file(folder / "notes", std::string(10'000, 'x'));
  get({"favourite"}, 1000);
  for (int i = 0; i < 10; ++i) {
    for (const fs::path& path : entries()) {
      fs::last_write_time(path, fs::last_write_time(path) - std::chrono::seconds(10));
    }
    get({"favourite"}, 1000);
    get({std::to_string(i)}, 1000);
  }
  get({"too large"}, 5000);
  EXPECT_EQ(builds, 12);
  EXPECT_EQ(entries().size(), 4);
  EXPECT_TRUE(fs::exists(folder / "notes"));

  const ScopedVariable bad("FERRY_KERNEL_CACHE_SIZE", "lots");
  EXPECT_FERRY_ERROR(get({"key"}), kInvalidArgument, "FERRY_KERNEL_CACHE_SIZE: 'lots'");
}

TEST_F(KernelCache, WorksWithoutAFolder) {
  for (const char* where : {"off", "False", "/dev/null/nowhere"}) {
    const ScopedVariable elsewhere("FERRY_KERNEL_CACHE", where);
    EXPECT_EQ(get({"key"}, 0), "key");
    EXPECT_EQ(get({"key"}, 0), "key");
  }
  EXPECT_EQ(builds, 6);
}

TEST_F(KernelCache, IsSharedByProcessesThatRace) {
  const ScopedVariable cap("FERRY_KERNEL_CACHE_SIZE", "64K");
  std::array<pid_t, 3> children{};
  for (pid_t& child : children) {
    child = fork();
    if (child != 0) continue;
    for (int i = 0; i < 100; ++i) {
      const std::string key = std::to_string(i % 7);
      if (get({key}, 15'000) != key + std::string(15'000, '\0')) _exit(1);
    }
    _exit(0);
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

TEST(KernelCacheKeys, CannotCoverTheUsersOwnFiles) {
  EXPECT_FALSE(may_include_own_files("#include <cuda_fp16.h>\n#define A #", {"-DA=1"}));
  EXPECT_TRUE(may_include_own_files("# include \"mine.h\"", {}));
  EXPECT_TRUE(may_include_own_files("#include</mine.h>", {}));
  EXPECT_TRUE(may_include_own_files("#include <mine.h>", {"-Imine"}));
  EXPECT_TRUE(may_include_own_files("", {"--pre-include=mine.h"}));
}

}  // namespace
}  // namespace ferry::testing
