// Sampled stacks against the backtraces that the programs print.
#include "runtimes/chains.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "guest/harness/guest.h"

namespace bpfsamp::test {
namespace {

struct Agreement {
  uint64_t all = 0;
  uint64_t names = 0;        // Samples with exactly the functions of some backtrace.
  uint64_t lines = 0;        // Those whose callers' lines are right too.
  uint64_t wrong_lines = 0;  // Neither the call's, nor the function's first.
  uint64_t on_the_way = 0;   // In the middle of a chain, and right as far as they go.
  Tally others;

  Agreement(const std::vector<ScriptStack>& stacks, const std::string& printed) {
    std::map<std::string, std::vector<uint64_t>> truths;
    for (const std::string_view line : split(printed, '\n')) {
      std::string functions;
      std::vector<uint64_t> numbers;
      for (const std::string_view frame : split(trim(line), ' ')) {
        functions += std::string(frame.substr(0, frame.rfind(':'))) + ' ';
        numbers.push_back(parse_number(frame.substr(frame.rfind(':') + 1)).value_or(0));
      }
      truths[functions] = numbers;
    }
    for (const ScriptStack& stack : stacks) add(stack, truths);
  }

  void add(const ScriptStack& stack, const std::map<std::string, std::vector<uint64_t>>& truths) {
    std::vector<ScriptFrame> frames = stack.frames;
    std::erase_if(
        frames, [](const ScriptFrame& frame) { return !glob_matches("*[mM]ain.*", frame.source); });
    std::string functions;
    for (const ScriptFrame& frame : frames) functions += frame.function + ' ';
    all += stack.samples;
    const auto truth = truths.find(functions);
    const auto longer = truths.upper_bound(functions);
    if (truth == truths.end() && stack.is_whole() && !frames.empty() && longer != truths.end() &&
        longer->first.starts_with(functions)) {
      // Node 18 compiles the next link in this thread, which can take long.
      if (stack.text.find("::Compiler::") == std::string::npos) {
        on_the_way += stack.samples;
      } else {
        all -= stack.samples;
      }
      return;
    }
    if (truth == truths.end() || !stack.is_whole()) {
      others[stack.is_whole() ? functions : stack.text] += stack.samples;
      return;
    }
    names += stack.samples;
    bool is_right = true;
    bool is_wrong = false;
    for (size_t i = 0; i + 1 < frames.size(); ++i) {
      is_right &= frames[i].line == truth->second[i];
      is_wrong |= frames[i].line != truth->second[i] && frames[i].line != frames[i].start_line;
    }
    lines += is_right ? stack.samples : 0;
    wrong_lines += is_wrong ? stack.samples : 0;
  }
};

class Chains : public InRuntime {
 protected:
  // Attaches once the chains have run so many turns.
  [[nodiscard]] Agreement attach(int turns, Arguments command = {}) const {
    std::ranges::copy(command_of(chains_program(language(), turns)), std::back_inserter(command));
    command.push_back(std::to_string(turns));
    const Child child(command);
    EXPECT_TRUE(eventually([&] { return child.out().ends_with("ready\n"); })) << child.err();
    return {script_stacks(sample_json({"-e", "cpu-clock", "-F", "1999", "--children", "-p",
                                       std::to_string(child.pid()), "-d", "1500ms", "--filter",
                                       threads_with_chains()})),
            child.out()};
  }

  // The JITs' own threads have no script.
  static std::string threads_with_chains() {
    return by_language("pid != tid", "comm == 'java'", "pid == tid");
  }

  // What the runtime needs to start, the program first.
  static Arguments files_of_runtime() {
    const Outcome listed = run({"bash", "-ec",
                                "realpath $0; " + by_language(R"(
      $0 -c 'import _ctypes, os; print(_ctypes.__file__, os.path.dirname(os.__file__), sep="\n")')",
                                                              R"(cd $(dirname $(realpath $0))/../lib
      ls $PWD/{modules,jvm.cfg,lib{jli,java,jimage,nio,net,zip}.so,server/*})",
                                                              R"(
      ls -d /usr/share/nodejs/{acorn,acorn-walk,cjs-module-lexer,minimatch,undici} || true)"),
                                GetParam().program});
    EXPECT_EQ(listed.status, 0) << listed.err;
    const std::vector<std::string_view> files = split(trim(listed.out), '\n');
    return {files.begin(), files.end()};
  }

  static void expect_exact(const Agreement& found) {
    RecordProperty("share", fmt::format("{} and {} of {}", found.names, found.lines, found.all));
    EXPECT_GT(found.all, 100);
    EXPECT_LE(found.on_the_way * 100, found.all * 3);
    EXPECT_GE((found.names + found.on_the_way) * 100, found.all * 99)
        << fmt::format("{}", found.others);
    EXPECT_EQ(found.wrong_lines, 0);
    // V8 keeps no lines for most code that it has not optimized.
    if (language() != Language::kJavaScript) {
      EXPECT_EQ(found.lines, found.names);
    }
  }
};

TEST_P(Chains, AreExactWhileTheyAreInterpreted) { expect_exact(attach(2)); }

TEST_P(Chains, AreExactOnceTheyAreCompiled) {
  if (language() == Language::kPython) GTEST_SKIP() << "it has no compiler";
  expect_exact(attach(30000));
}

TEST_P(Chains, AreExactInAContainer) {
  expect_exact(attach(300, {"unshare", "--pid", "--mount-proc", "--kill-child"}));
}

TEST_P(Chains, AreExactOnTheOldestKernel) {
  if (kSanitized) GTEST_SKIP() << "the guest has too little memory";
  if (!GetParam().program.starts_with("/usr/bin/")) GTEST_SKIP() << "only for Debian's";
  Arguments command = command_of(chains_program(language(), 1));
  Arguments files = files_of_runtime();
  command[0] = files[0];
  files.push_back(folder.path());
  Guest guest({.kernel = kGuestKernels.front(), .files = files});
  if (!guest.unavailable().empty()) GTEST_SKIP() << guest.unavailable();
  const Outcome sampled = guest.shell(fmt::format(
      R"(set -e; {} 300 >printed & until grep -q ready printed; do kill -0 $!; sleep 1; done
      bpfsamp run -e cpu-clock -F 299 -p $! -d 8s --format json --filter {}; kill $!)",
      fmt::join(command, " "), shell_word(threads_with_chains())));
  ASSERT_EQ(sampled.status, 0) << sampled.err;
  expect_exact({script_stacks(sampled.out), guest.shell("cat printed").out});
}

INSTANTIATE_TEST_SUITE_P(Installed, Chains, testing::ValuesIn(installed_runtimes()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace bpfsamp::test
