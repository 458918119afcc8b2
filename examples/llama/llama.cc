#include "examples/llama/llama.h"

#include <cmath>
#include <numbers>

#include "examples/common/language/json_file.h"

namespace language {
namespace {

namespace ops = ferry::ops;

/// Llama 3 slows the waves that are longer than the context that it was first trained on, keeps the
/// short ones, and blends those in between.
double slowed_for_llama3(double frequency, const nlohmann::json& scaling) {
  const double waves =
      number_in(scaling, "original_max_position_embeddings") * frequency / (2 * std::numbers::pi);
  const double low = number_in(scaling, "low_freq_factor"),
               high = number_in(scaling, "high_freq_factor");
  const double kept = waves >= high ? 1 : waves <= low ? 0 : (waves - low) / (high - low);
  return frequency * (kept + (1 - kept) / number_in(scaling, "factor"));
}

/// Newer files keep all of this under rope_parameters.
Tensor rotary_frequencies(const nlohmann::json& config, std::int64_t depth) {
  const std::string key =
      option(config, "rope_scaling").is_null() ? "rope_parameters" : "rope_scaling";
  const nlohmann::json& scaling = option(config, key);
  const nlohmann::json& type =
      option(scaling, scaling.contains("rope_type") ? "rope_type" : "type");
  if (!type.is_null() && type != "default" && type != "linear" && type != "llama3")
    refuse_option("the type of " + key, type);
  require(config, "rope_interleaved", false);
  for (const nlohmann::json* part : {&config, &scaling}) require(*part, "partial_rotary_factor", 1);
  const double base = number_in(scaling, "rope_theta", number_in(config, "rope_theta", 10'000));

  std::vector<float> frequencies(depth / 2);
  for (std::int64_t i = 0; i < depth / 2; ++i) {
    const double plain = std::pow(base, -2.0 * static_cast<double>(i) / static_cast<double>(depth));
    frequencies[i] = static_cast<float>(type == "llama3"   ? slowed_for_llama3(plain, scaling)
                                        : type == "linear" ? plain / number_in(scaling, "factor")
                                                           : plain);
  }
  return ferry::adopt(std::move(frequencies));
}

class Llama : public Model {
 public:
  Llama(const nlohmann::json& config, const Parameters& get)
      : epsilon_(number_in(config, "rms_norm_eps", 1e-6)) {
    if (option(config, "model_type") != "llama")
      refuse_option("model_type", option(config, "model_type"));
    if (option(config, "hidden_act") != "swish") require(config, "hidden_act", "silu");
    require(config, "sliding_window");
    require(config, "quantization_config");
    const std::int64_t width = count_in(config, "hidden_size"),
                       heads = count_in(config, "num_attention_heads"),
                       key_heads = count_in(config, "num_key_value_heads", heads),
                       depth = count_in(config, "head_dim", width / heads),
                       inner = count_in(config, "intermediate_size");
    if (heads % key_heads != 0)
      throw std::runtime_error("num_key_value_heads does not divide num_attention_heads");
    if (depth % 2 != 0) throw std::runtime_error("head_dim is odd");
    sizes_ = {count_in(config, "vocab_size"),
              width,
              count_in(config, "num_hidden_layers"),
              heads,
              key_heads,
              depth,
              count_in(config, "max_position_embeddings", 2048)};
    frequencies_ = rotary_frequencies(config, depth);

    const auto dense = [&](const std::string& name, std::int64_t in, std::int64_t out,
                           const char* bias_option) {
      return Dense{get(name + ".weight", {out, in}),
                   option(config, bias_option) == true ? get(name + ".bias", {out}) : Tensor()};
    };
    tokens_ = get("embed_tokens.weight", {sizes_.vocabulary, width});
    scorer_ = option(config, "tie_word_embeddings") == true
                  ? tokens_
                  : get("lm_head.weight", tokens_.shape());
    for (std::int64_t i = 0; i < sizes_.layers; ++i) {
      const std::string layer = "layers." + std::to_string(i);
      const auto attention = [&](const char* name, std::int64_t in, std::int64_t out) {
        return dense(layer + ".self_attn." + name, in, out, "attention_bias");
      };
      const auto mlp = [&](const char* name, std::int64_t in, std::int64_t out) {
        return dense(layer + ".mlp." + name, in, out, "mlp_bias");
      };
      layers_.push_back({get(layer + ".input_layernorm.weight", {width}),
                         get(layer + ".post_attention_layernorm.weight", {width}),
                         attention("q_proj", width, heads * depth),
                         attention("k_proj", width, key_heads * depth),
                         attention("v_proj", width, key_heads * depth),
                         attention("o_proj", heads * depth, width), mlp("gate_proj", width, inner),
                         mlp("up_proj", width, inner), mlp("down_proj", inner, width)});
    }
    final_norm_ = get("norm.weight", {width});
  }

  void embed(const ferry::Stream& s, const Tensor& tokens, const Tensor& /*position*/,
             const Tensor& x) const override {
    ops::embedding(s, tokens_, tokens, x);
  }

  Tensor transform(const ferry::Stream& s, const Tensor& x, const ops::Expr& position,
                   std::span<const Cache> caches) const override {
    const std::int64_t count = x.shape()[0];
    const auto normalised = [&](const Tensor& rows, const Tensor& gain) {
      const Tensor out = floats(rows.shape(), "normalised");
      ops::rms_norm(s, rows, gain, out, epsilon_);
      return out;
    };
    const auto through = [&](const Dense& layer, const Tensor& in) {
      const Tensor out = floats({count, layer.weight.shape()[0]}, "projected");
      ops::linear(s, in, layer.weight, layer.bias, out, {.transposed = true});
      return out;
    };
    const auto add_to_x = [&](const Dense& layer, const Tensor& in) {
      ops::linear(s, in, layer.weight, layer.bias, x, {.accumulate = true, .transposed = true});
    };
    const auto by_heads = [&](const Tensor& rows) {
      return rows.reshaped({count, rows.shape()[1] / sizes_.depth, sizes_.depth});
    };
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      Tensor in = normalised(x, layer.attention_norm);
      const Tensor q = through(layer.q, in), k = through(layer.k, in), v = through(layer.v, in);
      const Tensor mixed = floats(q.shape(), "mixed");
      ops::cached_attention(s, by_heads(q), by_heads(k), by_heads(v), caches[i].keys,
                            caches[i].values, position, by_heads(mixed), {frequencies_});
      add_to_x(layer.attention_out, mixed);

      in = normalised(x, layer.mlp_norm);
      const Tensor gate = through(layer.gate, in), up = through(layer.up, in);
      ops::assign(s, up, gate * ops::sigmoid(gate) * up);
      add_to_x(layer.down, up);
    }
    return normalised(x.slice(count - 1, count), final_norm_);
  }

 private:
  /// The bias may be empty.
  struct Dense {
    Tensor weight, bias;
  };
  struct Layer {
    Tensor attention_norm, mlp_norm;
    Dense q, k, v, attention_out, gate, up, down;
  };

  double epsilon_;
  Tensor frequencies_, tokens_, final_norm_;
  std::vector<Layer> layers_;
};

std::unique_ptr<Model> make(const nlohmann::json& config, const Parameters& parameters) {
  return std::make_unique<Llama>(config, parameters);
}

}  // namespace

constinit const Architecture kLlama{"llama", "HuggingFaceTB/SmolLM2-135M-Instruct", "model.",
                                    "embed_tokens.weight", make};

}  // namespace language
