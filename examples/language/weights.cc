#include "examples/language/weights.h"

#include "examples/language/json_file.h"
#include "ferry/interop/files.h"

namespace gpt2 {

Weights::Weights(const std::filesystem::path& folder) {
  std::int64_t width = 0, inner = 0, depth = 0, vocabulary = 0, context = 0;
  from_json_file(folder / "config.json", [&](const nlohmann::json& config) {
    const auto count = [&](const char* key) -> std::int64_t {
      if (!config.at(key).is_number_unsigned() || config.at(key) < 1 || config.at(key) > INT32_MAX)
        throw std::runtime_error(std::string(key) + " is not a count");
      return config.at(key);
    };
    if (config.value("model_type", "") != "gpt2" ||
        config.value("activation_function", "gelu_new") != "gelu_new" ||
        !config.value("scale_attn_weights", true) ||
        config.value("scale_attn_by_inverse_layer_idx", false) ||
        !config.value("tie_word_embeddings", true)) {
      throw std::runtime_error("it does not describe GPT-2");
    }
    width = count("n_embd");
    inner = config.value("n_inner", nlohmann::json()).is_null() ? 4 * width : count("n_inner");
    depth = count("n_layer");
    vocabulary = count("vocab_size");
    context = count("n_positions");
    heads = count("n_head");
    if (width % heads != 0) throw std::runtime_error("n_head does not divide n_embd");
    epsilon = config.value("layer_norm_epsilon", 1e-5);
    end_token = config.value("eos_token_id", -1);
  });

  const std::filesystem::path path = folder / "model.safetensors";
  const auto stored = ferry::load_safetensors(path).tensors;
  const auto get = [&](const std::string& name, const ferry::Shape& shape) {
    const auto found = stored.find(stored.contains(name) ? name : "transformer." + name);
    if (found == stored.end() || found->second.shape() != shape ||
        found->second.dtype() != ferry::DType::kFloat32) {
      throw bad_file(path, "it has no '" + name + "' of float32 " + to_string(shape));
    }
    return found->second;
  };
  const auto norm = [&](const std::string& name) {
    return Affine{get(name + ".weight", {width}), get(name + ".bias", {width})};
  };
  const auto dense = [&](const std::string& name, std::int64_t in, std::int64_t out) {
    return Affine{get(name + ".weight", {in, out}), get(name + ".bias", {out})};
  };
  tokens = get("wte.weight", {vocabulary, width});
  positions = get("wpe.weight", {context, width});
  for (std::int64_t i = 0; i < depth; ++i) {
    const std::string layer = "h." + std::to_string(i);
    layers.push_back({norm(layer + ".ln_1"), dense(layer + ".attn.c_attn", width, 3 * width),
                      dense(layer + ".attn.c_proj", width, width), norm(layer + ".ln_2"),
                      dense(layer + ".mlp.c_fc", width, inner),
                      dense(layer + ".mlp.c_proj", inner, width)});
  }
  final_norm = norm("ln_f");
}

}  // namespace gpt2
