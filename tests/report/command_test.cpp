#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/arch.h"
#include "base/files.h"
#include "base/time.h"
#include "formats/json.h"
#include "formats/saved_result.h"
#include "support/paths.h"
#include "support/profiles.h"
#include "support/report.h"
#include "support/results.h"

namespace bpfsamp::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class InFolder : public testing::Test {
 protected:
  Outcome in_folder(const std::string& script) const {
    return shell(fmt::format("cd {}; PATH={}:$PATH; {}", folder_.path(), build_path(""), script));
  }
  std::string out_of(const std::string& script) const {
    const Outcome outcome = in_folder(script);
    EXPECT_EQ(outcome.status, 0) << script << '\n' << outcome.err;
    return outcome.out;
  }
  ReportEvent asked(const std::string& options) const {
    return parse_report(out_of("bpfsamp report p.json --format json " + options)).at(0);
  }

  const TempDir folder_;
};

class Recorded : public InFolder {
 protected:
  void SetUp() override {
    SKIP_UNLESS_SAMPLING();
    if (!has_program("gcc")) GTEST_SKIP() << "needs gcc";
    out_of("cp " + source_path("tests/report/programs/phases.c") +
           " . && gcc -O1 -g -pthread phases.c -o phases");
  }
  void record(const std::string& options = "") const {
    out_of("bpfsamp run -e cpu-clock -o p.json " + options + " -- ./phases 200 200 400");
  }
};

TEST_F(Recorded, TellsTimesAndThreadsApart) {
  record();
  const profile::Profile saved = must(formats::load_saved_result(folder_ / "p.json"));
  EXPECT_LE(saved.slice_ns, 100'000'000U);
  EXPECT_EQ(saved.runs, 1U);
  // The pause between the two threads is longer than a slice, however long they took.
  std::map<std::string, std::pair<uint64_t, uint64_t>> times;
  for (const profile::Row& row : saved.events[0].rows) {
    auto& [first, last] =
        times.try_emplace(saved.strings[saved.frames[row.stack.back()].function], UINT64_MAX, 0)
            .first->second;
    first = std::min(first, row.slices.front().start_ns);
    last = std::max(last, row.slices.back().start_ns);
  }
  ASSERT_GE(times["collect"].first, times["divide"].second + (2 * saved.slice_ns));
  const uint64_t between_ns = times["collect"].first - saved.slice_ns - saved.start_unix_ns;
  const Tally all = asked("--by sym").by("sym");
  EXPECT_NEAR(all.at("divide"), 200, 40);
  Tally early = asked(fmt::format("--by sym --time ..{}ns", between_ns)).by("sym");
  EXPECT_EQ(early["divide"], all.at("divide"));
  EXPECT_EQ(early["collect"], 0U);

  const Tally threads = asked("--by tid --focus collect").by("tid");
  ASSERT_EQ(threads.size(), 1U);
  Tally its = asked("--by sym --filter 'tid == " + threads.begin()->first + "'").by("sym");
  EXPECT_EQ(its["collect"], all.at("collect"));
  EXPECT_EQ(its["divide"], 0U);
  EXPECT_THAT(out_of("bpfsamp report p.json --format folded"), testing::StartsWith("phases;"));
}

// Its work is set in CPU time, so the truth is known on any machine. The kernel's work does change
// with the machine's load.
TEST_F(Recorded, TheSameProgramFlagsNothingAndAFifthMoreIsFound) {
  const auto flagged_since_the_last_run = [this](int milliseconds) {
    out_of(
        fmt::format("touch p.json; mv p.json old.json; bpfsamp run -e cpu-clock -F 7993 -o p.json "
                    "-- ./phases {} 100 0",
                    milliseconds));
    return in_folder(
               R"sh(bpfsamp report p.json --base old.json --filter 'mode == "user"' --format json |
                        sed -n 's/.*"function": "\([^"]*\)".*"significant": true.*/\1/p')sh")
        .out;
  };
  flagged_since_the_last_run(150);
  int alarms = 0;
  for (int pair = 0; pair < 20; ++pair) alarms += flagged_since_the_last_run(150).empty() ? 0 : 1;
  EXPECT_LE(alarms, 1);
  EXPECT_EQ(flagged_since_the_last_run(180), "divide\n");
}

