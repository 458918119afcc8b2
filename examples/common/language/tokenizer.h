// Turning text into a model's tokens, and back.
#pragma once

#include <filesystem>
#include <map>

#include "examples/common/language/byte_pairs.h"
#include "examples/common/language/words.h"

namespace language {

/// Byte-pair encodings: of bytes, as GPT-2 and Llama 3 have, and of characters, as Llama 2 has.
class Tokenizer {
 public:
  /// From tokenizer.json, or else from GPT-2's vocab.json and merges.txt, with what
  /// tokenizer_config.json says of them. Throws `kIo`, naming the file, and the option if it is one
  /// that is not implemented.
  explicit Tokenizer(const std::filesystem::path& folder);

  /// With the tokens that the model wants around a text. Throws `kInvalidArgument` unless the text
  /// is UTF-8.
  std::vector<int> encode(std::string_view text) const;
  /// Bytes, which may be part of a character.
  std::string decode(int token) const;

 private:
  void read_description(const nlohmann::json& description);
  void read_model(const nlohmann::json& model);
  void read_post_processor(const nlohmann::json& description);
  void read_decoder(const nlohmann::json& description);
  void read_two_files(const std::filesystem::path& folder);
  void read_settings_of_two_files(const nlohmann::json& settings);
  void add_special(const nlohmann::json& token, const nlohmann::json& id, bool has_normalizer);
  void add_merge(const std::string& line);
  void encode_word(const std::string& word, std::vector<int>& tokens) const;

  WordSplitter splitter_;
  BytePairs pairs_;
  /// These are found in the text before it is split.
  std::map<std::string, int, std::less<>> added_;
  std::vector<int> opening_, closing_;
  std::optional<int> unknown_;
  bool joins_unknowns_ = false;
  bool falls_back_to_bytes_ = false;
  bool prefers_whole_words_ = false;
  std::vector<std::function<std::string(std::string)>> decoders_;
};

}  // namespace language
