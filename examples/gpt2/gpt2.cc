#include "examples/gpt2/gpt2.h"

#include "examples/common/language/json_file.h"

namespace language {
namespace {

namespace ops = ferry::ops;

class Gpt2 : public Model {
 public:
  Gpt2(const nlohmann::json& config, const Parameters& get)
      : epsilon_(number_in(config, "layer_norm_epsilon", 1e-5)) {
    if (option(config, "model_type") != "gpt2")
      refuse_option("model_type", option(config, "model_type"));
    if (option(config, "activation_function") != "gelu_pytorch_tanh")
      require(config, "activation_function", "gelu_new");
    require(config, "scale_attn_weights", true);
    require(config, "scale_attn_by_inverse_layer_idx", false);
    require(config, "add_cross_attention", false);
    require(config, "quantization_config");
    const std::int64_t width = count_in(config, "n_embd"), heads = count_in(config, "n_head");
    const std::int64_t inner = count_in(config, "n_inner", 4 * width);
    if (width % heads != 0) throw std::runtime_error("n_head does not divide n_embd");
    sizes_ = {count_in(config, "vocab_size"),
              width,
              count_in(config, "n_layer"),
              heads,
              heads,
              width / heads,
              count_in(config, "n_positions")};

    const auto norm = [&](const std::string& name) {
      return Affine{get(name + ".weight", {width}), get(name + ".bias", {width})};
    };
    const auto dense = [&](const std::string& name, std::int64_t in, std::int64_t out) {
      return Affine{get(name + ".weight", {in, out}), get(name + ".bias", {out})};
    };
    tokens_ = get("wte.weight", {sizes_.vocabulary, width});
    scorer_ = option(config, "tie_word_embeddings") == false
                  ? get("lm_head.weight", tokens_.shape())
                  : tokens_;
    positions_ = get("wpe.weight", {sizes_.context, width});
    for (std::int64_t i = 0; i < sizes_.layers; ++i) {
      const std::string layer = "h." + std::to_string(i);
      layers_.push_back({norm(layer + ".ln_1"), dense(layer + ".attn.c_attn", width, 3 * width),
                         dense(layer + ".attn.c_proj", width, width), norm(layer + ".ln_2"),
                         dense(layer + ".mlp.c_fc", width, inner),
                         dense(layer + ".mlp.c_proj", inner, width)});
    }
    final_norm_ = norm("ln_f");
  }

  void embed(const ferry::Stream& s, const Tensor& tokens, const Tensor& position,
             const Tensor& x) const override {
    Tensor places = position.reshaped({1});
    if (tokens.size() > 1) {
      places = Tensor(position.dtype(), tokens.shape(), "positions");
      ops::assign(s, places, position + ops::column());
    }
    ops::assign(s, x, ops::gather(tokens_, 0, tokens) + ops::gather(positions_, 0, places));
  }

  Tensor transform(const ferry::Stream& s, const Tensor& x, const ops::Expr& position,
                   std::span<const Cache> caches) const override {
    const std::int64_t count = x.shape()[0], width = sizes_.width;
    const Tensor mixed = floats({count, width}, "mixed"), qkv = floats({count, 3 * width}, "qkv");
    const Tensor inner = floats({count, layers_[0].mlp_in.bias.size()}, "inner");
    const ferry::Shape by_heads{count, sizes_.heads, sizes_.depth};
    const auto third = [&](std::int64_t i) {
      return qkv.block({{0, count}, {i * width, (i + 1) * width}}).reshaped(by_heads);
    };
    const auto norm = [&](const Affine& with) {
      ops::layer_norm(s, x, with.weight, with.bias, mixed, epsilon_);
    };
    const auto dense = [&](const Tensor& in, const Affine& with, const Tensor& out,
                           ops::LinearOptions options) {
      options.transposed = false;
      ops::linear(s, in, with.weight, with.bias, out, options);
    };
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      norm(layer.attention_norm);
      dense(mixed, layer.attention, qkv, {});
      ops::cached_attention(s, third(0), third(1), third(2), caches[i].keys, caches[i].values,
                            position, mixed.reshaped(by_heads));
      dense(mixed, layer.attention_out, x, {.accumulate = true});
      norm(layer.mlp_norm);
      dense(mixed, layer.mlp_in, inner, {ops::Activation::kGelu});
      dense(inner, layer.mlp_out, x, {.accumulate = true});
    }
    norm(final_norm_);
    return mixed.slice(count - 1, count);
  }

 private:
  struct Affine {
    Tensor weight, bias;
  };
  struct Layer {
    Affine attention_norm, attention, attention_out, mlp_norm, mlp_in, mlp_out;
  };

  double epsilon_;
  Tensor tokens_, positions_;
  std::vector<Layer> layers_;
  Affine final_norm_;
};

std::unique_ptr<Model> make(const nlohmann::json& config, const Parameters& parameters) {
  return std::make_unique<Gpt2>(config, parameters);
}

}  // namespace

constinit const Architecture kGpt2{"gpt2", "openai-community/gpt2", "transformer.", "wte.weight",
                                   make};

}  // namespace language