TEST_F(InFolder, AKeyThatComesOnceIsInTheSliceOfItsOwnClock) {
  SKIP_UNLESS_SAMPLING();
  out_of(fmt::format("bpfsamp run -e uprobe:{0}:tell --by arg0 --slice 100ms -o p.json {0}",
                     build_path("tests/report/clock_reader")));
  const profile::Profile saved = must(formats::load_saved_result(folder_ / "p.json"));
  ASSERT_EQ(saved.events[0].rows.size(), 500U);
  const auto is_right = [&saved](const profile::Row& row) {
    return parse_number(saved.strings[row.key[0]]).value() * 1000 - row.slices.at(0).start_ns <
           saved.slice_ns;
  };
  EXPECT_GE(std::ranges::count_if(saved.events[0].rows, is_right), 350);
}

TEST_F(Recorded, AnnotatesAsObjdumpAndTheSourceHaveIt) {
  record("-o p.pb.gz -o p.html");
  const std::string table = out_of("bpfsamp report p.json --focus divide --annotate divide");
  EXPECT_THAT(table, ContainsRegex("(9[0-9].[0-9]|100.0)%[ 0-9.%>]* 18 +for .*The hot line"));
  EXPECT_EQ(out_of("bpfsamp report p.pb.gz --focus divide --annotate divide"), table);
  EXPECT_THAT(must(read_file(folder_ / "p.html")), HasSubstr("The hot line"));
  if (kHostArch != Arch::kX86 || !has_program("objdump") || !has_program("jq"))
    GTEST_SKIP() << "the rest needs x86, objdump and jq";
  EXPECT_EQ(
      out_of("bpfsamp report p.json --annotate divide --format json | jq -r "
             "'.annotations[0].instructions[].offset'"),
      out_of(
          R"(objdump --disassemble=divide --no-show-raw-insn phases | sed -n 's/^ *\([0-9a-f]*\):\t.*/0x\1/p')"));
  EXPECT_THAT(table, ContainsRegex("18 +\\+0x[0-9a-f]+ +div r"));
}

TEST_F(Recorded, NeverShowsCodeThatHasChanged) {
  record();
  const std::string annotate = "; bpfsamp report p.json --annotate divide";
  const auto lacks_source = Not(HasSubstr("The hot line"));
  EXPECT_THAT(out_of("cp -p phases.c kept.c; mv phases.c gone.c" + annotate),
              AllOf(HasSubstr("phases.c is missing"), HasSubstr("+0x0")));
  EXPECT_THAT(out_of("cp -p kept.c phases.c" + annotate),
              AllOf(HasSubstr("phases.c has changed since the recording"), lacks_source));
  EXPECT_THAT(out_of("sed -i '1i\\\\' phases.c" + annotate),
              AllOf(HasSubstr("phases.c has changed since"), lacks_source));
  EXPECT_THAT(
      out_of("gcc -O2 -g -pthread phases.c -o phases" + annotate),
      AllOf(ContainsRegex(
                "phases has changed: its build ID was [0-9a-f]{40}, and is [0-9a-f]{40} now"),
            lacks_source, Not(HasSubstr(" +0x0 ")), ContainsRegex("% +18\n")));
  EXPECT_THAT(out_of("rm phases" + annotate), HasSubstr("phases is missing; its build ID was"));
}

TEST_F(Recorded, DoesNotShowAPrivateFileThatAnotherUsersProgramNames) {
  out_of("chmod 600 phases.c; chown nobody phases");
  record();
  EXPECT_THAT(out_of("bpfsamp report p.json --annotate divide"),
              AllOf(HasSubstr("may be private"), Not(HasSubstr("The hot line"))));
}

