// Launches the baselines of the .cl files, in each geometry that might be the fastest.
#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "benchmarks/portable/baselines.h"

namespace compare {
namespace {

using ferry::AnyTensor;
using ferry::Dim3;
using ferry::read;
using ferry::read_write;
using ferry::SharedTensor;
using ferry::write_only;
using std::to_string;

constexpr char kDialect[] =
#include "benchmarks/portable/dialect.cl.inc"
    ;
constexpr char kVectors[] =
#include "benchmarks/portable/vectors.cl.inc"
    ;
constexpr char kStencils[] =
#include "benchmarks/portable/stencils.cl.inc"
    ;
constexpr char kCsr[] =
#include "benchmarks/portable/csr.cl.inc"
    ;
constexpr char kHistogram[] =
#include "benchmarks/portable/histogram.cl.inc"
    ;

constexpr int kPackBytes = 16;

int groups(std::int64_t count, std::int64_t size) {
  return static_cast<int>((count + size - 1) / size);
}

int extent(const AnyTensor& tensor, int axis) { return static_cast<int>(tensor.shape()[axis]); }

int packs_in(const AnyTensor& tensor) {
  return groups(static_cast<std::int64_t>(tensor.size_bytes()), kPackBytes);
}

/// Such as "triad_2, 4096 blocks of 256".
std::string describe(const ferry::Kernel& kernel, const ferry::LaunchConfig& config) {
  const Dim3& grid = config.grid;
  const Dim3& block = config.block;
  std::ostringstream text;
  text << kernel.name() << ", " << grid.x * grid.y * grid.z << " blocks of " << block.x;
  if (block.y != 1) text << 'x' << block.y;
  return text.str();
}

class DeviceBaselines final : public Baselines {
 public:
  explicit DeviceBaselines(const ferry::Stream& stream)
      : stream_(stream), hardware_(stream.device().hardware()) {}

  Forms map(Map map, float a, const AnyTensor& x, const AnyTensor& y, const AnyTensor& z) override {
    constexpr std::array kNames{"copy_", "scale_", "add_", "triad_"};
    const ferry::Module& module = vectors(z.dtype());
    const int size = extent(z, 0);
    Forms forms;
    for (const int packs : {1, 2, 4}) {
      const ferry::Kernel kernel = module.kernel(kNames[static_cast<int>(map)] + to_string(packs));
      for (const Dim3 block : blocks({128, 256, 512})) {
        const auto with = [&](auto factor) {
          return form(kernel, {groups(packs_in(z), packs * block.x), block},
                      [=](auto launch) { launch(read(x), read(y), write_only(z), factor, size); });
        };
        forms.push_back(z.dtype() == ferry::dtype_of<double> ? with(double{a}) : with(a));
      }
    }
    return forms;
  }

  Forms dot(const AnyTensor& x, const AnyTensor& y, const AnyTensor& total) override {
    const ferry::Kernel kernel = vectors(x.dtype()).kernel("dot_product");
    const int size = extent(x, 0);
    const SharedTensor<int> ended({1});
    {
      const auto access = ended.write_only(ferry::host());
      access.span()[0] = 0;
    }
    Forms forms;
    for (const Dim3 block : blocks({256, 512})) {
      for (const int per_unit : {2, 4, 8, 16}) {
        const int grid = per_unit * hardware_.compute_units;
        const AnyTensor sums(x.dtype(), {grid});
        forms.push_back(form(kernel, {grid, block}, [=](auto launch) {
          launch(read(x), read(y), write_only(total), write_only(sums), read_write(ended), size);
        }));
      }
    }
    return forms;
  }

  Forms stencil5(Weights w, const SharedTensor<float>& u, const SharedTensor<float>& v) override {
    const int rows = extent(v, 0);
    const int columns = extent(v, 1);
    Forms forms;
    for (const int width : {1, 2, 4}) {
      if (columns % width != 0) continue;
      const ferry::Kernel kernel = compiled(kStencils).kernel("stencil5_" + to_string(width));
      for (const Dim3 block : blocks({{128, 1}, {256, 1}, {64, 4}})) {
        for (const int depth : {4, 8, 16}) {
          const Dim3 grid(groups(columns, width * block.x), groups(rows, depth * block.y));
          forms.push_back(form(kernel, {grid, block}, [=](auto launch) {
            launch(read(u), write_only(v), w.centre, w.face, rows, columns, depth);
          }));
        }
      }
    }
    return forms;
  }

