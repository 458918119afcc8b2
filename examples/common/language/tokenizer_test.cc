// On made-up vocabularies. check_against_transformers.py compares real ones.
#include "examples/common/language/tokenizer.h"

#include <nlohmann/json.hpp>

#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace language {
namespace {

using namespace ferry::testing;
using nlohmann::json;

class Tokenizers : public ::testing::Test {
 protected:
  /// Each byte's number is itself.
  static json byte_vocabulary() {
    json vocabulary{{"ab", 256}, {"Ġab", 257}, {"<|endoftext|>", 258}, {"12", 259}};
    for (int byte = 0, hidden = 256; byte < 256; ++byte) {
      const int code = byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173 ? hidden++ : byte;
      vocabulary[code < 128 ? std::string(1, code)
                            : std::string{static_cast<char>(0xC0 | code >> 6),
                                          static_cast<char>(0x80 | (code & 63))}] = byte;
    }
    return vocabulary;
  }

  static json of_bytes() {
    json all = json::parse(R"({"model": {"type": "BPE", "merges": [["a", "b"], "Ġ ab", "1 2"]},
      "added_tokens": [{"id": 258, "content": "<|endoftext|>"}, {"id": 300, "content": "<|"}],
      "pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"}})");
    all["model"]["vocab"] = byte_vocabulary();
    return all;
  }

  Tokenizer from(const json& description) const {
    write_file(folder / "tokenizer.json", description.dump());
    return Tokenizer(folder.path());
  }

  const TemporaryFolder folder;
};

TEST_F(Tokenizers, GiveTheSameFromOneFileOrFromTwo) {
  write_file(folder / "vocab.json", byte_vocabulary().dump());
  write_file(folder / "merges.txt", "#version: 0.2\r\na b\r\nĠ ab\r\n");
  for (const Tokenizer& tokenizer : {Tokenizer(folder.path()), from(of_bytes())}) {
    EXPECT_EQ(tokenizer.encode("ab  ab1é<|endoftext|>\n"),
              (Ints{256, 32, 257, '1', 0xC3, 0xA9, 258, '\n'}));
    EXPECT_EQ(tokenizer.decode(257), " ab");
    EXPECT_EQ(tokenizer.decode(0xC3), "\xC3");
    EXPECT_FERRY_ERROR(tokenizer.encode("a\xFF"), kInvalidArgument, "UTF-8");
  }
}

TEST_F(Tokenizers, FollowTheirSettings) {
  write_file(folder / "vocab.json", byte_vocabulary().dump());
  write_file(folder / "merges.txt", "a b\nĠ ab\n");
  write_file(folder / "added_tokens.json", R"({"<y>": 301})");
  write_file(folder / "tokenizer_config.json", R"({"add_prefix_space": true, "add_bos_token": true,
      "added_tokens_decoder": {"300": {"content": "<x>"}}})");
  EXPECT_EQ(Tokenizer(folder.path()).encode("ab<x><y>"), (Ints{258, 257, 300, 301}));
  EXPECT_EQ(from(of_bytes()).encode("ab"), Ints{257});

  const json of_characters = json::parse(R"({
      "model": {"type": "BPE", "vocab": {"_": 0, "a": 1}, "merges": []},
      "added_tokens": [{"id": 2, "content": "<s>"}],
      "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "_"},
          {"type": "Replace", "pattern": {"String": " "}, "content": "_"}]}})");
  for (const auto& [settings, expected] :
       std::map<std::string, Ints>{{"{}", {0, 1, 2, 0, 1}},
                                   {R"({"legacy": false})", {0, 1, 2, 1}},
                                   {R"({"add_prefix_space": false})", {1, 2, 1}}}) {
    write_file(folder / "tokenizer_config.json", settings);
    EXPECT_EQ(from(of_characters).encode("a<s>a"), expected) << settings;
  }
  write_file(folder / "tokenizer_config.json", R"({"split_special_tokens": true})");
  EXPECT_FERRY_ERROR(from(of_bytes()), kIo, "split_special_tokens");
}

TEST_F(Tokenizers, RefuseMergesThatAreCutShort) {
  json vocabulary = byte_vocabulary();
  for (char second = 'A'; second <= 'z'; ++second)
    vocabulary[std::string{'x', second}] = 300 + second;
  write_file(folder / "vocab.json", vocabulary.dump());
  write_file(folder / "merges.txt", "a b\n");
  EXPECT_FERRY_ERROR(Tokenizer(folder.path()), kIo, "cut short");
}

TEST_F(Tokenizers, SplitAndWrapAsTheFileSays) {
  json all = of_bytes();
  EXPECT_EQ(from(all).encode("123<|"), (Ints{259, '3', 300}));
  all["pre_tokenizer"] = json::parse(R"({"type": "Sequence", "pretokenizers": [
      {"type": "Digits", "individual_digits": true}, {"type": "ByteLevel"}]})");
  EXPECT_EQ(from(all).encode("12 ab"), (Ints{'1', '2', 257}));
  all["pre_tokenizer"] = json::parse(R"({"type": "Sequence", "pretokenizers": [
      {"type": "Split", "pattern": {"Regex": "\\p{N}{1,2}"}, "behavior": "Isolated"},
      {"type": "ByteLevel", "use_regex": false}]})");
  all["post_processor"] = json::parse(R"({"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}], "special_tokens": {"s": {"ids": [258]}}})");
  all["model"]["vocab"]["xyz"] = 260;
  all["model"]["ignore_merges"] = true;
  EXPECT_EQ(from(all).encode("xyz312"), (Ints{258, 260, '3', '1', '2'}));
}

TEST_F(Tokenizers, MergeCharactersAndFallBackToBytes) {
  json all =
      json::parse(R"({"model": {"byte_fallback": true, "unk_token": "<unk>", "fuse_unk": true,
      "vocab": {"<unk>": 0, "▁": 1, "a": 2, "▁a": 3, "<0x0A>": 4}, "merges": ["▁ a"]},
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"},
      {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}]}})");
  const Ints expected{3, 2, 3, 4, 0, 1};
  EXPECT_EQ(from(all).encode("aa a\néé "), expected);
  EXPECT_EQ(from(all).decode(3) + from(all).decode(4), " a\n");
  all["normalizer"] = nullptr;
  all["pre_tokenizer"] = {{"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", "first"}};
  EXPECT_EQ(from(all).encode("aa a\néé "), expected);
}

TEST_F(Tokenizers, NameWhatTheyDoNotImplement) {
  for (const auto& [change, name] : std::map<std::string, std::string>{
           {R"({"model": {"type": "Unigram"}})", "Unigram"},
           {R"({"model": {"dropout": 0.1}})", "dropout"},
           {R"({"normalizer": {"type": "NFKC"}})", "NFKC"},
           {R"({"pre_tokenizer": {"type": "Whitespace"}})", "Whitespace"},
           {R"({"decoder": {"type": "WordPiece"}})", "WordPiece"},
           {R"({"post_processor": {"type": "BertProcessing"}})", "BertProcessing"},
           {R"({"added_tokens": [{"id": 1, "content": "x", "lstrip": true}]})", "lstrip"},
           {R"({"model": {"merges": ["x y"]}})", "'x y' is not a merge"}}) {
    json all = of_bytes();
    all.merge_patch(json::parse(change));
    EXPECT_FERRY_ERROR(from(all), kIo, name);
  }
  EXPECT_FERRY_ERROR(Tokenizer(folder / "absent"), kIo, "tokenizer.json: it is missing");
}

}  // namespace
}  // namespace language
