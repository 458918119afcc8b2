#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "benchmarks/bare_cuda.h"
#include "benchmarks/python_script.h"
#include "benchmarks/rows.h"
#include "examples/resnet/resnet.h"
#include "ferry/interop/files.h"

namespace compare {
namespace {

void resnet_row(Table& table, const std::string& name, const ferry::Device& device, int batch,
                double target, bool is_graph = false) {
  if (!table.wants(name)) return;
  constexpr char kScript[] =
#include "benchmarks/resnet_baselines.py.inc"
      ;
  const std::filesystem::path file =
      std::filesystem::temp_directory_path() / ("ferry-resnet-" + std::to_string(getpid()));
  setenv("FERRY_WEIGHTS", file.c_str(), 1);
  std::istringstream theirs(
      output_of_python(kScript, (device.is_host() ? "cpu " : "cuda ") +
                                    std::to_string(ferry::native::thread_count()) + ' ' +
                                    std::to_string(batch) + " \"$FERRY_WEIGHTS\" 2>/dev/null"));
  double plain = 0, frozen = 0;
  if (!(theirs >> plain >> frozen)) {
    std::filesystem::remove(file);
    return table.skip(name, "needs python3 with PyTorch and timm");
  }
  const resnet::Network network(ferry::load_safetensors(file).tensors, true);
  std::filesystem::remove(file);
  const ferry::Stream stream = device.default_stream();
  const resnet::Tensor images({batch, 3, 224, 224});
  ferry::ops::assign(stream, images, ferry::ops::normal(1));
  resnet::Tensor logits;
  const auto run = [&] { logits = network.logits(stream, images); };
  const auto graph = is_graph ? std::optional(ferry::Graph::capture(stream, run)) : std::nullopt;
  const Sampler own = [&] {
    return time_each(1,
                     [&] {
                       for (int i = 0; i < 4; ++i) graph ? graph->launch(stream) : run();
                       stream.synchronize();
                     }) /
           4;
  };
  table.measure(
      {name, device.is_host() ? "PyTorch, same threads" : "PyTorch's replayed graph, TF32",
       Target::at_most(target), 11},
      own, [=] { return plain; });
  table.measure({name + "/frozen", "the same, frozen by TorchScript", Target::none(), 11}, own,
                [=] { return frozen; });
}

}  // namespace

void resnet_rows(Table& table, const ferry::Device& device) {
  if (on_cuda(table, "resnet/card", device)) resnet_row(table, "resnet/card", device, 64, 0.8);
  if (on_cuda(table, "graph/resnet", device))
    resnet_row(table, "graph/resnet", device, 1, 0.7, true);
  resnet_row(table, "resnet/cpu/one", ferry::host(), 1, 1);
  resnet_row(table, "resnet/cpu/sixteen", ferry::host(), 16, 1);
}

}  // namespace compare
