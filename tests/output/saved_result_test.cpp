#include "formats/saved_result.h"

#include <random>

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "examples.h"
#include "formats/folded.h"
#include "formats/gzip.h"
#include "formats/json.h"
#include "formats/pprof.h"
#include "render/table.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/profiles.h"
#include "support/results.h"

namespace bpfsamp::output {
namespace {

using test::must;
using testing::HasSubstr;

std::string refusal_of(std::string_view bytes) {
  return test::error_of(formats::parse_saved_result(bytes));
}

std::string gzipped(std::string_view bytes) {
  return formats::collect([&](formats::Sink& sink) {
    formats::write_gzip(sink, [&](formats::Sink& plain) { plain << bytes; });
  });
}

TEST(SavedResult, LosesNothingInEitherFormat) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const profile::Profile profile = test::random_profile(seed);
    for (const std::string& saved : {formats::to_json(profile), formats::to_pprof(profile)}) {
      const profile::Profile read = must(formats::parse_saved_result(saved));
      ASSERT_EQ(formats::to_json(read), formats::to_json(profile)) << "seed " << seed;
      ASSERT_TRUE(read == profile) << "seed " << seed;
    }
  }
}

// A line break after the bracket keeps a list from the quick reader.
TEST(SavedResult, ReadsPlainListsAsTheParserDoes) {
  std::mt19937 random(3);
  const std::string json = formats::to_json(test::large_profile(20));
  const auto outcome = [](const std::string& text) {
    const Result<profile::Profile> read = formats::parse_saved_result(text);
    return read ? formats::to_json(*read) : "refused";
  };
  for (int round = 0; round < 1000; ++round) {
    constexpr std::string_view kBytes = "\",] 019-.\\\t\xff";
    std::string text = json;
    text[random() % text.size()] = kBytes[random() % kBytes.size()];
    ASSERT_EQ(outcome(text), outcome(absl::StrReplaceAll(text, {{": [", ": [\n"}}))) << round;
  }
  EXPECT_THAT(refusal_of(R"({"events": [{"rows": [{"locations": [1,2,3]?)"),
              HasSubstr("line 1, column 44"));
}

TEST(SavedResult, OpensVersionOneFiles) {
  for (const std::string name : {"version1.json", "version1.pb.gz"}) {
    EXPECT_TRUE(must(formats::load_saved_result(test::source_path("tests/output/data/" + name))) ==
                test::full_example())
        << name;
  }
}

TEST(SavedResult, NeedsOnlyTheMembersOfTheContract) {
  const profile::Profile profile = must(formats::parse_saved_result(R"({"version": 1, "events": [
    {"name": "page-faults", "samples": {"seen": 7102, "filtered": 99, "counted": 7001, "lost": 2},
     "rows": [{"key": {"sym": "main", "reg.di": "0x2a", "stack": ["_start", "fault_[k]"]},
               "samples": 7001, "total": 7001, "added later": [{}]}]}]})"));
  EXPECT_THAT(test::row_texts(profile), testing::ElementsAre("0x2a;main;_start;fault_[k] 7001"));
  EXPECT_TRUE(profile.frames[1].kernel);
  EXPECT_EQ(profile.events[0].samples.lost_total(), 2U);
}

TEST(SavedResult, OpensFilesAsOtherToolsLeaveThem) {
  const profile::Profile profile = test::full_example();
  const std::string json = formats::to_json(profile);
  for (const std::string& bytes :
       {"\xef\xbb\xbf" + json, absl::StrReplaceAll(json, {{"\n", "\r\n"}}), "\n " + json + "\n\n",
        gzipped(json), must(formats::gunzip(formats::to_pprof(profile), kMiB))}) {
    EXPECT_TRUE(must(formats::parse_saved_result(bytes)) == profile);
  }
}

TEST(SavedResult, SaysThatACutFileIsCut) {
  const profile::Profile profile =
      test::known_profile({"comm", "stack"}, {{{"é\n"}, "main;f_[k]", 2, {5}}});
  const std::string pprof = formats::to_pprof(profile);
  for (const std::string& whole :
       {std::string(trim(formats::to_json(profile))), pprof, must(formats::gunzip(pprof, kMiB))}) {
    for (size_t size = 2; size < whole.size(); ++size) {
      ASSERT_THAT(refusal_of(whole.substr(0, size)), HasSubstr("cut short")) << size;
    }
  }
}

TEST(SavedResult, NamesWhatIsWrongWithAForeignFile) {
  const std::string json = formats::to_json(test::full_example());
  const auto changed = [&](const char* from, const char* to) {
    return absl::StrReplaceAll(json, {{from, to}});
  };
  std::string bad_checksum = gzipped(json);
  bad_checksum[bad_checksum.size() - 6] ^= 1;
  const std::pair<std::string, const char*> cases[] = {
      {"", "empty"},
      {"main;work 12\nmain;rest\n", "line 2 does not end in a space and a whole number: main;rest"},
      {"a;b 1 2\na;c 3 4\n", "ends in two numbers"},
      {"a;b 1.5\n", "line 1"},
      {gzipped("<!DOCTYPE html>"), "neither JSON"},
      {"PERFILE2", "perf report"},
      {"\xff\xfe{", "UTF-16"},
      {"\x0a\x04\x08\x01\x10\x02", "damaged"},
      {R"({"name": "left-pad", "version": "1.3.0"})", "not a result of bpfsamp"},
      {R"({"version": 2, "events": [{"rows": [{}]}]})", "format version 2"},
      {"{\n  \"version\": 1,,", "line 2, column 16"},
      {"{\"a\":" + std::string(100000, '['), "limit of 32 levels"},
      {bad_checksum, "damaged"},
      {json + json, "not valid JSON"},
      {changed("\"samples\": 50", "\"samples\": -50"), "\"samples\""},
      {changed("\"comm\": \"app\"", "\"comm\": 1"), "\"comm\""},
      {changed("\"comm\": \"app\"", "\"cpu\": \"1\""), "\"keys\""},
      {changed("\"locations\": [1,0]", "\"locations\": [1,99]"), "\"locations\""},
  };
  for (const auto& [bytes, cause] : cases) EXPECT_THAT(refusal_of(bytes), HasSubstr(cause));
}