TEST_F(Recorded, NamesOffsetsAlikeWhileSamplingAndAfterwards) {
  record("--by symoff,stack --filter 'sym == \"divide\"'");
  const Tally sampled = asked("--by symoff").by("symoff");
  ASSERT_THAT(sampled,
              testing::Contains(testing::Key(testing::MatchesRegex("divide\\+0x[0-9a-f]+"))));
  out_of("bpfsamp report p.json --by stack -o p.json");
  EXPECT_EQ(asked("--by symoff").by("symoff"), sampled);
}

TEST_F(InFolder, ShowsAScriptOnlyWhereItsInterpreterIsTheSame) {
  profile::Profile profile = test::known_profile({"stack"}, {{{}, "eval;save"}});
  test::make_script(profile, "save", folder_.write("app.py", "print('the line')\n"));
  profile.frames.back().line = 1;
  profile.strings.insert(profile.strings.end(), {"[python]", folder_ / "python"});
  profile.frames.back().module = profile.strings.size() - 2;
  profile.frames.front().module = profile.strings.size() - 1;
  out_of("cp /bin/true python");
  profile.start_unix_ns = unix_ns();
  folder_.write("p.json", formats::to_json(profile));
  EXPECT_THAT(out_of("bpfsamp report p.json --annotate save"), HasSubstr("the line"));
  EXPECT_THAT(out_of("rm python; bpfsamp report p.json --annotate save"),
              AllOf(HasSubstr("may have run elsewhere"), Not(HasSubstr("the line"))));
}

TEST_F(InFolder, ResultsOfWaitsAndCallsSayWhatTheyAddUp) {
  SKIP_UNLESS_SAMPLING();
  out_of("bpfsamp run -e wall -o p.json -- sleep 1");
  const ReportEvent part = asked("--time 0.3s..0.7s");
  const profile::Profile saved = must(formats::load_saved_result(folder_ / "p.json"));
  EXPECT_TRUE(saved.events[0].is_of_waits());
  uint64_t total = 0;
  for (const ReportRow& row : part.rows) total += row.total;
  EXPECT_NEAR(total, 400e6, 2.0 * saved.slice_ns);
  EXPECT_THAT(out_of("bpfsamp run -e syscalls -- sleep 0.1"),
              ContainsRegex("Errors\n(.*\n)? *[0-9.]+ m?s +1 .* clock_nanosleep\n"));
}

TEST_F(InFolder, AGateFailsOnlyAboveTheLimitAndBeyondNoise) {
  folder_.write("old.folded", "main;hot 5000\nmain;rest 5000\n");
  folder_.write("same.folded", "main;hot 5100\nmain;rest 5050\n");
  folder_.write("runs/a.folded", "main;hot 6000\nmain;rest 5000\n");
  const auto status = [this](const std::string& call) {
    return in_folder("bpfsamp report --base old.folded " + call).status;
  };
  EXPECT_EQ(status("same.folded --fail-above 1"), 0);
  EXPECT_EQ(status("runs --fail-above 5%"), 3);
  EXPECT_EQ(status("runs --fail-above 15"), 0);
  EXPECT_EQ(status("runs --fail-above 5 --focus rest"), 0);
  EXPECT_EQ(status("runs --fail-above 5 --focus typo"), 1);
  EXPECT_EQ(status("runs --fail-above five"), 2);
  EXPECT_THAT(out_of("bpfsamp report runs --base old.folded --format json"),
              ContainsRegex(R"("changes": \[
  \{"event": "samples", "function": "hot", "before": 5000, "after": 6000, "noise": [0-9.]+, "significant": true\},
  \{"event": "samples", "function": "rest", .*"significant": false\}\])"));
  EXPECT_EQ(out_of("bpfsamp report runs --base old.folded --format folded"),
            "main;hot 5000 6000\nmain;rest 5000 5000\n");
}

