// GPT-2's byte-pair encoding.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace gpt2 {

class Tokenizer {
 public:
  /// From vocab.json and merges.txt. Throws `kIo`, naming the file.
  explicit Tokenizer(const std::filesystem::path& folder);

  /// Throws `kInvalidArgument` unless the text is UTF-8.
  std::vector<int> encode(std::string_view text) const;
  /// Bytes, which may be part of a character.
  std::string decode(int token) const;

 private:
  void encode_word(std::string_view word, std::vector<int>& tokens) const;

  std::unordered_map<std::string, int> ids_;
  std::unordered_map<int, std::string> texts_;
  std::map<std::pair<std::string, std::string>, std::size_t> ranks_;
};

}  // namespace gpt2
