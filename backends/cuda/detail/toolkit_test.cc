// Finding CUDA's libraries, and doing without them.
#include "ferry/backends/cuda/detail/toolkit.h"

#include <dlfcn.h>

#include "ferry/backends/cuda/detail/image.h"
#include "ferry/backends/cuda/detail/locations.h"
#include "ferry/backends/cuda/detail/nvrtc.h"
#include "ferry/ops/ops.h"
#include "tests/support/files.h"
#include "tests/support/on_gpu.h"

namespace {

/// Ferry cannot open a library whose name, or path, this accepts.
bool (*is_hidden)(std::string_view) = nullptr;

}  // namespace

// The linker sends Ferry's calls of dlopen here; see `--wrap` in the BUILD file.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void* __real_dlopen(const char* name, int flags);
extern "C" void* __wrap_dlopen(const char* name, int flags) {
  return __real_dlopen(name && is_hidden && is_hidden(name) ? "/hidden/by/the/test" : name, flags);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace ferry::testing {
namespace {

namespace fs = std::filesystem;
using namespace cuda::detail;

constexpr int kDriver13 = 13000;
const cuda::DeviceInfo kPascal{
    .capability_major = 6, .capability_minor = 1, .driver_version = kDriver13};
const cuda::DeviceInfo kVolta{.capability_major = 7, .driver_version = kDriver13};
const cuda::DeviceInfo kTuring{
    .capability_major = 7, .capability_minor = 5, .driver_version = kDriver13};

std::string with_folder(const std::string& file) {
  fs::create_directories(fs::path(file).parent_path());
  return file;
}

/// Puts a copy of a small library at `file`.
std::string install(const std::string& file) {
  fs::copy_file(open_library("the C library", "util", {1}).path, with_folder(file));
  return file;
}

TEST(CudaToolkit, IsFoundWhereEachInstallerPutsIt) {
  const std::string packages = "lib/python3.12/site-packages/";
  const std::vector<std::pair<const char*, std::string>> layouts{
      {"CUDA_HOME", "lib64"},
      {"CUDA_HOME", "lib"},
      {"CUDA_PATH", "lib"},
      {"CONDA_PREFIX", "lib"},
      {"CONDA_PREFIX", packages + "nvidia/cu13/lib"},
      {"VIRTUAL_ENV", packages + "nvidia/cu13/lib"},
      {"VIRTUAL_ENV", packages + "nvidia/cublas/lib"},
      {"VIRTUAL_ENV", packages + "cutensor/lib"},
      {"PYTHONPATH", "nvidia/cu13/lib"}};
  for (const auto& [variable, folder] : layouts) {
    const TemporaryFolder root;
    const std::string file = install(root / folder + "/libferry_part.so.12");
    EXPECT_FERRY_ERROR(open_library("the part", "ferry_part", {13, 12}), kUnsupported, "the part");
    const ScopedVariable named(variable, root.path());
    const ToolkitLibrary found = open_library("the part", "ferry_part", {13, 12});
    EXPECT_EQ(found.path, file) << variable;
    EXPECT_EQ(found.version, 12);
  }
}

TEST(CudaToolkit, IsFoundFirstOnPythonsOwnPath) {
  const TemporaryFolder root;
  install(root / "guessed/nvidia/cu13/lib/libferry_part.so.12");
  const std::string file = install(root / "named/nvidia/cu13/lib/libferry_part.so.12");
  const ScopedVariable guessed("PYTHONPATH", root / "guessed");
  set_python_path({"", root / "python.zip", root / "named", root / "guessed"});
  EXPECT_EQ(open_library("the part", "ferry_part", {13, 12}).path, file);
  EXPECT_EQ(std::ranges::count(toolkit_roots(), root / "guessed/nvidia/cu13"), 1);

  set_python_path({fs::relative(root / "named")});
  const std::vector<std::string> with_relative = toolkit_roots();
  set_python_path({});
  EXPECT_EQ(with_relative, toolkit_roots());
}

TEST(CudaToolkit, ADamagedFileIsNamed) {
  const TemporaryFolder root;
  const ScopedVariable home("CUDA_HOME", root.path());
  write_file(with_folder(root / "lib/libferry_part.so.12"), "not a library");
  EXPECT_FERRY_ERROR(open_library("it", "ferry_part", {13, 12}), kUnsupported, root.path());
}

TEST(CudaToolkit, IsChosenByTheCardAsWellAsTheDriver) {
  const TemporaryFolder root;
  const ScopedVariable home("CUDA_HOME", root.path());
  install(root / "lib/libferry_part.so.12");
  install(root / "lib/libferry_part.so.13");
  const auto chosen = [](const cuda::DeviceInfo& card) {
    return open_library("it", "ferry_part", toolkit_versions(card));
  };
  EXPECT_EQ(chosen(kPascal).version, 12);
  EXPECT_EQ(chosen(kVolta).version, 12);
  EXPECT_EQ(chosen(kTuring).version, 13);
  EXPECT_EQ(chosen({.capability_major = 9, .driver_version = 12080}).version, 12);
  EXPECT_FERRY_ERROR(require_code_for(kVolta, chosen(kTuring)), kUnsupported, "no code for sm_70");
}

TEST(CudaToolkit, HeadersComeFromTheCompilersOwnToolkit) {
  const TemporaryFolder root;
  const ScopedVariable home("CUDA_HOME", root / "other");
  for (const char* base : {"other", "conda/targets/x86_64-linux", "nvidia/cuda_runtime"})
    write_file(with_folder(root / base + "/include/cuda_fp16.h"), "");
  const auto first_for = [&](const std::string& base) {
    return include_folders(root / base + "/lib/libnvrtc.so.12").at(0);
  };
  EXPECT_EQ(first_for("conda"), root / "conda/targets/x86_64-linux/include");
  EXPECT_EQ(first_for("nvidia/cuda_nvrtc"), root / "nvidia/cuda_runtime/include");
  EXPECT_EQ(first_for("bare"), root / "other/include");
}

TEST(CudaCompiler, BuildsForPascalAndVolta) {
  try {
    nvrtc_path(kPascal);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kUnsupported);
    GTEST_SKIP() << error.what();
  }
  for (const cuda::DeviceInfo& card : {kPascal, kVolta, kTuring})
    EXPECT_EQ(kind_of(compile_source(card, kKernels, {})), ImageKind::kCubin) << card.arch();
}

TEST(CudaCompiler, UsesTheBuiltinsBesideIt) {
  // A toolkit in a folder that the loader does not search, made once for both processes.
  std::optional<TemporaryFolder> root;
  std::optional<ScopedVariable> home;
  if (!std::getenv("FERRY_TEST_HOME")) {
    fs::path real;
    try {
      real = nvrtc_path(kTuring);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    home.emplace("FERRY_TEST_HOME", root.emplace().path());
    fs::create_symlink(real, with_folder(*root / "lib/" + real.filename().string()));
    for (const auto& entry : fs::directory_iterator(real.parent_path())) {
      const std::string name = entry.path().filename();
      if (name.starts_with("libnvrtc-builtins.so.")) fs::copy_file(entry, *root / "lib/" + name);
    }
  }
  expect_in_new_process([] {
    static const fs::path toolkit = fs::canonical(std::getenv("FERRY_TEST_HOME"));
    is_hidden = [](std::string_view name) { return !name.starts_with(toolkit.native()); };
    const ScopedVariable named("CUDA_HOME", toolkit);
    EXPECT_EQ(kind_of(compile_source(kTuring, kKernels, {})), ImageKind::kCubin);
    EXPECT_NE(read_file("/proc/self/maps").find(toolkit / "lib/libnvrtc-builtins"),
              std::string::npos);
  });
}

TEST(CudaLibraryList, SaysWhereEachIsOrWhatIsLost) {
  expect_in_new_process([] {
    is_hidden = [](std::string_view name) { return name.find("libcublas.") != name.npos; };
    std::string names;
    for (const cuda::LibraryInfo& library : cuda::libraries()) {
      names += library.name + " ";
      EXPECT_NE(fs::exists(library.path), !library.reason.empty()) << library.name;
      if (library.name != "cuBLAS") continue;
      EXPECT_NE(library.reason.find("products are slower"), std::string::npos);
    }
    EXPECT_EQ(names, "NVRTC cuBLAS cuDNN NPP cuTENSOR NVTX ");
  });
}

class CudaWithout : public OnGpu {
 protected:
  /// Checks operations of each kind, and which of them the card runs.
  void run_operations(bool has_nvrtc, bool has_cublas) {
    const ScopedVariable no_cache("FERRY_KERNEL_CACHE", "off");
    const auto matrix = [](int side, float value) {
      SharedTensor<float> x = tensor_of(std::vector(side * side, value));
      x.reshape({side, side});
      return x;
    };
    const auto expect = [&](const SharedTensor<float>& x, float value, bool on_card) {
      EXPECT_EQ(x.is_current(gpu), on_card) << "for the result " << value;
      EXPECT_TRUE(contents(x) == std::vector(x.size(), value)) << value;
    };
    for (const int side : {4, 256}) {
      const auto c = matrix(side, 1);
      ops::gemm(stream, matrix(side, 2), matrix(side, 3), c, {.beta = 1});
      expect(c, 6.0f * side + 1, has_cublas || has_nvrtc);
    }
    const auto tile = [&](float value) { return matrix(300, value).block({{0, 256}, {0, 256}}); };
    const auto product = matrix(256, 0);
    ops::gemm(stream, tile(1), tile(2), product);
    EXPECT_TRUE(contents(product) == std::vector(product.size(), 512.0f));

    const auto y = matrix(4, 0);
    ops::softmax(stream, matrix(4, 7), y);
    expect(y, 0.25f, has_nvrtc);
    ops::assign(stream, y, ops::Expr(matrix(4, 2)) * 3);
    expect(y, 6, has_nvrtc);
    const SharedTensor<float> total({});
    ops::dot(stream, tensor_of<float>({1, 2}), tensor_of<float>({3, 4}), total);
    expect(total, 11, has_nvrtc);
  }
};

TEST_F(CudaWithout, NvrtcOperationsRunOnTheHost) {
  expect_in_new_process([&] {
    is_hidden = [](std::string_view name) { return name.find("libnvrtc") != name.npos; };
    run_operations(false, true);
    EXPECT_FERRY_ERROR(gpu.compile("__global__ void uncached() {}"), kUnsupported, "NVRTC");
  });
}

TEST_F(CudaWithout, CublasProductsUseFerrysKernel) {
  expect_in_new_process([&] {
    is_hidden = [](std::string_view name) { return name.find("libcublas") != name.npos; };
    run_operations(true, false);
  });
}

TEST_F(CudaWithout, AnyLibraryOperationsRunOnTheHost) {
  expect_in_new_process([&] {
    is_hidden = [](std::string_view) { return true; };
    run_operations(false, false);
  });
}

}  // namespace
}  // namespace ferry::testing
