#include <sys/stat.h>

#include "interop/files_testing.h"

namespace ferry::testing {
namespace {

namespace fs = std::filesystem;
using Values = std::map<std::string, int>;

constexpr char kFirst[] = "model-00001-of-00002.safetensors";
constexpr char kSecond[] = "model-00002-of-00002.safetensors";

class Shards : public Files {
 protected:
  Shards() {
    save(kFirst, {{"a", 1}, {"b", 2}});
    save(kSecond, {{"c", 3}});
    write_index(kSecond);
  }

  void save(const std::string& file, const Values& values) const {
    Checkpoint checkpoint{{}, {{"format", "pt"}, {"file", file}, {file, "here"}}};
    for (const auto& [name, value] : values) checkpoint.tensors[name] = tensor_of<int>({value});
    save_safetensors(folder / file, checkpoint);
  }

  /// With a byte order mark and CRLF, as an editor on Windows leaves it.
  void write_index(const std::string& home_of_c) const {
    write_file(
        index,
        "\xEF\xBB\xBF{\r\n\"metadata\": {\"total_size\": 12},\r\n\"weight_map\": {\"a\": \"" +
            std::string(kFirst) + R"(", "b": "./)" + kFirst + R"(", "c": ")" + home_of_c +
            "\"}}\r\n");
  }

  static Values load(const fs::path& from) {
    Values values;
    for (const auto& [name, tensor] : load_safetensors(from).tensors)
      values[name] = contents(tensor.as<int>()).at(0);
    return values;
  }

