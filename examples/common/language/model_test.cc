// On small made-up models. check_against_transformers.py compares real ones.
#include <nlohmann/json.hpp>

#include "examples/common/language/decoder.h"
#include "examples/common/language/program.h"
#include "examples/gpt2/gpt2.h"
#include "examples/llama/llama.h"
#include "ferry/interop/files.h"
#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace language {
namespace {

using namespace ferry::testing;
using nlohmann::json;

class LanguageModel : public ::testing::TestWithParam<const Architecture*> {
 protected:
  LanguageModel() {
    write_file(folder / "config.json", config.dump());
    GetParam()->make(config, [&](const std::string& name, const ferry::Shape& shape) {
      const Tensor weights(ferry::DType::kBFloat16, shape);
      ferry::ops::assign(ferry::host(), weights,
                         ferry::ops::uniform(checkpoint.tensors.size()) - 0.5);
      return checkpoint.tensors[name == "lm_head.weight" ? name : GetParam()->prefix + name] =
                 weights;
    });
    ferry::save_safetensors(folder / "model.safetensors", checkpoint);
  }

  std::unique_ptr<Model> load() const { return load_model(folder.path(), *GetParam()); }

  const TemporaryFolder folder;
  json config = json::parse(
      GetParam() == &kGpt2 ? R"({"model_type": "gpt2", "n_embd": 16, "n_head": 2, "n_layer": 3,
                                      "vocab_size": 259, "n_positions": 8})"
                           : R"({"model_type": "llama", "hidden_size": 16, "num_attention_heads": 4,
                                      "num_key_value_heads": 2, "head_dim": 8, "intermediate_size": 48,
                                      "num_hidden_layers": 3, "vocab_size": 259, "attention_bias": true,
                                      "max_position_embeddings": 8})");
  ferry::Checkpoint checkpoint;
};
INSTANTIATE_TEST_SUITE_P(, LanguageModel, ::testing::Values(&kGpt2, &kLlama),
                         [](const auto& test) { return test.param->program; });

TEST_P(LanguageModel, ScoresATokenAsItDoesAPromptOnAnyDeviceAndUnderABudget) {
  const std::unique_ptr<Model> model = load();
  for (const std::string& name : first_device_of_each_backend()) {
    for (const std::uint64_t budget : {UINT64_MAX, std::uint64_t{14'000}}) {
      const ferry::Device device = ferry::open(name);
      if (!device.is_host()) device.set_memory_budget(budget);
      Decoder stepping(device, *model, 8), at_once(ferry::host(), *model, 8);
      std::vector<int> text{5, 257, 0};
      text.push_back(stepping.start(text));
      for (int i = 0; i < 4; ++i) text.push_back(stepping.next());
      EXPECT_EQ(at_once.start(std::span(text).first(7)), text.back());
      const std::vector<float> actual = contents(stepping.logits().as<float>()),
                               expected = contents(at_once.logits().as<float>());
      for (std::size_t i = 0; i < actual.size(); ++i)
        ASSERT_NEAR(actual[i], expected[i], 1e-4) << name;
      device.set_memory_budget(UINT64_MAX);
    }
  }
}

TEST_P(LanguageModel, LoadsFromShards) {
  const int expected = Decoder(ferry::host(), *load(), 2).start(Ints{1, 2});
  std::array<ferry::Checkpoint, 2> shards;
  json index;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    shards.at(name.size() % 2).tensors[name] = tensor;
    index["weight_map"][name] = std::to_string(name.size() % 2) + ".safetensors";
  }
  std::filesystem::remove(folder / "model.safetensors");
  write_file(folder / "model.safetensors.index.json", index.dump());
  ferry::save_safetensors(folder / "0.safetensors", shards[0]);
  EXPECT_FERRY_ERROR(load(), kIo, "1.safetensors");
  ferry::save_safetensors(folder / "1.safetensors", shards[1]);
  EXPECT_EQ(Decoder(ferry::host(), *load(), 2).start(Ints{1, 2}), expected);
}

TEST_P(LanguageModel, TiesItsScoresOnlyIfTheFileHasNoOthers) {
  config["tie_word_embeddings"] = true;
  write_file(folder / "config.json", config.dump());
  const Tensor own(ferry::DType::kFloat32, {259, 16});
  ferry::ops::assign(ferry::host(), own, 1);
  checkpoint.tensors["lm_head.weight"] = own;
  ferry::save_safetensors(folder / "model.safetensors", checkpoint);
  EXPECT_EQ(load()->scorer().dtype(), ferry::DType::kFloat32);
  checkpoint.tensors.erase("lm_head.weight");
  ferry::save_safetensors(folder / "model.safetensors", checkpoint);
  EXPECT_EQ(load()->scorer().dtype(), ferry::DType::kBFloat16);
}

TEST_P(LanguageModel, NamesAWrongFileOrAnOptionThatIsNotImplemented) {
  EXPECT_FERRY_ERROR(Decoder(ferry::host(), *load(), 9), kInvalidArgument, "takes 8");
  const json changes = json::parse(
      GetParam() == &kGpt2
          ? R"({"activation_function": "relu", "n_head": 0, "model_type": "bert"})"
          : R"({"hidden_act": "gelu", "rope_scaling": {"rope_type": "yarn"}, "model_type": "qwen2",
                "partial_rotary_factor": 0.5, "quantization_config": {}, "rope_interleaved": true})");
  for (const auto& [key, value] : changes.items()) {
    json changed = config;
    changed[key] = value;
    write_file(folder / "config.json", changed.dump());
    EXPECT_FERRY_ERROR(load(), kIo, key);
  }
  config["vocab_size"] = 260;
  write_file(folder / "config.json", config.dump());
  EXPECT_FERRY_ERROR(load(), kIo, "is bfloat16 [259, 16]");
  ferry::save_safetensors(folder / "model.safetensors", {});
  EXPECT_FERRY_ERROR(load(), kIo, "model.safetensors: it has no '");
}

}  // namespace
}  // namespace language
