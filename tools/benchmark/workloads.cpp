// Real programs, as their makers ship them.
#include <list>
#include <optional>
#include <thread>

#include <fmt/format.h>

#include "base/files.h"
#include "formats/saved_result.h"
#include "parts.h"
#include "profilers.h"
#include "server.h"
#include "support/report.h"
#include "support/results.h"

namespace bpfsamp::benchmark {
namespace {

struct Workload {
  std::string name;
  std::string program;  // Must be installed.
  // For bash, in an empty folder. It has $checkout, $seconds to run for, and `more` until then.
  std::string script;
  bool is_compiler = false;
};

std::string compile_with(const std::string& compiler) {
  return R"(while :; do for file in "$checkout"/user/{profile,formats,query}/*.cpp; do more || exit 0
    )" + compiler +
         R"( -std=c++20 -O2 -I"$checkout"/{user,include} -c "$file" 2>/dev/null; done; done)";
}

const std::vector<Workload> kWorkloads = {
    {"g++", "g++", compile_with("g++"), true},
    {"clang", "clang++", compile_with("clang++"), true},
    {"rustc", "rustc", R"(for i in {1..300}; do
       echo "#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
         pub struct S$i { a: u32, b: String, c: Vec<Option<[u16; $i]>> }
         pub fn f$i(all: &[S$i]) -> String { let mut v = all.to_vec(); v.reverse(); format!(\"{v:?}\") }"
       done >lib.rs; while more; do
         timeout $((seconds - SECONDS)) rustc -O -C codegen-units=1 --crate-type lib lib.rs || (($? == 124)) || exit; done)",
     true},
    {"PostgreSQL under pgbench", "pgbench",
     R"(chmod 777 .; PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
       setpriv --reuid=nobody sh -ec 'initdb -N db; pg_ctl -D db -o "-k $PWD -h \"\" -F" -l log start
         pgbench -h "$PWD" -qi postgres; pgbench -h "$PWD" -c 4 -T $0 postgres || :; pg_ctl -D db stop' $seconds)"},
    {"node", "node",
     R"(node --perf-basic-prof -e 'for (let i = 0; process.uptime() < process.argv[1]; i++)
          JSON.parse(JSON.stringify(Array.from({length: 20000}, (_, k) => ({k, s: "" + k * i})))).sort(
            (a, b) => a.s.localeCompare(b.s));
          require("fs").unlinkSync(`/tmp/perf-${process.pid}.map`)' $seconds)"},
    {"Fork storm", "true", "while more; do seq 1000 | xargs -P4 -n1 true; done"},
    {"xz", "xz",
     "while more; do cat /usr/bin/* 2>/dev/null | head -c 6000000 | xz >/dev/null; done"},
    // The hot code of these has no unwind tables, or wrong ones.
    {"OpenSSL", "openssl",
     R"(while more; do for what in '-evp aes-256-gcm' '-evp chacha20' sha256; do
       openssl speed -seconds 1 -bytes 16384 $what; done; openssl speed -seconds 1 rsa2048; done &>log)"},
    {"x264", "x264", R"(cat /usr/bin/* 2>/dev/null | head -c 30000000 >in.yuv
       while more; do x264 --quiet --threads 1 --input-res 640x480 -o out.264 in.yuv 2>log || exit; done)"},
    {"BusyBox", "busybox", R"(while more; do
       busybox awk 'BEGIN { for (i = 0; i < 400000; i++) print sprintf("%x", i * 7919 % 65521) }' |
         busybox sort | busybox sed s/1/2/g | busybox bzip2 >/dev/null; done)"}};

Arguments command_of(const Workload& workload, const test::TempDir& folder, int seconds) {
  return {
      "bash",
      "-c",
      R"(cd "$0"; checkout=$1 seconds=$2; more() { ((SECONDS < seconds)); }; )" + workload.script,
      folder.path(),
      test::source_path(""),
      std::to_string(seconds)};
}

Cost run_workload(const Tool& tool, const Workload& workload, int seconds = 20) {
  const test::TempDir folder;
  return measure(tool, command_of(workload, folder, seconds));
}

std::vector<Workload> installed_workloads() {
  std::vector<Workload> installed;
  for (const Workload& workload : kWorkloads) {
    if (test::has_program(workload.program)) {
      installed.push_back(workload);
    } else {
      fmt::print("\nSkipped: there is no {}.\n", workload.program);
    }
  }
  return installed;
}

// "samples | whole stacks | with stack bytes"
std::string judge_samples(Run& run, const std::string& what, const std::string& json) {
  test::ReportEvent event = test::parse_report(json).at(0);
  const auto seen = static_cast<double>(event.seen);
  const auto crossed = static_cast<double>(event.details["unwound_in_userspace"]);
  run.judge("Samples that cross with stack bytes: " + what, crossed, seen, 20, 100);
  return fmt::format(
      "{} | {:.1f}% | {:.2f}%", event.seen,
      100 * static_cast<double>(event.counted - event.with_stack("\\[truncated\\]*")) / seen,
      100 * crossed / seen);
}

}  // namespace

std::vector<profile::Profile> record_workloads(Run& run) {
  const std::string result = run.folder / "result.pb.gz";
  std::vector<profile::Profile> profiles;
  for (const Workload& workload : installed_workloads()) {
    std::ignore = run_workload(ours("", {"--by", "comm,stack", "-o", result}), workload, 4);
    profiles.push_back(test::must(formats::load_saved_result(result)));
  }
  return profiles;
}

static void compare_with_perf(Run& run, bool are_compilers) {
  const std::string hertz = "997";
  const std::string result = run.folder / "result.json";
  const std::vector<Workload> workloads = installed_workloads();
  fmt::print(
      "\n| Workload | Samples | Whole stacks | With stack bytes | In BPF, per sample | Own CPU | "
      "Memory | "
      "perf with DWARF: CPU | Memory |\n|---|---|---|---|---|---|---|---|---|\n");
  for (const Workload& workload : workloads) {
    if (workload.is_compiler != are_compilers) continue;
    Tool tool = ours("bpfsamp", {"-o", result}, hertz);
    tool.times_bpf = true;
    // So that neither tool pays for reading the files' tables from disk.
    if (workload.is_compiler) std::ignore = run_workload(tool, workload, 1);
    const Cost theirs = run_workload(perf("dwarf", run.folder / "perf.data", hertz), workload);
    const Cost own = run_workload(tool, workload);
    const std::string json = test::must(read_file(result, 1024 * kMiB));
    fmt::print("| {} | {} | {:.1f} µs | {:.2f} s | {:.0f} MiB | {:.2f} s | {:.0f} MiB |\n",
               workload.name, judge_samples(run, workload.name, json),
               own.bpf_seconds * 1e6 / number_after(json, "\"seen\":"), own.cpu_seconds,
               own.peak_mib, theirs.cpu_seconds, theirs.peak_mib);
    std::fflush(stdout);
    if (workload.is_compiler) {
      run.judge("Own CPU against perf with DWARF: " + workload.name, own.cpu_seconds,
                theirs.cpu_seconds, 6, 15);
    }
  }
}

void measure_compilers(Run& run) { compare_with_perf(run, true); }

void measure_workloads(Run& run) { compare_with_perf(run, false); }

// Nothing is timed here, so all run at once, each under a server of its own.
void measure_served_workloads(Run& run) {
  constexpr int kWarmSeconds = 60;
  constexpr int kMeasuredSeconds = 40;
  struct Served {
    explicit Served(Workload its) : workload(std::move(its)) {}

    Workload workload;
    test::TempDir folder;
    Server server{{"-e", "cpu-clock", "-F", "99"}};
    test::Child work{server.sampled(command_of(workload, folder, kWarmSeconds + kMeasuredSeconds))};
    std::optional<test::Child> pull;
  };
  std::list<Served> all;
  for (const Workload& workload : installed_workloads()) all.emplace_back(workload);
  std::this_thread::sleep_for(std::chrono::seconds(kWarmSeconds));
  for (Served& each : all)
    each.pull.emplace(
        each.server.request(fmt::format("/debug/pprof/profile?seconds={}", kMeasuredSeconds)));
  fmt::print(
      "\n| Under serve, after a minute | Samples | Whole stacks | With stack bytes "
      "|\n|---|---|---|---|\n");
  for (Served& each : all) {
    const std::string saved = run.folder.write("pulled.pb.gz", each.pull->wait().out);
    const std::string json = test::run_bpfsamp({"report", saved, "--format", "json"}).out;
    fmt::print("| {} | {} |\n", each.workload.name,
               judge_samples(run, each.workload.name + ", under serve", json));
    each.work.wait();
  }
}

}  // namespace bpfsamp::benchmark
