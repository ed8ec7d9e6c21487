#include <gmock/gmock.h>

#include <fmt/core.h>

#include "base/text.h"
#include "support/paths.h"
#include "support/process.h"

namespace bpfsamp::test {
namespace {

// Types a line and a tab into a real interactive shell, and gives the line as it then stands.
// zsh's zpty provides the terminal for both shells.
std::string after_tab(const std::string& shell_name, const std::string& typed) {
  const TempDir home;
  home.write("result.json", "");
  const std::string scripts = source_path("tools/install");
  const std::string set_up =
      shell_name == "bash"
          ? fmt::format(
                R"(source {}/completion.bash; bind -x '"\C-t": echo "$READLINE_LINE" >line')",
                scripts)
          : fmt::format(
                "cp {}/completion.zsh _bpfsamp; fpath+=$PWD; autoload compinit; compinit -u -D; "
                "bindkey -e; save() {{ print -r -- $BUFFER >line }}; zle -N save; bindkey '^T' "
                "save",
                scripts);
  home.write("set-up", set_up + "\nPS1='ready> '\n");
  const Outcome outcome = run({"zsh", "-fc", R"(
      cd $1; PATH=$2:$PATH; zmodload zsh/zpty
      TERM=vt100 zpty shell $3
      zpty -w shell 'source ./set-up'
      zpty -r shell seen '*ready> *'
      zpty -w -n shell $4$'\t\C-t'
      until [[ -s line ]]; do zpty -r -t shell seen; sleep 0.02; done
      cat line)",
                               "zsh", home.path(), build_path(""),
                               shell_name == "bash" ? "bash --norc" : "zsh -f", typed});
  return std::string(trim(outcome.out + outcome.err));
}

TEST(Completion, WorksInBashAndZsh) {
  if (!has_program("zsh")) GTEST_SKIP() << "zsh is not installed";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"bpfsamp res", "olve"},
      {"bpfsamp run --fil", "ter"},
      {"bpfsamp run -e cpu-clock,page-f", "aults"},
      {"bpfsamp run --event=task-c", "lock"},
      {"bpfsamp run -o res", "ult.json"},
      {"bpfsamp run -F 99 -- bpfsa", "mp"},
  };
  for (const std::string shell_name : {"bash", "zsh"}) {
    for (const auto& [typed, rest] : cases) {
      EXPECT_EQ(after_tab(shell_name, typed), typed + rest) << shell_name;
    }
  }
}

TEST(Completion, KeepsTheColonOfATracepoint) {
  if (!has_program("zsh")) GTEST_SKIP() << "zsh is not installed";
  if (run_bpfsamp({"resolve", "sched:sched_switch"}).status != 0) GTEST_SKIP() << "no tracepoints";
  for (const std::string shell_name : {"bash", "zsh"}) {
    EXPECT_EQ(after_tab(shell_name, "bpfsamp run -e sched:sched_swi"),
              "bpfsamp run -e sched:sched_switch");
  }
}

TEST(Completion, OffersNoHiddenCommand) {
  EXPECT_EQ(run_bpfsamp({"complete", "--", "man"}).out, "words\n");
}

}  // namespace
}  // namespace bpfsamp::test