TEST_F(InFolder, EachOptionWorksWithEveryFormatAndFilesAreAnnounced) {
  folder_.write("p.json",
                formats::to_json(known_profile({"stack"}, {{{}, "main;early", 0, {}, {5}},
                                                           {{}, "main;late", 0, {}, {0, 3}},
                                                           {{}, "main;light", 0, {}, {0, 1}}})));
  for (const std::string file :
       {"o.txt", "o.json", "o.speedscope.json", "o.folded", "o.html", "o.prom"}) {
    const Outcome outcome =
        in_folder("bpfsamp report p.json p.json --time -100ms.. --by sym -o " + file);
    EXPECT_THAT(outcome.err, HasSubstr("wrote " + file));
    EXPECT_THAT(must(read_file(folder_ / file)), AllOf(HasSubstr("late"), Not(HasSubstr("early"))))
        << file;
  }
  EXPECT_THAT(must(read_file(folder_ / "o.speedscope.json")), HasSubstr("speedscope.app"));
  EXPECT_EQ(out_of("bpfsamp report p.json --callers late --format folded"), "main;late 3\n");
  EXPECT_EQ(out_of("bpfsamp report p.json p.json -n 1 --format folded"),
            "main;early 10\n[other] 8\n");
}

class Compared : public InFolder {
 protected:
  // Two runs before, one after. Only what `parse` asks of `find` grows.
  void SetUp() override {
    for (const char* name : {"old/a.folded", "old/b.folded"})
      folder_.write(name,
                    "main;parse;find 2000\nmain;print;find 2000\nmain;print 5000\nmain;log 1000\n");
    folder_.write("new.folded",
                  "main;parse;find 4000\nmain;print;find 2000\nmain;print 5010\nmain;log 990\n");
  }
  [[nodiscard]] std::string compared(const std::string& options) const {
    return out_of("bpfsamp report new.folded --base old " + options);
  }
};

TEST_F(Compared, TreesAndCallersSayWhichPathGrew) {
  EXPECT_THAT(
      compared("--tree | tr -s ' '"),
      HasSubstr("+2,000 +20.0% 10,000 12,000 grew main\n +10 +0.1% 7,000 7,010 noise print\n 0 "
                "+0.0% 2,000 2,000 noise find\n"
                "+2,000 +100.0% 2,000 4,000 grew parse\n+2,000 +100.0% 2,000 4,000 grew find\n"));
  EXPECT_THAT(
      compared("--callers find | tr -s ' '"),
      ContainsRegex("4,000 6,000 grew find\n.* grew parse\n.* grew main\n.* noise print\n"));
  EXPECT_THAT(compared("--callers find --shares -n 1 | tr -s ' '"),
              HasSubstr("+10.0 40.0% 50.0% find\n… 2 more calls"));
  EXPECT_EQ(
      in_folder("bpfsamp report new.folded --base old --callers log --format json --fail-above 5")
          .status,
      3);
}

TEST_F(InFolder, TheCallerNearestToAChangeComesFirst) {
  folder_.write("old.folded", "start;run;encode;dump 2000\nstart;run;rest 2000\nidle 1000\n");
  folder_.write("new.folded", "start;run;encode;dump 4000\nstart;run;rest 2050\nidle 1000\n");
  EXPECT_THAT(out_of("bpfsamp report new.folded --base old.folded"),
              ContainsRegex("all that it calls\n[^\n]* encode\n"));
}

