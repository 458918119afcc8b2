// FERRY_TRACE and FERRY_REPORT, which are read once, so each test runs a process of its own.
#include <sys/resource.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

const std::string kName = "a \"quoted\"\n\\name\xFF";
constexpr int kReadLine = __LINE__ + 9;

void bounce_and_exit() {
  const Device device = open("sim:0");
  device.set_memory_budget(256);
  const auto x = tensor_of(ramp(16), kName);
  const auto y = tensor_of(ramp(16), "y");
  for (int i = 0; i < 3; ++i) {
    add_on(device, x, 1);
    x.slice(4, 8).read_write(host()).release();
  }
  touch(y, device);
  trace_note("a note");
  device.synchronize();
  std::exit(0);
}

TEST(Trace, SaysWhatMovedAndWhy) {
  const std::string path = ::testing::TempDir() + "/ferry-trace.json";
  const ScopedVariable trace("FERRY_TRACE", path);
  EXPECT_EXIT(bounce_and_exit(), ::testing::ExitedWithCode(0), "^$");

  std::map<std::string, std::vector<nlohmann::json>> by_name;
  for (const auto& event : nlohmann::json::parse(read_file(path)))
    by_name[event["name"]].push_back(event);
  const nlohmann::json download = by_name["transfer sim:0 -> native:0"].at(0)["args"];
  EXPECT_EQ(download["tensor"], "a \"quoted\"\n\\name\uFFFD");
  EXPECT_EQ(download["range"], nlohmann::json({16, 32}));
  EXPECT_EQ(download["route"], "sim:0 -> native:0");
  EXPECT_EQ(download["line"], "tests/trace_test.cc:" + std::to_string(kReadLine));
  // Each is on the thread that enqueued it, and on its stream.
  EXPECT_EQ(by_name["transfer native:0 -> sim:0"].size(), 2 * 4);
  EXPECT_EQ(by_name["eviction sim:0"].size(), 1);
  EXPECT_EQ(by_name["note a note"].size(), 1);
  EXPECT_GE(by_name["wait sim:0"].size(), 1);
}

constexpr int kCaptureLine = __LINE__ + 4;
void launch_a_graph_and_exit() {
  const Device device = open("sim:0");
  const auto x = tensor_of(ramp(64)), y = tensor_of(ramp(64));
  const Graph graph = Graph::capture(device, [&] { add_on(device, x, 1), add_on(device, y, 1); });
  graph.launch(device);
  device.set_memory_budget(256);
  graph.launch(device);
  device.synchronize();
  std::exit(0);
}

TEST(Trace, ShowsAGraphAndItsParts) {
  const std::string path = ::testing::TempDir() + "/ferry-graph-trace.json";
  const ScopedVariable trace("FERRY_TRACE", path);
  EXPECT_EXIT(launch_a_graph_and_exit(), ::testing::ExitedWithCode(0), "^$");
  std::map<std::string, nlohmann::json> by_name;
  for (const auto& event : nlohmann::json::parse(read_file(path))) by_name[event["name"]] = event;
  const auto line = [](int number) { return "tests/trace_test.cc:" + std::to_string(number); };
  const std::string name = "graph of " + line(kCaptureLine);
  EXPECT_EQ(by_name[name]["args"]["line"], line(kCaptureLine + 1));
  EXPECT_EQ(by_name[name + ", part 2 of 2"]["args"]["line"], line(kCaptureLine + 3));
}

TEST(Trace, ThatCannotBeWrittenIsAnError) {
  const ScopedVariable trace("FERRY_TRACE", "/dev/null/trace.json");
  expect_in_new_process([] { EXPECT_FERRY_ERROR(open("sim"), kIo, "FERRY_TRACE: cannot write"); });
}

TEST(Trace, OnAFullDiskIsAnError) {
  const ScopedVariable trace("FERRY_TRACE", "/dev/full");
  expect_in_new_process([] { EXPECT_FERRY_ERROR(open("auto"), kIo, "/dev/full: No space left"); });
}

void outgrow_the_file_and_exit(int notes) {
  std::signal(SIGXFSZ, SIG_IGN);
  const rlimit limit{1000, 1000};
  setrlimit(RLIMIT_FSIZE, &limit);
  for (int i = 0; i < notes; ++i) trace_note("a note");
  bounce_and_exit();
}

TEST(Trace, ThatIsCutShortSaysSoOnce) {
  const ScopedVariable trace("FERRY_TRACE", ::testing::TempDir() + "/ferry-short.json");
  // The first is written only at exit, and the second also on the way.
  for (const int notes : {0, 3000}) {
    EXPECT_EXIT(outgrow_the_file_and_exit(notes), ::testing::ExitedWithCode(0),
                "^FERRY_TRACE: cannot write [^\n]*: File too large; the trace is incomplete\n$");
  }
}

TEST(Report, ShowsBytesWaitsAndBounces) {
  const ScopedVariable report("FERRY_REPORT", "1");
  EXPECT_EXIT(bounce_and_exit(), ::testing::ExitedWithCode(0),
              "3 x +96 bytes  native:0 -> sim:0 +a \"quoted\"\\?.*The host waited: [0-9]+ us.*"
              "Tensors that bounce.*3 x +[0-9]+ bytes  native:0 <-> sim:0 .*1 x  a note");
}

TEST(Report, TakesTheUsualWordsForOn) {
  for (const char* word : {"true", "ON", "yes"}) {
    const ScopedVariable report("FERRY_REPORT", word);
    EXPECT_EXIT(bounce_and_exit(), ::testing::ExitedWithCode(0), "Ferry's report") << word;
  }
}

TEST(TraceAndReport, TakeTheUsualWordsForOff) {
  for (const char* word : {"", "0", "false", "False", "no", "OFF"}) {
    const ScopedVariable report("FERRY_REPORT", word);
    const ScopedVariable trace("FERRY_TRACE", word);
    EXPECT_EXIT(bounce_and_exit(), ::testing::ExitedWithCode(0), "^$") << word;
    EXPECT_FALSE(std::filesystem::exists(word)) << word;
  }
}

}  // namespace
}  // namespace ferry::testing
