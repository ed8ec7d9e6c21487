#include <csignal>

#include <gmock/gmock.h>

#include "base/files.h"
#include "formats/saved_result.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/results.h"

namespace bpfsamp::top {
namespace {

using testing::HasSubstr;
using testing::Not;

// `bpfsamp top` in a tmux server of the test's own.
class UnderTmux : public testing::Test {
 protected:
  void SetUp() override {
    if (!test::has_program("tmux")) GTEST_SKIP() << "needs tmux";
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
  }
  void TearDown() override {
    if (started_) tmux({"kill-server"});
  }

  std::string tmux(test::Arguments arguments) {
    arguments.insert(arguments.begin(),
                     {"tmux", "-u", "-f", "/dev/null", "-S", directory_ / "socket"});
    return test::run(arguments).out;
  }

  void start(const std::string& arguments, const std::string& verb = " top -e cpu-clock ") {
    const std::string script = directory_.write(
        "script",
        "cd " + directory_.path() + "; ulimit -c 0; trap : INT; before=$(stty -g)\n" +
            "sh -c 'echo $$ > pid; exec \"$@\"' - " + test::build_path("bpfsamp") + verb +
            arguments +
            "\nstatus=$?; [ \"$before\" = \"$(stty -g)\" ] && echo \"status $status, restored\"\n" +
            "read -r line\n");
    tmux({"new-session", "-d", "-x", "100", "-y", "50", "sh", script});
    started_ = true;
  }

  testing::AssertionResult shows(const std::string& pattern) {
    const auto matches = testing::Matches(testing::ContainsRegex(pattern));
    if (test::eventually([&] { return matches(screen_ = tmux({"capture-pane", "-p"})); })) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "no " << pattern << " in\n" << screen_;
  }

  void expect_restored(int status) {
    EXPECT_TRUE(shows("status " + std::to_string(status) + ", restored"));
    EXPECT_EQ(tmux({"display-message", "-p", "#{alternate_on} #{cursor_flag}"}), "0 1\n");
  }

  const test::TempDir directory_;
  const std::string workload_ = test::build_path("tests/top/two_callers");
  std::string screen_;
  bool started_ = false;
};

TEST_F(UnderTmux, ShowsRowsCallersAndNamesAndFollowsAResize) {
  start("-o all.json -- " + workload_);
  ASSERT_TRUE(shows("0 lost\n.*Function\n[^\n]* two_callers +spin\n"));
  EXPECT_THAT(screen_, Not(HasSubstr("printed by the command")));
  tmux({"send-keys", "Enter"});
  EXPECT_TRUE(shows("Callers of spin.* busy_caller\n.* idle_caller\n"));
  tmux({"send-keys", "Left", "s"});
  EXPECT_TRUE(shows("Functions, by total"));
  tmux({"send-keys", "Tab"});
  EXPECT_TRUE(shows(R"(a\\x1b\[2J\\x0ab)"));
  tmux({"resize-window", "-x", "40", "-y", "12"});
  EXPECT_TRUE(shows("^([^\n]*\n){11}q quit[^\n]*…[^\n]*p pause\n$"));
  tmux({"send-keys", "q"});
  expect_restored(0);
  EXPECT_THAT(screen_, HasSubstr("printed by the command"));
  EXPECT_THAT(test::must(formats::load_saved_result(directory_ / "all.json")).strings,
              testing::Contains("spin"));
}

TEST_F(UnderTmux, BrowsesASavedResult) {
  start(test::source_path("tests/output/data/version1.json"), " report --browse --focus work ");
  ASSERT_TRUE(shows("app --fast.*Function\n[^\n]*square"));
  tmux({"send-keys", "Enter"});
  EXPECT_TRUE(shows("Callers of square.* work\n"));
  tmux({"resize-window", "-x", "70", "-y", "20"});
  EXPECT_TRUE(shows("^([^\n]*\n){19}q quit[^\n]*e event\n$"));
  tmux({"send-keys", "q"});
  expect_restored(0);
}

TEST_F(UnderTmux, EndsWithTheCommandAndGivesItsStatus) {
  start("-- sh -c 'read -r line; exit 7'");
  expect_restored(7);
  EXPECT_THAT(screen_, HasSubstr("seen ="));
}

TEST_F(UnderTmux, LeavesTheScreenAloneAfterAMistake) {
  start("--by nonsense -- true");
  expect_restored(2);
  EXPECT_THAT(screen_, HasSubstr("nonsense"));
}

class SignalUnderTmux : public UnderTmux,
                        public testing::WithParamInterface<std::pair<int, int>> {};

TEST_P(SignalUnderTmux, RestoresTheTerminal) {
  const auto [signal_number, status] = GetParam();
  if (test::kSanitized && signal_number == SIGSEGV) GTEST_SKIP() << "a sanitizer reports it";
  const test::Child sleeper({"sleep", "600"});
  start("-p " + std::to_string(sleeper.pid()));
  ASSERT_TRUE(shows("No samples|Module"));
  kill(std::stoi(test::must(read_value(directory_ / "pid"))), signal_number);
  expect_restored(status);
}

INSTANTIATE_TEST_SUITE_P(Top, SignalUnderTmux,
                         testing::Values(std::pair(SIGINT, 0), std::pair(SIGTERM, 0),
                                         std::pair(SIGQUIT, 128 + SIGQUIT),
                                         std::pair(SIGSEGV, 128 + SIGSEGV)));

TEST(Top, NeedsATerminal) {
  const test::Outcome outcome = test::run_bpfsamp({"top", "--", "true"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("needs a terminal"));
}

}  // namespace
}  // namespace bpfsamp::top
