// Real programs, as Debian ships them.
#include <fmt/format.h>

#include "base/files.h"
#include "parts.h"
#include "profilers.h"
#include "support/report.h"
#include "support/results.h"

namespace bpfsamp::benchmark {
namespace {

struct Workload {
  std::string name;
  std::string program;  // Must be installed.
  std::string script;   // $0 is an empty folder, and $1 the checkout.
};

const char* const kPostgres =
    R"(chmod 777 "$0"; cd "$0"; PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
  setpriv --reuid=nobody sh -ec 'initdb -N db; pg_ctl -D db -o "-k $PWD -h \"\" -F" -l log start
    pgbench -h "$PWD" -qi postgres; pgbench -h "$PWD" -c 4 -T 4 postgres || :; pg_ctl -D db stop')";

const std::vector<Workload> kWorkloads = {
    {"xz", "xz", "cat /usr/bin/* 2>/dev/null | head -c 12000000 | xz >/dev/null"},
    {"parallel build with g++", "g++",
     R"(cd "$1/user"; ls base/*.cpp | xargs -P2 -n1 g++ -std=c++20 -O2 -I. -c -o /dev/null)"},
    {"clang", "clang++",
     R"(cd "$1/user"; clang++ -std=c++20 -O2 -I. -c -o /dev/null base/text.cpp)"},
    {"PostgreSQL under pgbench", "pgbench", kPostgres},
    {"node", "node",
     R"(cd "$0"; node --perf-basic-prof -e 'for (let i = 0; i < 300; i++)
          JSON.parse(JSON.stringify(Array.from({length: 20000}, (_, k) => ({k, s: "" + k * i})))).sort(
            (a, b) => a.s.localeCompare(b.s));
          require("fs").unlinkSync(`/tmp/perf-${process.pid}.map`)')"},
    {"fork storm", "true", "seq 4000 | xargs -P4 -n1 true"}};

Cost run_workload(const Tool& tool, const Workload& workload) {
  const test::TempDir folder;
  return measure(tool, {"sh", "-c", workload.script, folder.path(), test::source_path("")});
}

}  // namespace

void measure_workloads(Run& run) {
  const std::string hertz = "997";
  const std::string result = run.folder / "result.json";
  fmt::print(
      "\n| Workload | Samples | Whole stacks | Unwound in userspace | Own CPU | Memory | "
      "perf -g CPU | perf -g memory |\n|---|---|---|---|---|---|---|---|\n");
  for (const Workload& workload : kWorkloads) {
    if (!test::has_program(workload.program)) {
      fmt::print("| {} | skipped: no {} |\n", workload.name, workload.program);
      continue;
    }
    const Cost own = run_workload(ours("bpfsamp", {"-o", result}, hertz), workload);
    const Cost theirs = run_workload(perf("fp", run.folder / "perf.data", hertz), workload);
    const test::ReportEvent event =
        test::parse_report(test::must(read_file(result, 1024 * kMiB))).at(0);
    const auto share = [&event](uint64_t samples) {
      return 100.0 * static_cast<double>(samples) / static_cast<double>(event.seen);
    };
    fmt::print("| {} | {} | {:.1f}% | {:.0f}% | {:.2f} s | {:.0f} MiB | {:.2f} s | {:.0f} MiB |\n",
               workload.name, event.seen,
               share(event.counted - event.with_stack("\\[truncated\\]*")),
               share(event.details.at("unwound_in_userspace")), own.cpu_seconds, own.peak_mib,
               theirs.cpu_seconds, theirs.peak_mib);
    if (workload.name == "clang")
      run.judge("Memory for clang, against 64 MiB", own.peak_mib, 64, 1, 1);
  }
}

}  // namespace bpfsamp::benchmark
