// Cutting a text into the words that are encoded one by one, as tokenizer.json describes it.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace language {

/// Throws `kInvalidArgument` unless the text is UTF-8.
void require_utf8(std::string_view text);

/// A byte-level vocabulary spells each byte as a visible character. Other characters stay as they
/// are.
std::string bytes_from_spelling(std::string_view spelling);

std::string replaced(std::string text, std::string_view from, std::string_view to);

class WordSplitter {
 public:
  /// Each takes a normalizer or a pre_tokenizer, or null, and runs after those added before it.
  /// They throw `std::runtime_error` for one that is not implemented.
  void add_normalizer(const nlohmann::json& description);
  void add_pre_tokenizer(const nlohmann::json& description);

  /// `is_first` says whether the text is the start of the whole.
  std::vector<std::string> words_of(std::string_view text, bool is_first) const;

 private:
  using Words = std::vector<std::string>;
  /// Adds what one word becomes.
  using Stage = std::function<void(std::string word, bool is_first, Words& words)>;

  /// Each match is a word, and so is what lies between two.
  void add_isolator(const std::string& pattern);
  void add_byte_level(const nlohmann::json& description);
  void add_metaspace(const nlohmann::json& description);

  std::vector<Stage> stages_;
};

}  // namespace language