  Forms stencil27(Weights w, const SharedTensor<float>& u, const SharedTensor<float>& v) override {
    const int planes = extent(v, 0);
    const int rows = extent(v, 1);
    const int columns = extent(v, 2);
    Forms forms;
    for (const int width : {1, 2, 4}) {
      if (columns % width != 0) continue;
      const ferry::Kernel kernel = compiled(kStencils).kernel("stencil27_" + to_string(width));
      for (const Dim3 block : blocks({{32, 4}, {32, 8}, {64, 4}, {128, 2}})) {
        for (const int depth : {8, 16, 32}) {
          const Dim3 grid(groups(columns, width * block.x), groups(rows, block.y),
                          groups(planes, depth));
          forms.push_back(form(kernel, {grid, block}, [=](auto launch) {
            launch(read(u), write_only(v), w.centre, w.face, w.edge, w.corner, planes, rows,
                   columns, depth);
          }));
        }
      }
    }
    return forms;
  }

  Forms csr(const Csr& a, const SharedTensor<float>& x, const SharedTensor<float>& y) override {
    const ferry::Module& module = compiled(kCsr);
    const int rows = extent(y, 0);
    const auto arguments = [=](auto launch) {
      launch(read(a.starts), read(a.columns), read(a.values), read(x), write_only(y), rows);
    };
    Forms forms;
    for (const Dim3 block : blocks({64, 128, 256})) {
      forms.push_back(form(module.kernel("csr_staged"), {groups(rows, block.x), block}, arguments));
      for (const int lanes : {1, 2, 4, 8, 16, 32}) {
        forms.push_back(form(module.kernel("csr_" + to_string(lanes)),
                             {groups(rows, block.x / lanes), block}, arguments));
      }
    }
    return forms;
  }

  Forms histogram(const AnyTensor& keys, const SharedTensor<int>& bins) override {
    const ferry::Module& module =
        compiled(kHistogram, "#define BINS " + to_string(bins.size()) + "\n#define KEY_BITS " +
                                 to_string(8 * keys.dtype().size) + "\n");
    const int packs = packs_in(keys);
    Forms forms;
    for (const int copies : {1, 8, 32}) {
      if (copies > 1 && bins.size() > 256) continue;
      const ferry::Kernel kernel = module.kernel("histogram_" + to_string(copies));
      for (const Dim3 block : blocks({256, 512, 1024})) {
        for (const int per_unit : {1, 2, 4, 8}) {
          forms.push_back(form(kernel, {per_unit * hardware_.compute_units, block},
                               [=](auto launch) { launch(read(keys), read_write(bins), packs); }));
        }
      }
    }
    return forms;
  }

 private:
  /// Those of `candidates` that suit the device.
  std::vector<Dim3> blocks(std::vector<Dim3> candidates) const {
    // NVIDIA's OpenCL reports 256 threads as the largest block of every kernel.
    if (hardware_.backend == "opencl")
      std::erase_if(candidates, [](const Dim3& block) { return block.x * block.y > 256; });
    // A driver for the CPU compiles a kernel again for each size of block.
    if (hardware_.type == ferry::HardwareType::kCpu) candidates.resize(1);
    return candidates;
  }

  /// `arguments` calls the function that it is given with the kernel's arguments.
  template <class Arguments>
  Form form(const ferry::Kernel& kernel, const ferry::LaunchConfig& config,
            const Arguments& arguments) const {
    return {describe(kernel, config), [=, stream = stream_] {
              arguments([&](const auto&... all) { ferry::launch(stream, kernel, config, all...); });
            }};
  }

  const ferry::Module& compiled(const char* text, std::string definitions = {}) {
    if (hardware_.backend == "cuda" || hardware_.name.starts_with("NVIDIA"))
      definitions += "#define HAS_PTX\n";
    const std::string source = definitions + kDialect + text;
    auto found = modules_.find(source);
    if (found == modules_.end())
      found = modules_.emplace(source, stream_.device().compile(source)).first;
    return found->second;
  }

  const ferry::Module& vectors(ferry::DType dtype) {
    if (dtype == ferry::dtype_of<double>) return compiled(kVectors, "#define DOUBLE\n");
    return compiled(kVectors, dtype == ferry::dtype_of<ferry::Half> ? "#define HALF\n" : "");
  }

  ferry::Stream stream_;
  ferry::Hardware hardware_;
  std::map<std::string, ferry::Module> modules_;
};

}  // namespace

std::unique_ptr<Baselines> device_baselines(const ferry::Stream& stream) {
  return std::make_unique<DeviceBaselines>(stream);
}

}  // namespace compare
