#include <zlib.h>

#include <random>

#include "interop/files_testing.h"

namespace ferry::testing {
namespace {

/// One member of a hand-made archive, whose fields a test may falsify.
struct Member {
  Member(std::string file_name, const std::string& bytes, bool deflates = false)
      : name(std::move(file_name)),
        packed(bytes),
        method(deflates ? Z_DEFLATED : 0),
        size(bytes.size()),
        crc(crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size())) {
    if (!deflates) return;
    uLongf length = compressBound(size);
    packed.resize(length);
    compress(reinterpret_cast<Bytef*>(packed.data()), &length,
             reinterpret_cast<const Bytef*>(bytes.data()), size);
    packed = packed.substr(2, length - 6);  // Without zlib's own header and checksum.
  }

  std::string name;
  std::string packed;
  std::uint64_t method, size, crc, flags = 0;
  std::optional<std::uint64_t> offset;
};

std::string number(std::uint64_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

/// With `is_zip64`, every size and offset is in zip64's fields, as beyond 4 GiB.
std::string zip(const std::vector<Member>& members, bool is_zip64 = false) {
  const auto narrow = [&](std::uint64_t value) { return number(is_zip64 ? UINT32_MAX : value, 4); };
  std::string body, directory;
  for (const Member& member : members) {
    const std::uint64_t offset = member.offset.value_or(body.size());
    const std::string extra = is_zip64 ? number(1, 2) + number(24, 2) + number(member.size, 8) +
                                             number(member.packed.size(), 8) + number(offset, 8)
                                       : "";
    const std::string fields = number(45, 2) + number(member.flags, 2) + number(member.method, 2) +
                               number(0, 4) + number(member.crc, 4) + narrow(member.packed.size()) +
                               narrow(member.size) + number(member.name.size(), 2) +
                               number(extra.size(), 2);
    body.append("PK\3\4").append(fields).append(member.name).append(extra).append(member.packed);
    directory.append("PK\1\2" + number(45, 2))
        .append(fields)
        .append(10, '\0')
        .append(narrow(offset))
        .append(member.name)
        .append(extra);
  }
  std::string end;
  if (is_zip64) {
    end = "PK\6\6" + number(44, 8) + number(45, 2) + number(45, 2) + number(0, 8) +
          number(members.size(), 8) + number(members.size(), 8) + number(directory.size(), 8) +
          number(body.size(), 8) + "PK\6\7" + number(0, 4) +
          number(body.size() + directory.size(), 8) + number(1, 4);
  }
  return body + directory + end + "PK\5\6" + number(0, 4) + number(members.size(), 2) +
         number(members.size(), 2) + narrow(directory.size()) + narrow(body.size()) + number(0, 2);
}

std::string array_of(const std::string& bytes) {
  return npy("'|u1'", "(" + std::to_string(bytes.size()) + ",)", bytes);
}

using Texts = std::map<std::string, std::string>;

Texts texts_of(const std::map<std::string, AnyTensor>& tensors) {
  Texts texts;
  for (const auto& [name, tensor] : tensors) texts[name] = bytes_of(tensor);
  return texts;
}

using Npz = Files;

TEST_F(Npz, TensorsAndViewsComeBackAndCanBeSavedAgain) {
  const auto x = tensor_of(ramp(300'000)).reshaped({1000, 300});
  add_on(open("sim"), x, 1);
  for (const Compression compression : {Compression::kNone, Compression::kDeflate}) {
    save_npz(path,
             {{"x", x},
              {"层/é", x.block({{0, 2}, {0, 2}}).permute({1, 0})},
              {"none", x.slice(0, 0)},
              {"", tensor_of<double>({2.5}).reshaped({})}},
             compression);
    EXPECT_EQ(std::filesystem::file_size(path) < x.size_bytes(),
              compression == Compression::kDeflate);
    const std::string first = read_file(path);
    save_npz(path, load_npz(path), compression);
    EXPECT_TRUE(read_file(path) == first);
    const auto back = load_npz(path);
    ASSERT_EQ(back.size(), 4);
    EXPECT_TRUE(contents(back.at("x").as<int>()) == ramp(300'000, 1));
    EXPECT_EQ(back.at("x").name(), "x");
    EXPECT_EQ(contents(back.at("层/é").as<int>()), (Ints{1, 301, 2, 302}));
    EXPECT_EQ(back.at("none").shape(), Shape({0, 300}));
    EXPECT_EQ(contents(back.at("").as<double>()), std::vector{2.5});
  }
  save_npz(path, {});
  EXPECT_TRUE(load_npz(path).empty());
}

TEST_F(Npz, PlainArraysAreMappedAndAligned) {
  save_npz(path, {{"odd", tensor_of<std::uint8_t>({1})}, {"x", tensor_of(ramp(100'000))}});
  const std::uint64_t before = host().stats().allocated_bytes;
  const auto back = load_npz(path, {.max_unpacked_bytes = 0});
  const auto in = back.at("x").read(host());
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(in.data()) % 64, 0);
  EXPECT_EQ(host().stats().allocated_bytes, before);
}

TEST_F(Npz, TakesWhatOtherProgramsWrite) {
  const std::string fortran =
      npy("{'shape':(2,2),'fortran_order':True,'descr':'>u2'}", "AaCcBbDd and more");
  for (const bool is_zip64 : {false, true}) {
    for (const bool deflates : {false, true}) {
      holding(zip({{"set/", ""},
                   {"set/f.npy", fortran, deflates},
                   {"__MACOSX/set/._f.npy", "attributes", deflates},
                   {".DS_Store", "junk"},
                   {"é.npy", array_of("UTF-8"), deflates},
                   {"\x81\xB0.npy", array_of("DOS"), deflates}},
                  is_zip64));
      EXPECT_EQ(texts_of(load_npz(path)),
                (Texts{{"set/f", "aAbBcCdD"}, {"é", "UTF-8"}, {"ü░", "DOS"}}));
    }
  }
}

TEST_F(Npz, HoldsMoreMembersThanSixteenBitsCount) {
  const auto x = tensor_of(ramp(66'000));
  std::map<std::string, AnyView> views;
  for (int i = 0; i < 66'000; ++i) views.emplace(std::to_string(i), x.slice(i, i + 1));
  save_npz(path, views);
  const std::string bytes = read_file(path);
  EXPECT_EQ(bytes.substr(bytes.rfind("PK\6\6") + 32, 8), number(views.size(), 8));
  const auto back = load_npz(path);
  EXPECT_EQ(back.size(), views.size());
  EXPECT_EQ(contents(back.at("65999").as<int>()), Ints{65'999});
}

TEST_F(Npz, TheLimitCountsAllCompressedArrays) {
  const std::string array = array_of(std::string(1000, 'x'));
  holding(zip({{"a.npy", array, true}, {"b.npy", array, true}, {"c.npy", array}}));
  EXPECT_EQ(load_npz(path, {.max_unpacked_bytes = 2 * array.size()}).size(), 3);
  EXPECT_FERRY_ERROR(load_npz(path, {.max_unpacked_bytes = 2 * array.size() - 1}), kIo,
                     "raise max_unpacked_bytes");
  // Its data is never looked at.
  Member bomb("a.npy", std::string(5 << 20, '\xFF'));
  bomb.method = Z_DEFLATED;
  bomb.size = (std::uint64_t{4} << 30) + 1;
  EXPECT_FERRY_ERROR(load_npz(holding(zip({bomb}, true))), kIo, "over the limit of 4294967296");
}

TEST_F(Npz, ABadArchiveNamesTheFileAndTheCause) {
  const std::string array = array_of("abcdefgh");
  const auto with = [&](bool deflates, const std::function<void(Member&)>& change) {
    Member member("a.npy", array, deflates);
    change(member);
    return zip({{"first.npy", array}, member}, true);
  };
  Member longer("a.npy", array + std::string(1 << 20, '\0'), true);
  longer.size = array.size();
  const std::string good = zip({{"a.npy", array}});
  for (const auto& [bytes, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "not a .npz file"},
           {good.substr(0, good.size() - 30), "truncated or damaged"},
           {std::string(good).replace(good.rfind("PK\1\2"), 1, "?"), "directory is damaged"},
           {std::string(good).replace(good.rfind("a.npy"), 1, "b"), "not where the directory says"},
           {with(false, [](Member& m) { m.packed.back() ^= 1; }),
            "'a.npy': it is damaged: its CRC"},
           {with(true, [](Member& m) { m.crc ^= 1; }), "CRC"},
           {with(true, [](Member& m) { m.packed[0] = '\x07'; }), "compressed data is damaged"},
           {with(true, [](Member& m) { m.packed.resize(9); }), "ends too soon"},
           {with(true, [](Member& m) { ++m.size; }), "less than its stated size"},
           {zip({longer}), "more than its stated size"},
           {with(true, [](Member& m) { m.size = UINT64_MAX; }), "stated size is false"},
           {with(false, [](Member& m) { ++m.size; }), "stated size is false"},
           {with(false, [](Member& m) { m.offset = 10; }), "overlaps another member"},
           {with(false, [](Member& m) { m.offset = UINT64_MAX; }), "truncated"},
           {with(false, [](Member& m) { m.flags = 1; }), "encrypted"},
           {with(true, [](Member& m) { m.method = 12; }), "bzip2"},
           {zip({{"a.npy", array}, {"a.npy", array}}), "'a.npy' is a duplicate"},
           {zip({{"a.npy", npy("'<f8'", "(1000000000000,)", ""), true}}), "truncated"},
           {zip({{"a.npy", npy("'|O'", "(1,)", "")}}), "'a.npy': it holds pickled"},
           {zip({{"a.npy", "something else"}}), "not a .npy file"},
           {zip({{"notes.txt", "text"}}), "no .npy file in it"},
           {zip({{"model/data.pkl", "\x80\2"}}), "PyTorch"},
           {zip({{"model/data/0", ""}, {"model/data.pkl", "\x80\2"}}), "PyTorch"}}) {
    EXPECT_FERRY_ERROR(load_npz(holding(bytes)), kIo, cause);
    EXPECT_FERRY_ERROR(load_npz(path, {.copy = true}), kIo, path);
  }
}

TEST_F(Npz, ADamagedArchiveIsRefusedOrGivesTheRightValues) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string bytes =
        zip({{"a.npy", array_of("abc")}, {"b.npy", array_of("de"), true}}, round % 2 == 0);
    bytes[random() % bytes.size()] = static_cast<char>(random());
    try {
      EXPECT_EQ(texts_of(load_npz(holding(bytes))), (Texts{{"a", "abc"}, {"b", "de"}})) << round;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kIo) << error.what();
    }
  }
}

TEST_F(Npz, AFailedSaveLeavesTheOldFile) {
  const auto x = tensor_of(ramp(3));
  save_npz(path, {{"x", x}});
  EXPECT_FERRY_ERROR(
      save_npz(path, {{"a", x}, {"b", SharedTensor<int>({3})}}, Compression::kDeflate),
      kUninitialized, path);
  EXPECT_FERRY_ERROR(save_npz(path, {{"b", SharedTensor<BFloat16>()}}), kIo, "'b': the format");
  EXPECT_FERRY_ERROR(save_npz(path, {{"\xFF", x}}), kIo, "UTF-8");
  EXPECT_FERRY_ERROR(save_npz(path, {{std::string("a\0b", 3), x}}), kIo, "null");
  EXPECT_FERRY_ERROR(save_npz(path, {{std::string(65'532, 'a'), x}}), kIo, "longer");
  EXPECT_FERRY_ERROR(save_npz(path, {{"__MACOSX/a", x}}), kIo, "__MACOSX");
  EXPECT_EQ(contents(load_npz(path).at("x").as<int>()), ramp(3));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  save_npz(path, {{std::string(65'531, 'a'), x}});
  EXPECT_EQ(load_npz(path).begin()->first.size(), 65'531);
}

}  // namespace
}  // namespace ferry::testing
