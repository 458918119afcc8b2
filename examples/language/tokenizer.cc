#include "examples/language/tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>

#include "examples/language/json_file.h"

namespace gpt2 {
namespace {

constexpr std::string_view kEndOfText = "<|endoftext|>";
// The model's definition of a word.
constexpr char kWord[] =
    R"('(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// The files spell each byte as a visible character: itself if it is one, else one from U+0100 on.
std::string bytes_from_spelling(std::string_view spelling) {
  static const std::string hidden = [] {
    std::string bytes;
    for (int byte = 0; byte < 256; ++byte) {
      if (byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173)
        bytes += static_cast<char>(byte);
    }
    return bytes;
  }();
  std::string bytes;
  for (std::size_t i = 0; i < spelling.size(); ++i) {
    std::size_t code = static_cast<unsigned char>(spelling[i]);
    if (code >= 0x80)
      code = ++i < spelling.size() ? (code & 0x3F) << 6 | (spelling[i] & 0x3F) : SIZE_MAX;
    if (code >= 256 + hidden.size())
      throw std::runtime_error("'" + std::string(spelling) + "' does not spell bytes");
    bytes += code < 256 ? static_cast<char>(code) : hidden[code - 256];
  }
  return bytes;
}

std::vector<std::string_view> words_of(std::string_view text) {
  int error = 0;
  std::size_t where = 0;
  const std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> pattern(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(kWord), PCRE2_ZERO_TERMINATED,
                    PCRE2_UTF | PCRE2_UCP, &error, &where, nullptr),
      pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> words;
  for (std::size_t at = 0; at < text.size(); at += words.back().size()) {
    if (pcre2_match(pattern.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                    PCRE2_ANCHORED | (at == 0 ? 0 : PCRE2_NO_UTF_CHECK), match.get(),
                    nullptr) < 0) {
      throw ferry::Error(ferry::ErrorCode::kInvalidArgument, "the text is not UTF-8");
    }
    words.push_back(text.substr(at, pcre2_get_ovector_pointer(match.get())[1] - at));
  }
  return words;
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  from_json_file(folder / "vocab.json", [&](const nlohmann::json& vocabulary) {
    for (const auto& [spelling, id] : vocabulary.get<std::map<std::string, int>>())
      ids_[texts_[id] = bytes_from_spelling(spelling)] = id;
    for (int byte = 0; byte < 256; ++byte) {
      if (!ids_.contains({static_cast<char>(byte)}))
        throw std::runtime_error("it has no token for byte " + std::to_string(byte));
    }
  });
  const std::filesystem::path path = folder / "merges.txt";
  std::ifstream merges(path);
  try {
    for (std::string line; std::getline(merges, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (line.empty() || line.starts_with("#version")) continue;
      const std::size_t space = line.find(' ');
      const std::pair pair(bytes_from_spelling(line.substr(0, space)),
                           bytes_from_spelling(line.substr(space + 1)));
      if (space == std::string::npos || !ids_.contains(pair.first + pair.second))
        throw std::runtime_error("'" + line + "' is not a merge of this vocabulary");
      ranks_.emplace(pair, ranks_.size());
    }
  } catch (const std::runtime_error& error) {
    throw bad_file(path, error.what());
  }
  if (ranks_.empty()) throw bad_file(path, "it is missing or empty");
}

std::vector<int> Tokenizer::encode(std::string_view text) const {
  const auto special = ids_.find(std::string(kEndOfText));
  std::vector<int> tokens;
  for (;;) {
    const std::size_t end = special == ids_.end() ? std::string_view::npos : text.find(kEndOfText);
    for (const std::string_view word : words_of(text.substr(0, end))) encode_word(word, tokens);
    if (end == std::string_view::npos) return tokens;
    tokens.push_back(special->second);
    text.remove_prefix(end + kEndOfText.size());
  }
}

void Tokenizer::encode_word(std::string_view word, std::vector<int>& tokens) const {
  std::vector<std::string> parts;
  for (const char byte : word) parts.emplace_back(1, byte);
  for (;;) {
    std::pair best(SIZE_MAX, std::size_t{0});
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
      const auto rank = ranks_.find({parts[i], parts[i + 1]});
      if (rank != ranks_.end()) best = std::min(best, {rank->second, i});
    }
    if (best.first == SIZE_MAX) break;
    parts[best.second] += parts[best.second + 1];
    parts.erase(parts.begin() + best.second + 1);
  }
  for (const std::string& part : parts) tokens.push_back(ids_.at(part));
}

std::string Tokenizer::decode(int token) const {
  const auto found = texts_.find(token);
  return found == texts_.end() ? "\uFFFD" : found->second;
}

}  // namespace gpt2
