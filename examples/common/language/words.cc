#include "examples/common/language/words.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <map>
#include <memory>

#include "examples/common/language/json_file.h"

namespace language {
namespace {

// GPT-2's definition of a word.
constexpr char kWord[] =
    R"('(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// A byte is spelt as itself if that is a visible character, and otherwise as one from U+0100 on.
const std::array<std::string, 256>& spellings() {
  static const std::array<std::string, 256> kAll = [] {
    std::array<std::string, 256> all;
    for (int byte = 0, hidden = 256; byte < 256; ++byte) {
      const int code = byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173 ? hidden++ : byte;
      all[byte] = code < 128 ? std::string(1, static_cast<char>(code))
                             : std::string{static_cast<char>(0xC0 | code >> 6),
                                           static_cast<char>(0x80 | (code & 63))};
    }
    return all;
  }();
  return kAll;
}

class Pattern {
 public:
  explicit Pattern(const std::string& text) {
    int error = 0;
    std::size_t where = 0;
    code_ = {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                           PCRE2_UTF | PCRE2_UCP, &error, &where, nullptr),
             pcre2_code_free};
    if (!code_) refuse_option("the pattern", text);
  }

  /// The first match from `start` on. If there is none, it is empty and at the end.
  std::pair<std::size_t, std::size_t> find(std::string_view text, std::size_t start) const {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const int result =
        pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start,
                    PCRE2_NOTEMPTY | (start == 0 ? 0 : PCRE2_NO_UTF_CHECK), match.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
    if (result < 0) {
      const bool is_utf8 = result < PCRE2_ERROR_UTF8_ERR21 || result > PCRE2_ERROR_UTF8_ERR1;
      throw ferry::Error(
          ferry::ErrorCode::kInvalidArgument,
          is_utf8 ? "the tokenizer's pattern is too slow for the text" : "the text is not UTF-8");
    }
    const std::size_t* const ends = pcre2_get_ovector_pointer(match.get());
    return {ends[0], ends[1]};
  }

 private:
  std::shared_ptr<pcre2_code> code_;
};

}  // namespace

void require_utf8(std::string_view text) {
  if (!text.empty()) Pattern(".").find(text, 0);
}

std::string bytes_from_spelling(std::string_view spelling) {
  static const auto kBytes = [] {
    std::map<std::string, char, std::less<>> all;
    for (int byte = 0; byte < 256; ++byte) all[spellings()[byte]] = static_cast<char>(byte);
    return all;
  }();
  std::string bytes;
  for (std::size_t i = 0; i < spelling.size(); ++i) {
    const auto pair = kBytes.find(spelling.substr(i, 2));
    const bool is_pair = pair != kBytes.end() && pair->first.size() == 2;
    bytes += is_pair ? pair->second : spelling[i];
    i += is_pair ? 1 : 0;
  }
  return bytes;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  if (from.empty()) return text;
  std::string result;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = text.find(from, done)) != std::string::npos;
       done = at + from.size())
    result.append(text, done, at - done).append(to);
  return result.append(text, done);
}

void WordSplitter::add_normalizer(const nlohmann::json& description) {
  if (description.is_null()) return;
  const nlohmann::json& type = description.at("type");
  if (type == "Sequence") {
    for (const nlohmann::json& part : description.at("normalizers")) add_normalizer(part);
  } else if (type == "Prepend") {
    stages_.emplace_back(
        [start = description.at("prepend").get<std::string>()](
            const std::string& word, bool, Words& words) { words.push_back(start + word); });
  } else if (type == "Replace" && description.at("pattern").contains("String")) {
    stages_.emplace_back(
        [from = description["pattern"]["String"].get<std::string>(),
         to = description.at("content").get<std::string>()](std::string word, bool, Words& words) {
          words.push_back(replaced(std::move(word), from, to));
        });
  } else {
    refuse_option("the normalizer", description);
  }
}

void WordSplitter::add_pre_tokenizer(const nlohmann::json& description) {
  if (description.is_null()) return;
  const nlohmann::json& type = description.at("type");
  if (type == "Sequence") {
    for (const nlohmann::json& part : description.at("pretokenizers")) add_pre_tokenizer(part);
  } else if (type == "Digits") {
    add_isolator(option(description, "individual_digits") == true ? R"(\p{N})" : R"(\p{N}+)");
  } else if (type == "Split") {
    require(description, "behavior", "Isolated");
    require(description, "invert", false);
    const nlohmann::json& pattern = description.at("pattern");
    add_isolator(pattern.contains("Regex")
                     ? pattern["Regex"].get<std::string>()
                     : "\\Q" + pattern.at("String").get<std::string>() + "\\E");
  } else if (type == "ByteLevel") {
    add_byte_level(description);
  } else if (type == "Metaspace") {
    add_metaspace(description);
  } else {
    refuse_option("the pre_tokenizer", type);
  }
}

void WordSplitter::add_isolator(const std::string& pattern) {
  stages_.emplace_back([finder = Pattern(pattern)](const std::string& word, bool, Words& words) {
    for (std::size_t done = 0; done < word.size();) {
      const auto [begin, end] = finder.find(word, done);
      words.push_back(word.substr(done, begin - done));
      words.push_back(word.substr(begin, end - begin));
      done = end;
    }
  });
}

void WordSplitter::add_byte_level(const nlohmann::json& description) {
  if (option(description, "add_prefix_space") == true) {
    stages_.emplace_back([](const std::string& word, bool, Words& words) {
      words.push_back(word.starts_with(' ') ? word : ' ' + word);
    });
  }
  if (option(description, "use_regex") != false) add_isolator(kWord);
  stages_.emplace_back([](const std::string& word, bool, Words& words) {
    std::string& spelt = words.emplace_back();
    for (const unsigned char byte : word) spelt += spellings()[byte];
  });
}

// Older files have add_prefix_space in place of a scheme, and always split.
void WordSplitter::add_metaspace(const nlohmann::json& description) {
  const std::string space = description.at("replacement");
  const std::string scheme = description.value(
      "prepend_scheme", option(description, "add_prefix_space") == false ? "never" : "always");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    refuse_option("prepend_scheme", scheme);
  stages_.emplace_back([space, scheme](std::string word, bool is_first, Words& words) {
    word = replaced(std::move(word), " ", space);
    const bool prepends =
        (scheme == "always" || (scheme == "first" && is_first)) && !word.starts_with(space);
    words.push_back(prepends ? space + word : word);
  });
  if (option(description, "split") != false)
    add_isolator("\\Q" + space + "\\E[^\\Q" + space + "\\E]*");
}

std::vector<std::string> WordSplitter::words_of(std::string_view text, bool is_first) const {
  Words words{std::string(text)};
  std::erase(words, "");
  for (const Stage& stage : stages_) {
    Words next;
    for (std::size_t i = 0; i < words.size(); ++i)
      stage(std::move(words[i]), is_first && i == 0, next);
    std::erase(next, "");
    words = std::move(next);
  }
  return words;
}

}  // namespace language
