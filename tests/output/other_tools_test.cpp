#include <gmock/gmock.h>

#include "examples.h"
#include "formats/folded.h"
#include "formats/json.h"
#include "formats/pprof.h"
#include "formats/saved_result.h"
#include "formats/speedscope.h"
#include "profile/builder.h"
#include "profile/functions.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/profiles.h"
#include "support/results.h"

// The formats as independent programs read them.
namespace bpfsamp::output {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

// The output of a shell command that gets the bytes as a file, "$FILE".
std::string read_with(const std::string& command, const std::string& bytes) {
  const test::TempDir directory;
  const test::Outcome outcome =
      test::shell("export HOME=" + directory.path() + " FILE=" + directory.write("file", bytes) +
                  "; " + command);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome.out;
}

TEST(Jq, FindsTheContractsMembers) {
  if (!test::has_program("jq")) GTEST_SKIP() << "needs jq";
  EXPECT_THAT(
      test::lines_of(read_with(
          R"(jq -c '.version, (.events[0] | (.samples | [.seen, .filtered, .counted, .lost, .lost_by_reason]),
                     (.rows[] | [.key, .samples, .total])), (.events[1].rows[0] | .key, (.hist | del(.buckets)))' $FILE)",
          formats::to_json(test::full_example()))),
      testing::ElementsAre(
          "1", R"([110,7,100,3,{"ring_full":3}])",
          R"([{"comm":"app","stack":["main","work","square"]},50,50000000])",
          R"([{"comm":"app","stack":["main","work"]},40,40000000])",
          R"([{"comm":"reader","stack":["main","do_read_[k]"]},10,10000000])",
          R"({"reg.di":"0xffffffffffffffff"})",
          R"({"count":100,"sum":338350,"min":1,"p50":2500,"p90":8100,"p99":9608,"max":10000})"));
}

TEST(Jq, MayReorderAndIndentAResult) {
  if (!test::has_program("jq")) GTEST_SKIP() << "needs jq";
  const profile::Profile profile = test::full_example();
  EXPECT_TRUE(test::must(formats::parse_saved_result(
                  read_with("jq --sort-keys . $FILE", formats::to_json(profile)))) == profile);
}

TEST(GoPprof, ShowsLinesInlinesLabelsAndEvents) {
  if (!test::has_program("go")) GTEST_SKIP() << "needs go";
  const std::string pprof = formats::to_pprof(test::full_example());
  const std::string top = read_with("go tool pprof -top -lines $FILE", pprof);
  EXPECT_THAT(top, HasSubstr("File: app\nBuild ID: 0123abcd\n"));
  EXPECT_THAT(top, HasSubstr("110 samples seen = 7 filtered + 100 counted + 3 lost"));
  EXPECT_THAT(top, ContainsRegex("50ms +50.00% .* square src/app.c:3 \\(inline\\)"));
  EXPECT_THAT(top, ContainsRegex("20ms +20.00% .* work src/app.c:21"));
  EXPECT_THAT(
      read_with("go tool pprof -top -tagfocus comm=reader -sample_index cpu-clock_samples $FILE",
                pprof),
      ContainsRegex("10 +10.00% .* do_read_\\[k\\]"));
  EXPECT_THAT(read_with("go tool pprof -top -sample_index mem-loads $FILE", pprof),
              ContainsRegex("700 +100% .* 0xffffffffffffffff"));
}

TEST(GoPprof, ShowsNamesWholeWithTheirStartLines) {
  if (!test::has_program("go")) GTEST_SKIP() << "needs go";
  const std::vector<std::string> names = {"<a::Tea as a::Brew>::run", "<a::Ale as a::Brew>::run",
                                          "(anonymous namespace)::run", "main.(*T).run"};
  profile::Builder builder;
  builder.add_event({.name = "cpu-clock", .keys = {"stack"}});
  for (const std::string& name : names) {
    builder.add_row(
        0, {.stack = {builder.intern({.function = builder.intern(name), .start_line = 12})},
            .samples = 1,
            .total = 1});
  }
  const profile::Profile profile = std::move(builder).finish();
  const std::string pprof = formats::to_pprof(profile);
  const std::string top = read_with("go tool pprof -top $FILE", pprof);
  for (const std::string& name : names) EXPECT_THAT(top, HasSubstr(' ' + name + '\n'));
  EXPECT_EQ(read_with("go tool pprof -raw $FILE | grep -c ' s=12'", pprof), "4\n");
  EXPECT_TRUE(test::must(formats::parse_saved_result(pprof)) == profile);
}

TEST(Folded, NoLineEndsInTwoNumbers) {
  const profile::Profile profile = test::known_profile(
      {"comm", "stack"},
      {{{"pool 1"}, "run 2.5", 4}, {{"7"}, "v 1.2.3", 3}, {{"a"}, "f 2x", 2}, {{"a"}, "g 3.", 1}});
  EXPECT_THAT(test::lines_of(formats::to_folded(profile)),
              testing::ElementsAre(R"(pool\x201;run\x202.5 4)", "7;v 1.2.3 3", "a;f 2x 2",
                                   R"(a;g\x203. 1)"));
}

