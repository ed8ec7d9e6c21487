// What only CPython has.
#include <sys/prctl.h>

#include <nlohmann/json.hpp>

#include "runtimes/installed.h"
#include "runtimes/python/line_table.h"

namespace bpfsamp::test {
namespace {

class CPython : public InRuntime {};

TEST_P(CPython, LineTablesOfTheStandardLibraryGiveItsOwnLines) {
  const Outcome printed = run(command_of(R"(import argparse, asyncio.base_events, dis, json, sys
def tables(code):
    lines = list(code.co_lines()) if hasattr(code, "co_lines") else [
        (start, start + 2, line) for start, line in dis.findlinestarts(code)]
    table = getattr(code, "co_linetable", None) or code.co_lnotab
    yield [table.hex(), code.co_firstlineno, [each for each in lines if each[2] and each[0] < each[1]]]
    for inner in code.co_consts:
        if hasattr(inner, "co_code"): yield from tables(inner)
files = [argparse.__file__, asyncio.base_events.__file__]
json.dump([sys.version_info[1], [each for file in files for each in
    tables(compile(open(file, encoding="utf-8").read(), file, "exec"))]], sys.stdout)
)"));
  ASSERT_EQ(printed.status, 0) << printed.err;
  const nlohmann::json truth = nlohmann::json::parse(printed.out);
  ASSERT_GT(truth[1].size(), 200);
  for (const nlohmann::json& code : truth[1]) {
    const std::string hex = code[0];
    std::string table;
    for (size_t i = 0; i < hex.size(); i += 2)
      table += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
    for (const nlohmann::json& range : code[2]) {
      for (const uint32_t offset : {range[0].get<uint32_t>(), range[1].get<uint32_t>() - 2})
        ASSERT_EQ(runtimes::python_line(truth[0], table, code[1], offset), range[2]) << hex;
    }
  }
}

TEST_P(CPython, PageFaultsNameTheLineAlsoInAForkedChild) {
  ASSERT_EQ(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
  const Arguments command = command_of(R"(import os
size = 4096 * 5000
def fill():
    return b"x" * size
if os.fork(): os.wait()
else: fill()
)");
  const Tally lines =
      parse_report(sample_json({"-e", "page-faults", "-c", "1", "--by", "srcline"}, command))
          .at(0)
          .by("srcline");
  // The child also copies some pages of the interpreter.
  EXPECT_NEAR(lines.at(folder / "main.py:4"), 5020, 20);
}

// They are callers, so that the kernel would like to remember them.
TEST_P(CPython, LongLivedFunctionsFromExecLendTheirNamesToNoOthers) {
  const std::vector<ScriptStack> stacks =
      script_stacks(sample_json({"-e", "cpu-clock", "-F", "1999"}, command_of(R"(import time
def spin():
    end = time.process_time() + 0.3
    while time.process_time() < end: pass
def make(kind):
    space = {"spin": spin}
    exec(f"def made_{kind}(): spin();", space)
    return space.pop(f"made_{kind}")
def call_a(): make("a")()
def call_b(): make("b")()
for turn in range(2):
    call_a()
    call_b()
)")));
  EXPECT_GT(samples_with(stacks, "*call_a;*made_a;*spin*"), 600);
  EXPECT_GT(samples_with(stacks, "*call_b;*made_b;*spin*"), 600);
  EXPECT_EQ(samples_with(stacks, "*call_a;*made_b*") + samples_with(stacks, "*call_b;*made_a*"), 0);
}

TEST_P(CPython, APerfMapStillNamesItsTrampolines) {
  if (run({GetParam().program, "-c", "import sys; sys.activate_stack_trampoline"}).status != 0)
    GTEST_SKIP() << "needs Python 3.12";
  const Outcome outcome = run_bpfsamp({"run", "-e", "cpu-clock", "--format", "json", "--",
                                       GetParam().program, "-X", "perf", "-c", R"(import os
def spin():
    for i in range(10000000): pass
def caller(): spin()
caller()
print(os.getpid()))"});
  std::remove(("/tmp/perf-" + std::to_string(std::stoi(outcome.err)) + ".map").c_str());
  const std::vector<ScriptStack> stacks = script_stacks(outcome.out);
  EXPECT_GT(samples_with(stacks, "*;py::caller:<string>;caller;*py::spin:<string>;spin*") * 2,
            samples_with(stacks, "*"));
}

INSTANTIATE_TEST_SUITE_P(Installed, CPython,
                         testing::ValuesIn(installed_runtimes(Language::kPython)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace bpfsamp::test
