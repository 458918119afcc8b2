#include "examples/common/language/tokenizer.h"

#include <algorithm>

#include "examples/common/language/json_file.h"

namespace language {
namespace {

/// Such as "<0x0A>".
std::string token_for_byte(unsigned char byte) {
  constexpr char kDigits[] = "0123456789ABCDEF";
  return {'<', '0', 'x', kDigits[byte / 16], kDigits[byte % 16], '>'};
}

std::string byte_for_token(const std::string& text) {
  for (int byte = 0; text.size() == 6 && text[0] == '<' && byte < 256; ++byte) {
    if (text == token_for_byte(byte)) return {static_cast<char>(byte)};
  }
  return text;
}

/// transformers lets tokenizer_config.json overrule where tokenizer.json puts a space before a
/// text.
nlohmann::json overruled(nlohmann::json description, const nlohmann::json& settings) {
  const nlohmann::json& adds_space = option(settings, "add_prefix_space");
  const nlohmann::json normalizers = option(option(description, "normalizer"), "normalizers");
  nlohmann::json& splitter = description["pre_tokenizer"];
  // Older files of Llama 2's kind say with two normalizers what a Metaspace does.
  if (splitter.is_null() && normalizers.size() == 2 &&
      option(normalizers[0], "type") == "Prepend" &&
      (adds_space == false || option(settings, "legacy") == false)) {
    splitter = {{"type", "Metaspace"},
                {"replacement", normalizers[0].at("prepend")},
                {"prepend_scheme", "first"},
                {"split", false}};
    description["normalizer"] = nullptr;
  }
  if (option(splitter, "type") == "Metaspace" && adds_space == false)
    splitter["prepend_scheme"] = "never";
  if (option(splitter, "type") == "ByteLevel" && !adds_space.is_null())
    splitter["add_prefix_space"] = adds_space;
  return description;
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  const std::filesystem::path whole = folder / "tokenizer.json",
                              more = folder / "tokenizer_config.json";
  const bool has_settings = std::filesystem::exists(more);
  const auto settings =
      !has_settings ? nlohmann::json() : from_json_file(more, [](const nlohmann::json& all) {
        require(all, "split_special_tokens", false);
        return all;
      });
  if (std::filesystem::exists(whole) || !std::filesystem::exists(folder / "vocab.json")) {
    from_json_file(whole,
                   [&](const nlohmann::json& all) { read_description(overruled(all, settings)); });
    return;
  }
  read_two_files(folder);
  try {
    read_settings_of_two_files(settings);
  } catch (const std::exception& error) {
    throw bad_file(more, error.what());
  }
}

// Truncation and padding are left out, as transformers does unless it is asked for them.
void Tokenizer::read_description(const nlohmann::json& description) {
  read_model(description.at("model"));
  splitter_.add_normalizer(option(description, "normalizer"));
  splitter_.add_pre_tokenizer(option(description, "pre_tokenizer"));
  read_post_processor(option(description, "post_processor"));
  read_decoder(option(description, "decoder"));
  for (const nlohmann::json& token : option(description, "added_tokens"))
    add_special(token, token.at("id"), !option(description, "normalizer").is_null());
}

void Tokenizer::add_special(const nlohmann::json& token, const nlohmann::json& id,
                            bool has_normalizer) {
  for (const char* key : {"single_word", "lstrip", "rstrip"}) require(token, key, false);
  if (has_normalizer) require(token, "normalized", false);
  if (id < 0) refuse_option("an added token's id", id);
  if (const std::string text = token.at("content"); !text.empty()) added_[text] = id;
}

void Tokenizer::read_model(const nlohmann::json& model) {
  require(model, "type", "BPE");
  require(model, "dropout", 0);
  require(model, "continuing_subword_prefix", "");
  require(model, "end_of_word_suffix", "");
  joins_unknowns_ = option(model, "fuse_unk") == true;
  falls_back_to_bytes_ = option(model, "byte_fallback") == true;
  prefers_whole_words_ = option(model, "ignore_merges") == true;
  for (const auto& [text, id] : model.at("vocab").items()) pairs_.add_token(text, id);
  for (const nlohmann::json& merge : model.at("merges"))
    merge.is_array() ? pairs_.add_merge(merge.at(0), merge.at(1)) : add_merge(merge);
  if (const nlohmann::json& name = option(model, "unk_token"); !name.is_null())
    unknown_ = pairs_.id_of(name);
}

void Tokenizer::read_post_processor(const nlohmann::json& description) {
  if (description.is_null() || description.at("type") == "ByteLevel") return;
  if (description["type"] == "Sequence") {
    for (const nlohmann::json& part : description.at("processors")) read_post_processor(part);
    return;
  }
  if (description["type"] != "TemplateProcessing")
    refuse_option("the post_processor", description["type"]);
  std::vector<int> opening;
  std::vector<int>* side = &opening;
  for (const nlohmann::json& piece : description.at("single")) {
    if (piece.contains("Sequence")) {
      side = &closing_;
      continue;
    }
    const std::string name = piece.at("SpecialToken").at("id");
    for (const nlohmann::json& id : description.at("special_tokens").at(name).at("ids")) {
      if (id < 0) refuse_option("the id of " + name, id);
      side->push_back(id);
    }
  }
  opening_.insert(opening_.begin(), opening.begin(), opening.end());
}

// Fuse and Strip concern the start of a whole text, and here tokens are decoded one by one.
void Tokenizer::read_decoder(const nlohmann::json& description) {
  if (description.is_null()) return;
  const auto add_replacement = [&](const std::string& from, const std::string& to) {
    decoders_.emplace_back([=](std::string text) { return replaced(std::move(text), from, to); });
  };
  const nlohmann::json& type = description.at("type");
  if (type == "Sequence") {
    for (const nlohmann::json& part : description.at("decoders")) read_decoder(part);
  } else if (type == "ByteLevel") {
    decoders_.emplace_back(bytes_from_spelling);
  } else if (type == "ByteFallback") {
    decoders_.emplace_back(byte_for_token);
  } else if (type == "Metaspace") {
    add_replacement(description.at("replacement"), " ");
  } else if (type == "Replace" && description.at("pattern").contains("String")) {
    add_replacement(description["pattern"]["String"], description.at("content"));
  } else if (type != "Fuse" && type != "Strip") {
    refuse_option("the decoder", type);
  }
}

void Tokenizer::read_two_files(const std::filesystem::path& folder) {
  from_json_file(folder / "vocab.json", [&](const nlohmann::json& vocabulary) {
    for (const auto& [text, id] : vocabulary.get<std::map<std::string, int>>())
      pairs_.add_token(text, id);
  });
  const std::filesystem::path path = folder / "merges.txt";
  std::ifstream merges(path);
  try {
    for (std::string line; std::getline(merges, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (!line.empty() && !line.starts_with("#version")) add_merge(line);
    }
  } catch (const std::runtime_error& error) {
    throw bad_file(path, error.what());
  }
  if (!pairs_.has_merges()) throw bad_file(path, "it is missing or empty");
  // Special tokens have no merge either, so a few tokens without one are allowed.
  if (const std::size_t count = pairs_.count_without_merge(); count > 32)
    throw bad_file(path,
                   "it seems cut short: it makes none of " + std::to_string(count) + " tokens");
  if (const std::optional<int> end = pairs_.id_of("<|endoftext|>")) added_["<|endoftext|>"] = *end;
  if (const std::filesystem::path added = folder / "added_tokens.json";
      std::filesystem::exists(added)) {
    from_json_file(added, [&](const nlohmann::json& ids) {
      for (const auto& [text, id] : ids.items()) add_special({{"content", text}}, id, false);
    });
  }
}

void Tokenizer::read_settings_of_two_files(const nlohmann::json& settings) {
  const nlohmann::json by_bytes{{"type", "ByteLevel"},
                                {"add_prefix_space", option(settings, "add_prefix_space")}};
  splitter_.add_pre_tokenizer(by_bytes);
  read_decoder(by_bytes);
  for (const auto& [id, token] : option(settings, "added_tokens_decoder").items())
    add_special(token, nlohmann::json::parse(id), false);
  for (const auto& [key, side] : {std::pair<std::string, std::vector<int>*>{"bos_token", &opening_},
                                  {"eos_token", &closing_}}) {
    if (option(settings, "add_" + key) != true) continue;
    const nlohmann::json token = settings.value(key, nlohmann::json("<|endoftext|>"));
    const std::string text = token.is_object() ? token.at("content") : token;
    const std::optional<int> id = added_.contains(text) ? added_[text] : pairs_.id_of(text);
    if (!id) refuse_option(key, token);
    side->push_back(*id);
  }
}

void Tokenizer::add_merge(const std::string& line) {
  const std::size_t space = std::min(line.find(' '), line.size());
  pairs_.add_merge(line.substr(0, space), line.substr(std::min(space + 1, line.size())));
}

std::vector<int> Tokenizer::encode(std::string_view text) const {
  require_utf8(text);
  std::vector<int> tokens = opening_;
  std::size_t done = 0;
  const auto encode_until = [&](std::size_t end) {
    for (const std::string& word : splitter_.words_of(text.substr(done, end - done), done == 0))
      encode_word(word, tokens);
  };
  for (std::size_t at = 0; at < text.size(); at = std::max(at + 1, done)) {
    // `added_` is sorted, so of the added tokens that match here, the longest comes last.
    auto longest = added_.end();
    for (auto token = added_.lower_bound(text.substr(at, 1));
         token != added_.end() && token->first[0] == text[at]; ++token) {
      if (text.substr(at).starts_with(token->first)) longest = token;
    }
    if (longest == added_.end()) continue;
    encode_until(at);
    tokens.push_back(longest->second);
    done = at + longest->first.size();
  }
  encode_until(text.size());
  tokens.insert(tokens.end(), closing_.begin(), closing_.end());
  return tokens;
}

// A character that has no token and no stand-in is left out, as transformers does.
void Tokenizer::encode_word(const std::string& word, std::vector<int>& tokens) const {
  if (const std::optional<int> whole = pairs_.id_of(word); whole && prefers_whole_words_)
    return tokens.push_back(*whole);
  std::vector<int> parts;
  for (std::size_t begin = 0, end = 1; begin < word.size(); begin = end++) {
    while (end < word.size() && (word[end] & 0xC0) == 0x80) ++end;
    const std::string character = word.substr(begin, end - begin);
    const auto byte_token = [&](char byte) {
      return pairs_.id_of(token_for_byte(byte)).value_or(-1);
    };
    if (const std::optional<int> id = pairs_.id_of(character)) {
      parts.push_back(*id);
    } else if (falls_back_to_bytes_ && std::ranges::count(character, -1, byte_token) == 0) {
      std::ranges::transform(character, std::back_inserter(parts), byte_token);
    } else if (unknown_ && !(joins_unknowns_ && !parts.empty() && parts.back() == *unknown_)) {
      parts.push_back(*unknown_);
    }
  }
  std::ranges::copy(pairs_.merged(std::move(parts)), std::back_inserter(tokens));
}

std::string Tokenizer::decode(int token) const {
  const auto added =
      std::ranges::find_if(added_, [&](const auto& one) { return one.second == token; });
  if (added != added_.end()) return added->first;
  const std::string* const known = pairs_.text_of(token);
  if (!known) return "\uFFFD";
  std::string text = *known;
  for (const auto& decoder : decoders_) text = decoder(std::move(text));
  return text;
}

}  // namespace language