TEST(GoPprof, AcceptsEmptyAndAwkwardProfiles) {
  if (!test::has_program("go")) GTEST_SKIP() << "needs go";
  EXPECT_THAT(read_with("go tool pprof -raw $FILE", formats::to_pprof({})),
              HasSubstr("samples/count"));
  for (uint64_t seed = 0; seed < 8; ++seed) {
    EXPECT_THAT(
        read_with("go tool pprof -raw $FILE", formats::to_pprof(test::random_profile(seed))),
        HasSubstr("Mappings"));
  }
}

TEST(GoPprof, MergesFilesThatStillOpen) {
  if (!test::has_program("go")) GTEST_SKIP() << "needs go";
  const profile::Profile merged = test::must(formats::parse_saved_result(
      read_with("go tool pprof -proto $FILE $FILE", formats::to_pprof(test::full_example()))));
  ASSERT_EQ(merged.events.size(), 2U);
  EXPECT_EQ(merged.events[0].name, "cpu-clock");
  EXPECT_EQ(merged.events[0].rows_total(), 200'000'000U);
  EXPECT_EQ(merged.events[1].rows_total(), 1400U);
  EXPECT_THAT(test::row_texts(merged),
              testing::IsSupersetOf(
                  {"app;[none];main;work;square 100", "reader;[none];main;do_read_[k] 20"}));
}

TEST(GoPprof, AgreesOnGosOwnProfiles) {
  if (!test::has_program("go")) GTEST_SKIP() << "needs go";
  const test::TempDir folder;
  folder.write("main.go", R"go(package main
import ("os"; "runtime"; "runtime/pprof"; "strings")
var kept []string
func main() {
  runtime.MemProfileRate = 1
  for i := 0; i < 1000; i++ { kept = append(kept, strings.Repeat("x", i)) }
  runtime.GC()
  pprof.WriteHeapProfile(os.Stdout)
})go");
  const std::string saved = test::shell("cd " + folder.path() + "; HOME=$PWD go run main.go").out;
  const profile::Profile heap = test::must(formats::parse_saved_result(saved));
  ASSERT_EQ(heap.events.size(), 2U);
  EXPECT_EQ(heap.events[0].name + ' ' + heap.events[0].unit, "alloc_space bytes");
  const profile::Labels labels(heap);
  const profile::FunctionWeight top =
      weigh_functions(heap, heap.events[0], labels, profile::Modules::kTogether).at(0);
  EXPECT_THAT(read_with("go tool pprof -top -unit B -sample_index alloc_space $FILE | tr -s ' ' | "
                        "sed 's/ [0-9.]*%//g'",
                        saved),
              testing::AllOf(HasSubstr(fmt::format(" of {}B total", heap.events[0].rows_total())),
                             HasSubstr(fmt::format("{}B {}B {}", top.self, top.total,
                                                   labels.texts[top.label]))));
}

TEST(Speedscope, HasTheSamplesInOrderOfTime) {
  if (!test::has_program("jq")) GTEST_SKIP() << "needs jq";
  const profile::Profile profile = test::known_profile(
      {"comm", "stack"}, {{{"x"}, "main;a", 0, {}, {1, 0, 3}}, {{"x"}, "main;b", 0, {}, {0, 2}}});
  EXPECT_EQ(
      read_with(
          R"jq(jq -c '.shared.frames as $f | .profiles[] | [.type, .unit, .endValue, .weights, [.samples[] | map($f[.].name) | join(";")]]' $FILE)jq",
          formats::collect([&](formats::Sink& sink) { formats::write_speedscope(profile, sink); })),
      R"(["sampled","none",60,[10,20,30],["x;main;a","x;main;b","x;main;a"]])"
      "\n");
}

TEST(Protoc, DecodesPprofWithItsOwnSchema) {
  const std::string schema = "/usr/share/gocode/src/github.com/google/pprof/proto";
  if (!test::has_program("protoc") || access(schema.c_str(), R_OK) != 0) {
    GTEST_SKIP() << "needs protoc and golang-github-google-pprof-dev";
  }
  const std::string text = read_with(
      "gunzip < $FILE | protoc -I" + schema + " --decode perftools.profiles.Profile profile.proto",
      formats::to_pprof(test::full_example()));
  EXPECT_THAT(text, HasSubstr("  value: 50\n  value: 50000000\n  value: 0\n  value: 0\n"));
  EXPECT_THAT(text, HasSubstr("  address: 8208\n"));
  EXPECT_THAT(text, HasSubstr("time_nanos: 1700000000123456789\nduration_nanos: 2500000000\n"));
}

}  // namespace
}  // namespace bpfsamp::output