TEST_F(Compared, EachOptionWorksWithEveryFormat) {
  for (const char* view :
       {"", "--flat", "--tree", "--callers find", "--annotate find", "-n 1", "--shares"}) {
    EXPECT_THAT(compared(view + std::string(" -o o.txt -o o.json -o o.speedscope.json -o o.folded "
                                            "-o o.html -o o.prom -o o.pb.gz; zgrep -c find o.*")),
                Not(HasSubstr(":0\n")))
        << view;
  }
  EXPECT_EQ(compared("-n 1 --format folded"), "[other] 8000 8000\nmain;parse;find 2000 4000\n");
  EXPECT_EQ(compared("--callers find --format folded"),
            "main;parse;find 2000 4000\nmain;print;find 2000 2000\n");
  EXPECT_THAT(compared("--shares --format folded"), HasSubstr("main;log 1200 990\n"));
  EXPECT_THAT(
      compared("-n 1 --format prometheus"),
      AllOf(HasSubstr(R"(function{event="samples",per="run",function="find",side="base"} 4000)"),
            HasSubstr(R"(significant{event="samples",per="run",function="find"} 1)"),
            Not(HasSubstr("log"))));
  for (const char* program : {"jq", "go", "promtool"}) {
    if (!has_program(program)) GTEST_SKIP() << "the rest needs " << program;
  }
  EXPECT_EQ(compared("-n 1 --shares --format json | jq -c '[(.changes[] | .function, "
                     ".share_after), [.events[0].rows[].total], .totals[0].after]'"),
            "[\"find\",0.5,[8000,4000],12000]\n");
  EXPECT_EQ(compared("--format speedscope | jq -c '[.profiles[] | .name, .endValue]'"),
            R"(["samples for each run: base",10000,"samples for each run: new",12000])"
            "\n");
  EXPECT_EQ(compared("--shares --format prometheus | promtool check metrics 2>&1"), "");
  EXPECT_THAT(
      compared("-o o.pb.gz; HOME=$PWD go tool pprof -top -nodefraction 0 o.pb.gz | tr -s ' '"),
      AllOf(HasSubstr("of 10000 total"), ContainsRegex(" 2000 20.00% .* find\n"),
            ContainsRegex(" -10 0.1% .* log\n")));
  EXPECT_THAT(in_folder("bpfsamp report o.pb.gz").err, HasSubstr("negative"));
}

TEST_F(Recorded, AComparisonAnnotatesEachSideOnlyWithItsOwnCode) {
  record();
  out_of("mv p.json old.json; bpfsamp run -e cpu-clock -o p.json -- ./phases 400 0 0");
  const std::string annotate = "bpfsamp report p.json --base old.json --annotate divide";
  EXPECT_THAT(out_of(annotate),
              AllOf(ContainsRegex("grew +divide\n"), ContainsRegex("base self.* new self"),
                    ContainsRegex("[12][0-9.]+ ms .*[34][0-9.]+ ms .* 18 +for .*The hot line")));
  out_of(
      "sed -i 's/hot line/new line/' phases.c; gcc -O2 -g -pthread phases.c -o phases; bpfsamp run "
      "-e cpu-clock -o p.json -- ./phases 100 0 0");
  EXPECT_THAT(out_of(annotate),
              AllOf(ContainsRegex(" ms .* 18 +for .*The new line"), HasSubstr("phases has changed"),
                    Not(ContainsRegex("base self[^\n]* new self"))));
}

TEST(Habits, PointToTheirCounterparts) {
  const std::pair<Arguments, const char*> cases[] = {
      {{"record", "-g", "true"}, "bpfsamp run -o"},
      {{"diff"}, "--base OLD"},
      {{"run", "--call-graph", "dwarf", "true"}, "on by default"},
      {{"run", "--call-graph=fp", "--", "true"}, "on by default"},
      {{"run", "--wall", "true"}, "-e wall"},
      {{"run", "-e", "uretprobe:/bin/true:main", "true"}, "--hist duration"},
      {{"top", "-t", "1"}, "tid == TID"},
      {{"run", "-u", "root"}, "uid == N"},
      {{"report", "p.json", "--sort", "dso"}, "--by"},
      {{"report", "-i", "p.json"}, "without an option"}};
  for (const auto& [call, pointer] : cases) {
    const Outcome outcome = run_bpfsamp(call);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(pointer));
  }
}

}  // namespace
}  // namespace bpfsamp::test
