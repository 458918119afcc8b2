// Continues a text with GPT-2, always taking the likeliest token.
#include <chrono>
#include <iostream>

#include "examples/language/model.h"
#include "examples/language/tokenizer.h"
#include "ferry/interop/files.h"
#include "ferry/ops/ops.h"
#include "tools/cli/flags.h"

namespace {

constexpr char kUsage[] =
    R"(usage: gpt2 --model DIR --prompt TEXT [--tokens 32] [--device auto] [--budget BYTES]
            [--ids] [--logits OUT.npy]

DIR holds openai-community/gpt2 as published: model.safetensors, config.json, vocab.json and
merges.txt. BYTES, such as 256M, limits the memory used on the device. --ids also prints the tokens'
numbers, and --logits saves each step's scores.
)";

using Clock = std::chrono::steady_clock;

int run(const cli::Flags& flags) {
  if (!flags.has("model") || flags.text("prompt").empty())
    throw std::invalid_argument("--model and a --prompt are needed");
  const std::int64_t most = std::min<std::int64_t>(flags.positive("tokens", 32), INT32_MAX);
  const gpt2::Weights weights(flags.path("model"));
  const gpt2::Tokenizer tokenizer(flags.path("model"));
  const ferry::Device device = flags.device();
  std::vector<int> text = tokenizer.encode(flags.text("prompt"));
  gpt2::Model model(device, weights, std::ssize(text) + most - 1);

  const std::int64_t vocabulary = weights.tokens.shape()[0];
  const ferry::SharedTensor<float> scores({flags.has("logits") ? most : 1, vocabulary}, "logits");
  const ferry::SharedTensor<std::int64_t> best({}, "next token");
  std::vector<Clock::time_point> times;
  std::cout << flags.text("prompt") << std::flush;
  for (std::size_t fed = 0;
       std::ssize(times) < most && (times.empty() || text.back() != weights.end_token);) {
    const std::int64_t row = std::ssize(times) % scores.shape()[0];
    ferry::AnyTensor logits = scores.slice(row, row + 1);
    logits.reshape({vocabulary});
    model.feed(std::span(text).subspan(fed), logits);
    fed = text.size();
    ferry::ops::argmax(device, logits, best);
    const auto next = best.read(ferry::host());
    text.push_back(static_cast<int>(*next.data()));
    times.push_back(Clock::now());
    std::cout << tokenizer.decode(text.back()) << std::flush;
  }

  std::cout << "\n\ndevice: " << device.name() << " (" << device.hardware().name << ")\n";
  if (flags.has("ids")) {
    std::cout << "ids:";
    for (const int token : text) std::cout << ' ' << token;
    std::cout << '\n';
  }
  // The first two tokens also pay for the prompt, the first upload and compiling.
  if (times.size() > 2)
    std::cout << "tokens a second: "
              << (times.size() - 2) / std::chrono::duration<double>(times.back() - times[1]).count()
              << '\n';
  const ferry::Stats stats = device.stats();
  std::cout << "bytes to device: " << stats.bytes_in << "\nbytes from device: " << stats.bytes_out
            << "\npeak bytes: " << stats.peak_bytes << '\n';
  if (flags.has("logits"))
    ferry::save_npy(flags.path("logits"), scores.slice(0, std::ssize(times)));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv,
                  {kUsage, {"model", "prompt", "tokens", "device", "budget", "logits"}, {"ids"}},
                  run);
}
