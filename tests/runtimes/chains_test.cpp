// Sampled stacks against the backtraces that the programs print.
#include "runtimes/chains.h"

#include <fmt/format.h>

#include "base/text.h"

namespace bpfsamp::test {
namespace {

struct Agreement {
  uint64_t all = 0;
  uint64_t names = 0;        // Samples with exactly the functions of some backtrace.
  uint64_t lines = 0;        // Those whose callers' lines are right too.
  uint64_t wrong_lines = 0;  // Neither the call's, nor the function's first.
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

  [[nodiscard]] std::string commonest_other() const {
    const auto found = std::ranges::max_element(others, {}, &Tally::value_type::second);
    return fmt::format("{} samples have {}", found->second, found->first);
  }

  void add(const ScriptStack& stack, const std::map<std::string, std::vector<uint64_t>>& truths) {
    std::vector<ScriptFrame> frames = stack.frames;
    std::erase_if(
        frames, [](const ScriptFrame& frame) { return !glob_matches("*[mM]ain.*", frame.source); });
    std::string functions;
    for (const ScriptFrame& frame : frames) functions += frame.function + ' ';
    all += stack.samples;
    const auto truth = truths.find(functions);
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
    // The JITs' own threads have no script.
    const std::string threads = by_language("pid != tid", "comm == 'java'", "pid == tid");
    return {script_stacks(
                sample_json({"-e", "cpu-clock", "-F", "997", "--children", "-p",
                             std::to_string(child.pid()), "-d", "1500ms", "--filter", threads})),
            child.out()};
  }

  static void expect_exact(const Agreement& found) {
    RecordProperty("share", fmt::format("{} and {} of {}", found.names, found.lines, found.all));
    EXPECT_GT(found.all, 100);
    EXPECT_GE(found.names * 100, found.all * 99) << found.commonest_other();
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

INSTANTIATE_TEST_SUITE_P(Installed, Chains, testing::ValuesIn(installed_runtimes()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace bpfsamp::test
