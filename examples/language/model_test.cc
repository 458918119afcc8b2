// On a small made-up model. check_against_transformers.py compares the real one.
#include "examples/language/model.h"

#include <nlohmann/json.hpp>
#include <random>

#include "examples/language/tokenizer.h"
#include "ferry/interop/files.h"
#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace gpt2 {
namespace {

using namespace ferry::testing;

class Gpt2 : public ::testing::Test {
 protected:
  Gpt2() {
    nlohmann::json vocabulary{{"ab", 256}, {"Ġab", 257}, {"<|endoftext|>", 258}};
    for (int byte = 0, hidden = 256; byte < 256; ++byte) {
      const int code = byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173 ? hidden++ : byte;
      vocabulary[code < 128 ? std::string(1, code)
                            : std::string{static_cast<char>(0xC0 | code >> 6),
                                          static_cast<char>(0x80 | (code & 63))}] = byte;
    }
    write_file(folder / "vocab.json", vocabulary.dump());
    write_file(folder / "merges.txt", "#version: 0.2\na b\nĠ ab\n");
    write_file(
        folder / "config.json",
        R"({"model_type": "gpt2", "n_embd": 16, "n_head": 2, "n_layer": 3, "vocab_size": 259, "n_positions": 8})");

    add("wte.weight", {259, 16});
    add("wpe.weight", {8, 16});
    const auto affine = [&](const std::string& name, const ferry::Shape& shape) {
      add(name + ".weight", shape);
      add(name + ".bias", {shape.extents().back()});
    };
    affine("ln_f", {16});
    for (const std::string layer : {"h.0.", "h.1.", "h.2."}) {
      for (const char* name : {"ln_1", "ln_2"}) affine(layer + name, {16});
      affine(layer + "attn.c_attn", {16, 48});
      affine(layer + "attn.c_proj", {16, 16});
      affine(layer + "mlp.c_fc", {16, 64});
      affine(layer + "mlp.c_proj", {64, 16});
    }
    ferry::save_safetensors(folder / "model.safetensors", checkpoint);
  }

  void add(const std::string& name, const ferry::Shape& shape) {
    std::vector<float> values(shape.size());
    for (float& value : values) value = random() % 1000 / 1000.0F - 0.5F;
    (checkpoint.tensors[name] = tensor_of(values)).reshape(shape);
  }

  std::vector<float> logits(const ferry::Device& device, std::size_t at_a_time) const {
    const std::vector<int> text{5, 257, 0, 99, 5, 258};
    Model model(device, Weights(folder.path()), 6);
    const ferry::SharedTensor<float> scores({259});
    for (std::size_t i = 0; i < text.size(); i += at_a_time)
      model.feed(std::span(text).subspan(i, at_a_time), scores);
    return contents(scores);
  }

  const TemporaryFolder folder;
  ferry::Checkpoint checkpoint;
  std::mt19937 random;
};

TEST_F(Gpt2, ScoresTheSameInAnyStepsOnAnyDeviceAndUnderABudget) {
  const std::vector<float> expected = logits(ferry::host(), 6);
  for (const std::string& name : first_device_of_each_backend()) {
    const ferry::Device device = ferry::open(name);
    if (!device.is_host()) device.set_memory_budget(24'000);
    const std::vector<float> actual = logits(device, 1);
    for (std::size_t i = 0; i < actual.size(); ++i)
      ASSERT_NEAR(actual[i], expected[i], 1e-4) << name;
    device.set_memory_budget(UINT64_MAX);
  }
}

TEST_F(Gpt2, TokenizesWordsAndBytes) {
  const Tokenizer tokenizer(folder.path());
  EXPECT_EQ(tokenizer.encode("ab  ab1é<|endoftext|>\n"),
            (Ints{256, 32, 257, '1', 0xC3, 0xA9, 258, '\n'}));
  EXPECT_EQ(tokenizer.decode(257), " ab");
  EXPECT_FERRY_ERROR(tokenizer.encode("\xFF"), kInvalidArgument, "UTF-8");
}

TEST_F(Gpt2, NamesAMissingOrWrongFile) {
  EXPECT_FERRY_ERROR(Model(ferry::host(), Weights(folder.path()), 9), kInvalidArgument, "takes 8");
  checkpoint.tensors.erase("h.2.ln_1.bias");
  ferry::save_safetensors(folder / "model.safetensors", checkpoint);
  EXPECT_FERRY_ERROR(Weights(folder.path()), kIo, "model.safetensors: it has no 'h.2.ln_1.bias'");
  write_file(folder / "config.json", "{}");
  EXPECT_FERRY_ERROR(Weights(folder.path()), kIo, "config.json");
  write_file(folder / "merges.txt", "x y\n");
  EXPECT_FERRY_ERROR(Tokenizer(folder.path()), kIo, "merges.txt");
  EXPECT_FERRY_ERROR(Tokenizer(folder / "absent"), kIo, "vocab.json: it is missing");
}

}  // namespace
}  // namespace gpt2
