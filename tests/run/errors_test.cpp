#include "run/fixture.h"

namespace bpfsamp::test {
namespace {

class Errors : public Sampling {
 protected:
  // The command must not have started, and an earlier result must be untouched.
  void expect_refusal(const Arguments& options, int status, const std::string& words,
                      const Arguments& wrapper = {}) {
    SCOPED_TRACE(fmt::format("{:.200}", fmt::format("{}", fmt::join(options, " "))));
    folder.write("out.json", "earlier");
    const Outcome outcome =
        run(wrapper + run_to_file(options + Arguments{"--", "touch", folder / "started"}));
    EXPECT_EQ(outcome.status, status);
    EXPECT_THAT(outcome.err, HasSubstr(words));
    EXPECT_EQ(list_directory(folder.path()), std::vector<std::string>{"out.json"});
    EXPECT_EQ(must(read_file(folder / "out.json")), "earlier");
  }
};

TEST_F(Errors, MistakesNameTheirCause) {
  const std::string nested = std::string(5000, '(') + "1" + std::string(5000, ')');
  for (const auto& [options, words] : std::vector<std::pair<Arguments, std::string>>{
           {{"-e", "page-fualts"}, "page-faults"},
           {{"-e", "cs", "-e", "cs"}, "twice"},
           {{"--by", "cachline"}, "cacheline"},
           {{"--filter", "pid == == 3"}, "^"},
           {{"--filter", nested}, "nest"},
           {{"-e", "cpu-clock", "--hist", "latency"}, "mem-loads"},
           {{"-e", "cpu-clock", "--by", "addr"}, "page-faults"},
           {{"-F", "0"}, "-F 0"},
           {{"-c", "-5"}, "-c"},
           {{"-F", "99", "-c", "5"}, "both"},
           {{"-d", "soon"}, "'soon'"},
           {{"-p", "4194303"}, "no process 4194303"},
           {{"-p", ""}, "-p"},
           {{"--cgroup", ""}, "--cgroup"},
           {{"--cgroup", "no/such/group"}, "no/such/group"},
           {{"-C", "8000"}, "CPU 8000"},
           {{"--fliter", "1"}, "--filter"},
           {{"--format", "yaml"}, "yaml"},
           {{"-o", folder / "x.yaml"}, ".json"}}) {
    expect_refusal(options, 2, words);
  }
}

TEST_F(Errors, UnwritableOutput) {
  const Outcome outcome =
      run_bpfsamp({"run", "-o", "/no/such/x.json", "touch", folder / "started"});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("/no/such"));
  EXPECT_THAT(list_directory(folder.path()), testing::IsEmpty());
}

TEST_F(Errors, MissingPrivileges) {
  expect_refusal({}, 1, "sudo", {"setpriv", "--bounding-set=-all"});
}

TEST_F(Errors, MissingCommand) {
  folder.write("out.json", "earlier");
  const Outcome outcome = run(run_to_file({"no-such-program"}));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("cannot run 'no-such-program'"));
  EXPECT_EQ(must(read_file(folder / "out.json")), "earlier");
}

}  // namespace
}  // namespace bpfsamp::test
