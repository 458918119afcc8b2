#include "examples/common/language/program.h"

#include <chrono>
#include <iostream>
#include <set>

#include "examples/common/language/decoder.h"
#include "examples/common/language/json_file.h"
#include "examples/common/language/tokenizer.h"
#include "ferry/interop/files.h"
#include "tools/cli/flags.h"

namespace language {
namespace {

using Clock = std::chrono::steady_clock;

std::string usage_of(const Architecture& architecture) {
  return std::string("usage: ") + architecture.program +
         R"( --model DIR --prompt TEXT [--tokens 32] [--device auto] [--budget BYTES]
            [--ids] [--logits OUT.npy]

DIR holds a model as published, such as )" +
         architecture.example + R"(: config.json,
model.safetensors or its shards, and tokenizer.json or else vocab.json and merges.txt. Each token
is the likeliest one, so a model's settings for sampling are not used. BYTES, such as 256M, limits
the memory used on a device other than the host. --ids also prints the tokens' numbers, and --logits
saves each step's scores.
)";
}

/// generation_config.json has the last word, as it has for transformers.
std::set<int> end_tokens_in(const std::filesystem::path& folder) {
  std::set<int> tokens;
  for (const char* name : {"config.json", "generation_config.json"}) {
    if (!std::filesystem::exists(folder / name)) continue;
    from_json_file(folder / name, [&](const nlohmann::json& config) {
      const nlohmann::json& given = option(config, "eos_token_id");
      if (!given.is_null())
        tokens = given.is_array() ? given.get<std::set<int>>() : std::set{given.get<int>()};
    });
  }
  return tokens;
}

/// These would change which token is chosen even without sampling.
void require_plain_choice(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "generation_config.json";
  if (!std::filesystem::exists(path)) return;
  from_json_file(path, [](const nlohmann::json& config) {
    for (const char* key : {"num_beams", "repetition_penalty"}) require(config, key, 1);
    for (const char* key : {"no_repeat_ngram_size", "min_length", "min_new_tokens"})
      require(config, key, 0);
    for (const char* key : {"suppress_tokens", "begin_suppress_tokens", "bad_words_ids",
                            "sequence_bias", "forced_bos_token_id", "forced_eos_token_id"})
      require(config, key, nlohmann::json::array());
  });
}

void report(const ferry::Device& device, const std::vector<int>* ids,
            const std::vector<Clock::time_point>& times) {
  std::cout << "\n\ndevice: " << device.name() << " (" << device.hardware().name << ")\n";
  if (ids) {
    std::cout << "ids:";
    for (const int token : *ids) std::cout << ' ' << token;
    std::cout << '\n';
  }
  // The first two tokens also pay for the prompt, the first upload, compiling and capturing.
  if (times.size() > 2)
    std::cout << "tokens a second: "
              << (times.size() - 2) / std::chrono::duration<double>(times.back() - times[1]).count()
              << '\n';
  const ferry::Stats stats = device.stats();
  std::cout << "bytes to device: " << stats.bytes_in << "\nbytes from device: " << stats.bytes_out
            << "\npeak bytes: " << stats.peak_bytes << '\n';
}

int run(const cli::Flags& flags, const Architecture& architecture) {
  if (!flags.has("model") || flags.text("prompt").empty())
    throw std::invalid_argument("--model and a --prompt are needed");
  const std::int64_t most = std::min<std::int64_t>(flags.positive("tokens", 32), INT32_MAX);
  const std::filesystem::path folder = flags.path("model");
  if (flags.has("logits") && !is_directory(absolute(flags.path("logits")).parent_path()))
    throw bad_file(flags.path("logits"), "its folder does not exist");
  const std::unique_ptr<Model> model = load_model(folder, architecture);
  const std::int64_t vocabulary = model->sizes().vocabulary;
  const Tokenizer tokenizer(folder);
  require_plain_choice(folder);
  const std::set<int> end_tokens = end_tokens_in(folder);
  std::vector<int> text = tokenizer.encode(flags.text("prompt"));
  if (text.empty()) throw std::invalid_argument("the tokenizer has no token for the prompt");
  if (const int last = std::ranges::max(text); last >= vocabulary) {
    throw bad_file(folder / "config.json", "the prompt has token " + std::to_string(last) +
                                               ", and vocab_size is " + std::to_string(vocabulary));
  }
  const ferry::Device device = flags.device();
  Decoder decoder(device, *model, std::ssize(text) + most - 1);

  const Tensor scores = floats({flags.has("logits") ? most : 0, vocabulary}, "all logits");
  std::vector<Clock::time_point> times;
  std::cout << flags.text("prompt") << std::flush;
  for (std::int64_t i = 0; i < most && (i == 0 || !end_tokens.contains(text.back())); ++i) {
    text.push_back(i == 0 ? decoder.start(text) : decoder.next());
    times.push_back(Clock::now());
    if (flags.has("logits"))
      scores.slice(i, i + 1).reshaped({vocabulary}).copy_from(ferry::host(), decoder.logits());
    std::cout << tokenizer.decode(text.back()) << std::flush;
  }
  report(device, flags.has("ids") ? &text : nullptr, times);
  if (flags.has("logits"))
    ferry::save_npy(flags.path("logits"), scores.slice(0, std::ssize(times)));
  return 0;
}

}  // namespace

std::unique_ptr<Model> load_model(const std::filesystem::path& folder,
                                  const Architecture& architecture) {
  const std::filesystem::path path = folder / "config.json";
  auto config = from_json_file(path, [](const nlohmann::json& all) { return all; });
  const Checkpoint checkpoint(folder, architecture.prefix);
  // As in transformers, an `lm_head.weight` that differs from the embedding is used even if the
  // config says that the two are tied.
  if (config.is_object() && checkpoint.differ("lm_head.weight", architecture.embedding))
    config["tie_word_embeddings"] = false;
  try {
    return architecture.make(config, std::cref(checkpoint));
  } catch (const ferry::Error&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw bad_file(path, error.what());
  }
}

int run_program(int argc, char** argv, const Architecture& architecture) {
  const std::string usage = usage_of(architecture);
  return cli::run(
      argc, argv,
      {usage.c_str(), {"model", "prompt", "tokens", "device", "budget", "logits"}, {"ids"}},
      [&](const cli::Flags& flags) { return run(flags, architecture); });
}

}  // namespace language