  const std::string index = folder / "model.safetensors.index.json";
  const Values all{{"a", 1}, {"b", 2}, {"c", 3}};
};

TEST_F(Shards, AnIndexOrItsFolderGivesItsShardsAlone) {
  save("consolidated.safetensors", {{"a", 7}, {"z", 8}});
  write_file(folder / "consolidated.safetensors.index.json", "{}");
  EXPECT_EQ(load(index), all);
  EXPECT_EQ(load(folder.path()), all);
  EXPECT_EQ(load(folder / ""), all);
  EXPECT_EQ(load(folder / kSecond), (Values{{"c", 3}}));
  EXPECT_EQ(load_safetensors(index).metadata,
            (decltype(Checkpoint::metadata){
                {"format", "pt"}, {"file", kFirst}, {kFirst, "here"}, {kSecond, "here"}}));
  const fs::path before = fs::current_path();
  fs::current_path(folder.path());
  EXPECT_EQ(load("model.safetensors.index.json"), all);
  fs::current_path(before);
}

TEST_F(Shards, EveryFileMayBeALinkIntoACache) {
  const fs::path snapshot = folder / "snapshots/main";
  fs::create_directories(snapshot);
  fs::create_directory(folder / "blobs");
  int count = 0;
  for (const char* name : {kFirst, kSecond, "model.safetensors.index.json"}) {
    const std::string blob = "blobs/" + std::to_string(++count);
    fs::rename(folder / name, folder / blob);
    fs::create_symlink("../../" + blob, snapshot / name);
  }
  EXPECT_EQ(load(snapshot), all);
  EXPECT_EQ(load(snapshot / "model.safetensors.index.json"), all);
  fs::remove(folder / "blobs/2");
  expect_system_error([&] { load(snapshot); }, ENOENT, snapshot / kSecond);
}

TEST_F(Shards, TheUsualFileComesBeforeAnIndexThatDoesNotNameIt) {
  save("model.safetensors", {{"c", 4}});
  EXPECT_EQ(load(folder.path()), (Values{{"c", 4}}));
  write_index("model.safetensors");
  EXPECT_EQ(load(folder.path()), (Values{{"a", 1}, {"b", 2}, {"c", 4}}));
}

TEST_F(Shards, AnIndexOfAnotherNameIsTakenIfItIsTheOnlyOne) {
  fs::create_directory(folder / "more");
  save("more/c", {{"c", 5}, {"unlisted", 6}});
  write_index("more/c");
  fs::rename(index, folder / "unet.safetensors.index.json");
  EXPECT_EQ(load(folder.path()), (Values{{"a", 1}, {"b", 2}, {"c", 5}, {"unlisted", 6}}));
  write_file(folder / "unet.safetensors.index.fp16.json", "{}");
  EXPECT_FERRY_ERROR(load(folder.path()), kIo, "several indexes");
}

TEST_F(Shards, WithNoIndexANumberedSeriesMustBeWhole) {
  fs::remove(index);
  save("consolidated.safetensors", {{"z", 8}});
  write_file(folder / (std::string("._") + kFirst), "attributes");
  EXPECT_EQ(load(folder.path()), all);
  save("model-00001-of-00003.safetensors", {});
  EXPECT_FERRY_ERROR(load(folder.path()), kIo, "several checkpoints");
  fs::remove(folder / "model-00001-of-00003.safetensors");
  fs::rename(folder / kSecond, folder / "model-00000-of-00002.safetensors");
  EXPECT_EQ(load(folder.path()), all);
  fs::remove(folder / "model-00000-of-00002.safetensors");
  expect_system_error([&] { load(folder.path()); }, ENOENT, folder / kSecond);
}

TEST_F(Shards, WithNoIndexAndNoNumbersAllFilesCount) {
  fs::remove(index);
  fs::rename(folder / kFirst, folder / "encoder.safetensors");
  fs::rename(folder / kSecond, folder / "out-of-range.safetensors");
  EXPECT_EQ(load(folder.path()), all);
  save("encoder.fp16.safetensors", {{"a", 1}});
  EXPECT_FERRY_ERROR(load(folder.path()), kIo, "'a' is in both");
}

TEST_F(Shards, AFolderWithNoneSaysWhatItHas) {
  const fs::path other = folder / "other";
  fs::create_directory(other);
  EXPECT_FERRY_ERROR(load(other), kIo, "no .safetensors file");
  write_file(other / "pytorch_model.bin", "");
  EXPECT_FERRY_ERROR(load(other), kIo, "pytorch_model.bin, but Ferry does not read PyTorch");
  write_file(other / "llama.gguf", "");
  EXPECT_FERRY_ERROR(load(other), kIo, "GGUF");
}

TEST_F(Shards, ABadShardIsNamed) {
  save(kSecond, {{"a", 9}, {"c", 3}});
  EXPECT_FERRY_ERROR(load(index), kIo, std::string("'a' is in both ") + kFirst + " and " + kSecond);
  save(kSecond, {{"d", 3}});
  EXPECT_FERRY_ERROR(load(index), kIo, std::string("puts 'c' in ") + kSecond);
  write_file(folder / kSecond,
             "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
  EXPECT_FERRY_ERROR(load(index), kIo,
                     std::string(kSecond) + ": it is not a safetensors file but a Git LFS");
  fs::remove(folder / kSecond);
  EXPECT_FERRY_ERROR(load(index), kIo, std::string(kSecond) + ": No such file");
  expect_system_error([&] { load(index); }, ENOENT, folder / kSecond);
  ASSERT_EQ(mkfifo((folder / kSecond).c_str(), 0600), 0);
  EXPECT_FERRY_ERROR(load(index), kIo, "a pipe");
  write_index("model.safetensors.index.json");
  EXPECT_FERRY_ERROR(load(index), kIo, "not a safetensors file but JSON");
}

TEST_F(Shards, ABadIndexSaysWhy) {
  for (const std::string& outside :
       {std::string("../x"), std::string("a/../../x"), folder / kSecond, std::string(),
        kSecond + std::string("\\u0000")}) {
    write_index(outside);
    EXPECT_FERRY_ERROR(load(index), kIo, "is not in the index's folder");
  }
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"({"model_type": "llama"})", "no weight_map"},
           {R"({"weight_map": []})", "no weight_map"},
           {R"({"weight_map": {"a": 1}})", "not a string"},
           {R"({"weight_map": {"a": "x", "a": "y"}})", "duplicate"},
           {R"({"weight_map": {"a": )", "the index is not valid JSON"},
           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"}}) {
    write_file(index, text);
    EXPECT_FERRY_ERROR(load(index), kIo, cause);
    EXPECT_FERRY_ERROR(load(folder.path()), kIo, cause);
  }
}

}  // namespace
}  // namespace ferry::testing
