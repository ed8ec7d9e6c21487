#include <filesystem>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "base/text.h"
#include "support/cgroup.h"
#include "support/paths.h"
#include "support/report.h"
#include "support/results.h"

namespace bpfsamp::test {
namespace {

std::vector<std::string> pages() {
  std::vector<std::string> paths{source_path("README.md")};
  for (const std::string& name : list_directory(source_path("docs"))) {
    if (name.ends_with(".md")) paths.push_back(source_path("docs/" + name));
  }
  return paths;
}

std::vector<std::string> examples() {
  std::vector<std::string> commands;
  for (const std::string& page : pages()) {
    const std::string text =
        absl::StrReplaceAll(must(read_file(page)), {{"\\\n", " "},
                                                    {"\n    bpfsamp ", "\n@ "},
                                                    {"\n    sudo bpfsamp ", "\n@ "},
                                                    {"\n    tools/run ", "\n@ run "}});
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with("@ ") && line.find("[OPTIONS]") == std::string::npos) {
        commands.emplace_back(line.substr(2));
      }
    }
  }
  return commands;
}

// The same call, made to end soon and to sample only what the test has started.
std::string tamed(std::string example, pid_t pid, const TestCgroup& group) {
  const auto has = [&example](const char* part) { return example.find(part) != std::string::npos; };
  if (example.starts_with("serve")) return example + " --check";
  if (example.starts_with("top")) example.replace(0, 3, "run");  // It needs a terminal.
  if (!example.starts_with("run") && !example.starts_with("stat")) return example;
  const size_t verb = example.find(' ');
  if (has(" -a") || (!has(" -- ") && !has(" -p "))) {
    example = absl::StrReplaceAll(example, {{" -a", ""}}).insert(verb, " --cgroup " + group.path());
  }
  const std::string target = fmt::format("-p {}", pid);
  return absl::StrReplaceAll(example, {{"-p 812", target},
                                       {"-p PID", target},
                                       {" -d 10s", ""},
                                       {" -d 1s", ""},
                                       {" -d 3s", ""},
                                       {"--event-tables ~/src/linux ", ""}})
      .insert(verb, has(" -- ") ? "" : " -d 100ms");
}

TEST(Docs, ExamplesRunOrNameWhatThisMachineLacks) {
  SKIP_UNLESS_SAMPLING();
  if (!can_make_cgroups()) GTEST_SKIP() << "needs cgroup v2";
  const TestCgroup group;
  const Child sleeper({"sleep", "600"});
  const TempDir folder;
  folder.write("Makefile", "all:\n\t@true\n");
  folder.write("app.py", "");
  folder.write("inserts.sql", "create table if not exists t(x); insert into t values(1);\n");
  folder.write("app.js",
               "process.on('exit', () => require('fs').rmSync(`/tmp/perf-${process.pid}.map`, "
               "{force: true}))");
  const std::string set_up = fmt::format(
      "cd {}; for p in program server solver; do ln -sf {} $p; done; rm -f *.xz data.gz; "
      "seq 10000 | tee data >somefile; ",
      folder.path(), build_path("tests/docs/docs_program"));
  const std::string binary = build_path("bpfsamp") + ' ';
  ASSERT_EQ(shell(set_up + binary +
                  "run -e faults -o saved.json -o saved.pb.gz -o new.json -o old.json ./program")
                .status,
            0);

  int succeeded = 0;
  for (const std::string& example : examples()) {
    const Outcome outcome = shell(set_up + binary + tamed(example, sleeper.pid(), group));
    succeeded += outcome.status == 0 ? 1 : 0;
    if (outcome.status == 0) continue;
    EXPECT_THAT(
        outcome.err,
        testing::ContainsRegex(
            "no (hardware )?PMU|another CPU|no "
            "(container|pod|unit) matches|/etc/bpfsamp/|--event-tables DIR|cannot run 'node'"))
        << example;
  }
  EXPECT_GE(succeeded, 15);
}

TEST(Docs, LinksLeadToFiles) {
  for (const std::string& page : pages()) {
    const std::string text = must(read_file(page));
    for (size_t at = text.find("]("); at != std::string::npos; at = text.find("](", at + 1)) {
      const std::string target = text.substr(at + 2, text.find_first_of(")#", at) - at - 2);
      if (target.empty() || target.find("://") != std::string::npos) continue;
      EXPECT_TRUE(std::filesystem::exists(std::filesystem::path(page).parent_path() / target))
          << page << " links to " << target;
    }
  }
}

}  // namespace
}  // namespace bpfsamp::test
