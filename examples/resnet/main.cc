// Classifies images with one of timm's ResNets. It shows inference with the image layers of
// `ferry::ops`, on weights that are mapped from a safetensors file and need not fit the device.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "examples/common/npy_input.h"
#include "examples/resnet/resnet.h"
#include "ferry/interop/files.h"
#include "tools/cli/flags.h"

namespace {

constexpr char kUsage[] =
    R"(usage: resnet --model model.safetensors --input X.npy --logits OUT.npy [--device auto]
              [--budget BYTES] [--tf32]

X.npy is [batch, channels, height, width], scaled as the model was trained. OUT.npy gets [batch,
classes]. The model is one of timm's ResNets, ResNet-Ds or ResNeXts, such as timm/resnet18.a1_in1k.
Tensors do not show anti-aliasing (resnetaa, resnetblur), which is refused only if the model has its
config.json beside it. Nor do they show another activation, pooling or output stride than timm's usual.
--tf32 is faster on recent cards, and keeps about three digits.
)";

/// More pixels than this at once would take more memory and be no faster.
constexpr std::int64_t kMostPixels = 128 * 224 * 224;

void refuse_antialiasing(const std::filesystem::path& config) {
  if (!std::filesystem::exists(config)) return;
  const auto settings = nlohmann::json::parse(std::ifstream(config), nullptr, false);
  const std::string name = settings.is_object() ? settings.value("architecture", "") : "";
  if (name.starts_with("resnetaa") || name.starts_with("resnetblur"))
    throw std::runtime_error(config.string() + " names " + name +
                             ", whose anti-aliasing is not implemented");
}

int run(const cli::Flags& flags) {
  if (!flags.has("model") || !flags.has("input") || !flags.has("logits"))
    throw std::invalid_argument("--model, --input and --logits are needed");
  refuse_antialiasing(flags.path("model").replace_filename("config.json"));
  const ferry::Device device = flags.device();
  const resnet::Tensor images = input::load_floats(flags.path("input"), 4);
  const resnet::Network network(ferry::load_safetensors(flags.path("model")).tensors,
                                flags.has("tf32"));

  const ferry::Shape& shape = images.shape();
  const std::int64_t count = shape[0],
                     step = std::max<std::int64_t>(
                         1, kMostPixels / std::max<std::int64_t>(shape[2] * shape[3], 1));
  const resnet::Tensor logits({count, network.classes()});
  for (std::int64_t first = 0; first == 0 || first < count; first += step) {
    const std::int64_t end = std::min(first + step, count);
    logits.slice(first, end)
        .copy_from(ferry::host(), network.logits(device, images.slice(first, end)));
  }
  ferry::save_npy(flags.path("logits"), logits);
  std::cout << "device: " << device.name() << " (" << device.hardware().name
            << ")\nlogits: " << logits.shape() << "\nbytes to device: " << device.stats().bytes_in
            << "\npeak bytes on device: " << device.stats().peak_bytes << '\n';
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv, {kUsage, {"model", "input", "logits", "device", "budget"}, {"tf32"}},
                  run);
}
