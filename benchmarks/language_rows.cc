#include <nlohmann/json.hpp>
#include <sstream>

#include "benchmarks/budget.h"
#include "benchmarks/link.h"
#include "benchmarks/python_script.h"
#include "benchmarks/rows.h"
#include "examples/common/language/decoder.h"
#include "examples/gpt2/gpt2.h"
#include "examples/llama/llama.h"

namespace compare {
namespace {

constexpr int kPrompt = 16, kTokens = 112;

/// A model whose weights are drawn on the card, and are then current on the host too.
struct Seeded {
  Seeded(const ferry::Device& device, const language::Architecture& architecture,
         const char* config, ferry::DType dtype) {
    model = architecture.make(
        nlohmann::json::parse(config), [&](const std::string& name, const ferry::Shape& shape) {
          const language::Tensor weights(dtype, shape, name);
          const bool is_gain = shape.rank() == 1 && name.ends_with("weight");
          ferry::ops::assign(device, weights, ferry::ops::normal(bytes) * 0.02 + (is_gain ? 1 : 0));
          weights.prefetch(ferry::host());
          bytes += weights.size_bytes();
          return weights;
        });
  }

  std::size_t bytes = 0;
  std::unique_ptr<language::Model> model;
};

/// Each token is read back before the next is started.
Sampler tokens_of(language::Decoder& decoder, int count) {
  return [&decoder, count] {
    decoder.start(std::vector(kPrompt, 1));
    // The first token is not timed, because it also brings back the weights that the prompt's
    // operations evicted.
    decoder.next();
    return time_each(count - 1, [&] { decoder.next(); });
  };
}

void gpt2_row(Table& table, const ferry::Device& device) {
  if (!on_cuda(table, "graph/gpt2", device)) return;
  constexpr char kScript[] =
#include "benchmarks/gpt2_baseline.py.inc"
      ;
  std::istringstream theirs(output_of_python(
      kScript, std::to_string(kPrompt) + ' ' + std::to_string(kTokens) + " 2>/dev/null"));
  double seconds = 0;
  if (!(theirs >> seconds)) return table.skip("graph/gpt2", "needs python3 with PyTorch for CUDA");
  const Seeded gpt2(device, language::kGpt2, R"({"model_type": "gpt2", "n_embd": 768, "n_head": 12,
      "n_layer": 12, "vocab_size": 50257, "n_positions": 1024})",
                    ferry::DType::kFloat32);
  language::Decoder decoder(device.new_stream(), *gpt2.model, kPrompt + kTokens);
  table.measure(
      {"graph/gpt2", "torch.compile with a static cache, as one graph", Target::at_most(0.7), 11},
      tokens_of(decoder, kTokens), [=] { return seconds; });
}

void llama_rows(Table& table, const ferry::Device& device) {
  const bool fits = on_cuda(table, "graph/llama/resident", device),
             streams = on_cuda(table, "graph/llama/in_budget", device);
  if (!fits && !streams) return;
  const Seeded llama(device, language::kLlama, R"({"model_type": "llama", "hidden_size": 2048,
      "num_hidden_layers": 16, "num_attention_heads": 32, "num_key_value_heads": 8,
      "intermediate_size": 8192, "vocab_size": 128256, "tie_word_embeddings": true})",
                     ferry::DType::kBFloat16);
  Link link(device);
  constexpr std::size_t kProbe = std::size_t{1} << 30;
  const Address from = link.bare.memory(kProbe), to = link.bare.memory(kProbe);
  const float* const pinned = link.bare.pinned_floats(kProbe / sizeof(float));
  link.bare_up(from, pinned, kProbe);
  const auto probes = [](std::size_t bytes) { return static_cast<double>(bytes) / kProbe; };
  if (fits) {
    language::Decoder decoder(link.stream, *llama.model, kPrompt + kTokens);
    // A copy both reads and writes its bytes.
    const auto copy = [&] { ok(link.bare->cuMemcpyDtoDAsync(to, from, kProbe, link.bare_stream)); };
    table.measure(
        {"graph/llama/resident", "its weights at the copy bandwidth", Target::at_most(1.6), 11},
        tokens_of(decoder, kTokens), [&] {
          return probes(llama.bytes) / 2 / 10 * time_each(1, [&] {
                   for (int i = 0; i < 10; ++i) copy();
                   ok(link.bare->cuStreamSynchronize(link.bare_stream));
                 });
        });
  }
  if (!streams) return;
  constexpr std::size_t kBudget = std::size_t{1280} << 20;
  const ScopedBudget budget(device, kBudget);
  language::Decoder decoder(link.stream, *llama.model, kPrompt + kTokens);
  table.measure(
      {"graph/llama/in_budget", "what does not fit, at the pinned rate", Target::at_most(1.15), 5},
      tokens_of(decoder, 12),
      [&] { return probes(llama.bytes - kBudget) * link.bare_up(to, pinned, kProbe); });
}

}  // namespace

void language_rows(Table& table, const ferry::Device& device) {
  gpt2_row(table, device);
  llama_rows(table, device);
}

}  // namespace compare