TEST(SavedResult, RefusesSlicesThatDoNotAddUp) {
  const std::string json =
      formats::to_json(test::known_profile({"stack"}, {{{}, "f", 0, {}, {0, 0, 5, 6}}}));
  ASSERT_THAT(json, HasSubstr("\"slices\": [-2,5,6]"));
  for (const char* slices : {"[-2,5,7]", "[-200,5,6]", "[0,11]", "[]"})
    EXPECT_THAT(refusal_of(absl::StrReplaceAll(json, {{"[-2,5,6]", slices}})), HasSubstr("slices"))
        << slices;
}

TEST(Folded, OpensAsPeopleSaveIt) {
  for (const std::string& text : std::vector<std::string>{
           "{main};do it;read_[k] 3\n{main};x 2\n{main};do it;read_[k] 4\n",
           "\xef\xbb\xbf{main};do it;read_[k] 7\r\n\r\n{main};x 2\r\n",
           "# made by a script\n  {main}; do it ;read_[k]\t7  \n{main};x_[j] 2.0\nidle 0",
           gzipped("{main};do it;read_[k] 7\r{main};x_[i] 2\r")}) {
    const profile::Profile profile = must(formats::parse_saved_result(text));
    EXPECT_THAT(test::row_texts(profile),
                testing::ElementsAre("{main};do it;read_[k] 7", "{main};x 2"))
        << text;
    EXPECT_EQ(profile.events[0].samples, (profile::Accounting{.seen = 9, .counted = 9}));
  }
  EXPECT_THAT(
      render::to_table(must(formats::parse_saved_result("run (app.py:3);total (cart.py:12) 5\n"))),
      testing::ContainsRegex("total +cart.py:12 +run"));
}

TEST(Folded, ReadsBackWhatItWrote) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const std::string folded = formats::to_folded(test::random_profile(seed));
    uint64_t samples = 0;
    for (const std::string& line : test::lines_of(folded))
      samples += std::stoull(line.substr(line.rfind(' ')));
    const Result<profile::Profile> read = formats::parse_saved_result("x 1\n" + folded);
    ASSERT_EQ(test::error_of(read), "no error") << seed;
    EXPECT_EQ(read->events[0].rows_total(), samples + 1) << seed;
  }
}

TEST(SavedResult, StopsUnpackingAtTheLimit) {
  EXPECT_THAT(test::error_of(formats::gunzip(gzipped(std::string(3 * kMiB, ' ')), 2 * kMiB)),
              HasSubstr("more than the limit of 2 MiB"));
}

TEST(SavedResult, ReadsLittleOfAFileThatItRefuses) {
  const test::TempDir directory;
  const std::string huge = directory.write("huge.json", "{");
  ASSERT_EQ(truncate(huge.c_str(), 3000 * kMiB), 0);
  EXPECT_THAT(test::error_of(formats::load_saved_result(huge)), HasSubstr("limit of 2048 MiB"));
  EXPECT_THAT(test::error_of(formats::load_saved_result("/dev/zero")), HasSubstr("neither JSON"));
}

TEST(SavedResult, ShowsOrExplainsADamagedFile) {
  std::mt19937 random(4);
  const profile::Profile profile = test::full_example();
  for (const std::string& whole :
       {formats::to_json(profile), must(formats::gunzip(formats::to_pprof(profile), kMiB))}) {
    for (int round = 0; round < 150; ++round) {
      std::string bytes = whole;
      bytes[random() % bytes.size()] = whole[random() % whole.size()];
      const Result<profile::Profile> read = formats::parse_saved_result(bytes);
      ASSERT_THAT(read ? render::to_table(*read) : read.error().cause,
                  testing::ContainsRegex("ample|it |its |missing"));
    }
  }
}

TEST(Report, RendersAndComparesWithoutPrivileges) {
  const test::TempDir directory;
  const std::string json = test::source_path("tests/output/data/version1.json");
  const test::Outcome saved = test::run_bpfsamp({"report", json, "-o", directory / "a.PB.GZ"});
  ASSERT_EQ(saved.status, 0) << saved.err;
  const std::string without_privileges =
      geteuid() == 0 ? "setpriv --bounding-set=-all --inh-caps=-all " : "";
  EXPECT_EQ(test::shell(without_privileges + test::build_path("bpfsamp") +
                        " report - --format JSON < " + directory / "a.PB.GZ")
                .out,
            formats::to_json(test::full_example()));
  EXPECT_THAT(test::run_bpfsamp({"report", json, "--base", directory / "a.PB.GZ"}).out,
              HasSubstr("cpu-clock · total +0.0%"));
}

TEST(Report, TellsMistakesFromFailures) {
  const test::TempDir directory;
  const std::string cut = directory.write("cut.json", "{\"version\": 1");
  const std::string kept = directory.write("kept.html", "earlier");
  const test::Outcome outcome = test::run_bpfsamp({"report", cut, "-o", kept});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr(cut + ": it is cut short"));
  EXPECT_EQ(must(read_file(kept)), "earlier");
  EXPECT_EQ(test::run_bpfsamp({"report"}).status, 2);
}

}  // namespace
}  // namespace bpfsamp::output
