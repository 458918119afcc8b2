#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "benchmarks/budget.h"
#include "benchmarks/data.h"
#include "benchmarks/link.h"
#include "benchmarks/rows.h"
#include "ferry/interop/files.h"

namespace compare {
namespace {

using Shapes = std::vector<ferry::Shape>;

/// The weights of GPT-2's smallest model, in the order of their use: 498 MB, from 3 KB to 154 MB.
Shapes gpt2_shapes() {
  constexpr int kWidth = 768;
  Shapes shapes{{50257, kWidth}, {1024, kWidth}};
  const auto add_norm = [&] { shapes.insert(shapes.end(), 2, ferry::Shape{kWidth}); };
  const auto add_linear = [&](int inputs, int outputs) {
    shapes.push_back({inputs, outputs});
    shapes.push_back({outputs});
  };
  for (int layer = 0; layer < 12; ++layer) {
    add_norm();
    add_linear(kWidth, 3 * kWidth);
    add_linear(kWidth, kWidth);
    add_norm();
    add_linear(kWidth, 4 * kWidth);
    add_linear(4 * kWidth, kWidth);
  }
  add_norm();
  return shapes;
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    if (!mkdtemp(path_.data())) throw std::runtime_error("cannot make " + path_);
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::filesystem::path path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "ferry-XXXXXX";
};

/// Saves random tensors of these shapes, and returns them as mapped from the file.
std::vector<ferry::AnyTensor> save_and_map(const std::filesystem::path& file,
                                           const Shapes& shapes) {
  ferry::Checkpoint checkpoint;
  for (std::size_t i = 0; i < shapes.size(); ++i)
    checkpoint.tensors[std::to_string(i)] = random_tensor(shapes[i]);
  ferry::save_safetensors(file, checkpoint);
  checkpoint = ferry::load_safetensors(file);
  std::vector<ferry::AnyTensor> tensors(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i)
    tensors[i] = checkpoint.tensors.at(std::to_string(i));
  return tensors;
}

void sweep_row(Table& table, const ferry::Device& device, const std::string& name,
               const Shapes& shapes) {
  if (!on_cuda(table, name, device)) return;
  const TemporaryFolder folder;
  const auto tensors = save_and_map(folder.path() / "weights.safetensors", shapes);
  std::size_t half = 0;
  for (const ferry::AnyTensor& tensor : tensors) half += tensor.size_bytes() / 2;

  Link link(device);
  const Address memory = link.bare.memory(half);
  const float* const pinned = link.bare.pinned_floats(half / sizeof(float));
  const ScopedBudget budget(device, half);
  const auto sweep = [&] {
    for (const ferry::AnyTensor& tensor : tensors) tensor.read(link.stream).release();
    link.stream.synchronize();
  };
  table.measure(
      {name, "one pinned copy of the half that does not fit", Target::at_most(1.3), 21},
      [&] { return time_each(1, sweep); }, [&] { return link.bare_up(memory, pinned, half); });
}

}  // namespace

void checkpoint_rows(Table& table, const ferry::Device& device) {
  sweep_row(table, device, "evict/mapped_checkpoint", gpt2_shapes());
  sweep_row(table, device, "evict/mapped_checkpoint_equal", Shapes(64, ferry::Shape{2048, 1024}));
}

}  // namespace compare
