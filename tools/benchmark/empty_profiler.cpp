// empty-profiler HZ COMMAND...: runs a command under cpu-clock with a BPF program that only
// returns. This is what every profiler's interrupt costs before the profiler does anything.
#include <sys/ioctl.h>

#include <cstdio>
#include <cstdlib>

#include <bpf/bpf.h>

#include "base/perf_open.h"

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
  const int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "empty", "GPL", code, 2, nullptr);
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
  attr.freq = 1;
  attr.inherit = 1;
  attr.sample_freq = std::strtoull(argv[1], nullptr, 10);
  const bpfsamp::Fd event = bpfsamp::perf_open(attr, {.pid = 0});
  if (ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program) == 0 && dup(event.get()) >= 0) {
    execvp(argv[2], argv + 2);  // The duplicate stays open.
  }
  std::perror("empty-profiler");
  return 1;
}
