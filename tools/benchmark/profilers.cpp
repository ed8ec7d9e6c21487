#include "profilers.h"

#include <fmt/format.h>

#include "support/paths.h"

namespace bpfsamp::benchmark {

Tool plain(const std::string& name, const Arguments& prefix) {
  return {name, true, [prefix](const Arguments& command) {
            Arguments call = prefix;
            call.insert(call.end(), command.begin(), command.end());
            return call;
          }};
}

Tool ours(const std::string& name, const Arguments& options, const std::string& hertz) {
  return plain(
      name,
      plain("", {test::build_path("bpfsamp"), "run", "-e", "cpu-clock", "-F", hertz}).run(options));
}

Tool empty_program() {
  return plain("empty BPF program",
               {test::build_path("tools/benchmark/empty-profiler"), kFastRate});
}

Tool perf(const std::string& mode, const std::string& data_file, const std::string& hertz) {
  Tool tool = plain(mode == "fp" ? "perf record -g" : "perf record --call-graph dwarf",
                    {"perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", hertz,
                     "--call-graph", mode, "-o", data_file});
  tool.frame_pointers = mode == "fp";
  tool.report = {"perf", "report", "--stdio", "--no-inline", "-i", data_file};
  return tool;
}

Tool bpftrace() {
  return {"bpftrace", true, [](const Arguments& command) {
            return Arguments{
                "bpftrace", "-e",
                "profile:hz:" + kFastRate + " /pid == cpid/ { @[comm, kstack, ustack] = count(); }",
                "-c", fmt::format("{}", fmt::join(command, " "))};
          }};
}

Tool bcc_profile(const std::string& root) {
  const std::string script = fmt::format(
      "(sleep 0.3; exec \"$@\" interrupt) & exec {0}/ld-linux-x86-64.so.2 --library-path {0} "
      "{1}/usr/sbin/profile-libbpf -f -F {2} -p $!",
      root + "/usr/lib/x86_64-linux-gnu", root, kFastRate);
  return plain("bcc profile (libbpf)", {"sh", "-c", script, "sh"});
}

}  // namespace bpfsamp::benchmark
