// -e syscalls.
#include <regex>
#include <set>

#include "calls/fixture.h"

namespace bpfsamp::test {
namespace {

TEST_F(Calls, SystemCallsHaveNamesErrorsAndDurations) {
  const ReportEvent event = record({"-e", "syscalls"}, {callee(), "threads"});
  Tally calls = event.by("syscall");
  EXPECT_EQ(calls["clock_nanosleep"], 40U);
  EXPECT_EQ(calls["clone"] + calls["clone3"], 4U) << "not also in the child";
  EXPECT_GT(event.by("errno")["ENOENT"], 0U);
  const auto sleeps = std::ranges::find(event.rows, "clock_nanosleep",
                                        [](const ReportRow& row) { return row.key.at("syscall"); });
  EXPECT_GE(sleeps->hist.at("min"), 2e6);
}

TEST_F(Calls, SystemCallsHaveArgumentsResultsAndStacks) {
  const std::string file = folder.write("file", "done\n");
  const ReportEvent reads =
      record({"-e", "syscalls", "--filter", "syscall ~ '*read' && path(arg0) == '" + file + "'",
              "--by", "retval,unsigned(arg2)"},
             {"dd", "bs=3", "if=" + file});
  EXPECT_EQ(reads.by("retval"), (Tally{{"3", 1}, {"2", 1}, {"0", 1}}));
  EXPECT_EQ(reads.by("unsigned(arg2)"), (Tally{{"3", 3}}));
  EXPECT_EQ(record({"-e", "syscalls", "--by", "stack"}, {callee(), "nested"})
                .with_stack("_start;*;main;middle;inner;getppid"),
            50U);
}

TEST_F(Calls, A32BitProgramsSystemCallsHaveTheirOwnNames) {
  const std::string source = folder.write(
      "a.s",
      ".globl _start; _start: mov $20, %eax; int $0x80; mov $1, %eax; mov $0, %ebx; int $0x80");
  if (shell(fmt::format("gcc -m32 -static -nostdlib {0} -o {1} && {1}", source, folder / "a"))
          .status != 0)
    GTEST_SKIP() << "needs i386";
  EXPECT_EQ(sample({"-e", "syscalls", "--by", "syscall", folder / "a"}).by("syscall"),
            (Tally{{"execve", 1}, {"getpid", 1}}));
}

class Postgres : public Calls {
 protected:
  void SetUp() override {
    Calls::SetUp();
    if (!has_program("pgbench") || !has_program("perf"))
      GTEST_SKIP() << "needs PostgreSQL and perf";
  }

  [[nodiscard]] Arguments pgbench() const {
    return {"sh", "-c", R"(cd "$0"; chmod 777 .; PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
        setpriv --reuid=nobody sh -ec 'initdb -N db; pg_ctl -D db -o "-k $PWD -h \"\"" -l log start
          pgbench -h "$PWD" -qi postgres; pgbench -h "$PWD" -c 4 -t 250 postgres || :
          pg_ctl -D db stop' >/dev/null && echo done)",
            folder.path()};
  }
};

// Calls by name, from the summaries of these processes.
Tally perf_trace_counts(const std::string& summary, const std::set<std::string>& processes) {
  const std::regex heading(R"(.* \((\d+)\), \d+ events.*)");
  const std::regex row(R"((\w+) +(\d+) +\d+ +[\d.]+ .*%)");
  Tally counts;
  bool is_server = false;
  for (const std::string_view view : split(summary, '\n')) {
    const std::string line(view);
    std::smatch parts;
    if (std::regex_match(line, parts, heading)) is_server = processes.contains(parts[1]);
    if (is_server && std::regex_match(line, parts, row)) counts[parts[1]] += std::stoul(parts[2]);
  }
  return counts;
}

TEST_F(Postgres, CountsEqualThoseOfPerfTrace) {
  // Unsorted, perf forgets the calls that a child makes before it has read of the fork.
  const Outcome outcome =
      run(Arguments{"perf", "trace", "-s", "--sort-events", "-m", "64M", "-o", folder / "perf"} +
          run_to_file({"-e", "syscalls", "--by", "pid,comm,syscall", "--"}) + pgbench());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const ReportEvent event = saved();
  std::set<std::string> servers;
  for (const ReportRow& row : event.rows) {
    if (row.key.at("comm") == "postgres") servers.insert(row.key.at("pid"));
  }
  Tally ours;
  for (const ReportRow& row : event.rows) {
    if (servers.contains(row.key.at("pid"))) ours[row.key.at("syscall")] += row.samples;
  }
  Tally theirs = perf_trace_counts(must(read_file(folder / "perf")), servers);
  // Those of the transactions: perf counts a fork twice, and can still miss a child's first calls.
  for (const char* name :
       {"epoll_wait", "fdatasync", "lseek", "pread64", "pwrite64", "recvfrom", "sendto"}) {
    EXPECT_GT(ours[name], 100U) << name;
    EXPECT_EQ(ours[name], theirs[name]) << name;
  }
}

TEST_F(Postgres, OneCommandNamesTheFileThatASyncWaitsOn) {
  const ReportEvent event = record({"-e", "syscalls", "--filter", "syscall == 'fdatasync'", "--by",
                                    "path(arg0)", "--weight", "duration"},
                                   pgbench());
  EXPECT_THAT(event.rows.at(0).key.at("path(arg0)"), testing::StartsWith(folder / "db/pg_wal/0"));
}

}  // namespace
}  // namespace bpfsamp::test
