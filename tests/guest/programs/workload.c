// Known work for the guests: workload spin|bpf|calls|syscalls|faults N
// It is counted and not timed, because a guest's clock runs on while the host is busy.
#define _GNU_SOURCE
#include <err.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static volatile long sink;

KEEP void inner(void) {
  for (long i = 0; i < 200000; i++) sink = i;
}

KEEP void outer(long rounds) {
  while (rounds-- > 0) inner();
}

KEEP void probed(long value) { sink = value; }

KEEP void touch(char* page) { *page = 1; }

static void run_bpf_program(long rounds) {
  const struct bpf_insn count_down[] = {
      {.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 500},
      {.code = BPF_ALU64 | BPF_SUB | BPF_K, .imm = 1},
      {.code = BPF_JMP | BPF_JNE | BPF_K, .off = -2},
      {.code = BPF_JMP | BPF_EXIT},
  };
  static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .prog_name = "latecomer"};
  load.insns = (__u64)count_down;
  load.insn_cnt = sizeof count_down / sizeof count_down[0];
  load.license = (__u64) "MIT";
  static const char packet[64];
  static union bpf_attr run = {.test = {.data_size_in = sizeof packet, .repeat = 2000}};
  run.test.data_in = (__u64)packet;
  run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
  while (rounds-- > 0) {
    if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run) != 0) err(1, "bpf");
    run.test.data_size_out = 0;
  }
}

int main(int argc, char** argv) {
  if (argc != 3) errx(2, "usage: workload KIND AMOUNT");
  const char* kind = argv[1];
  const long amount = strtol(argv[2], NULL, 10);
  if (strcmp(kind, "spin") == 0) {
    outer(amount);
  } else if (strcmp(kind, "bpf") == 0) {
    run_bpf_program(amount);
  } else if (strcmp(kind, "calls") == 0) {
    for (long i = 0; i < amount; i++) probed(i % 4 == 0 ? 7 : 42);
  } else if (strcmp(kind, "syscalls") == 0) {
    for (long i = 0; i < amount; i++) sink = getppid();
  } else if (strcmp(kind, "faults") == 0) {
    const long page = getpagesize();
    char* pages = mmap(NULL, amount * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, amount * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < amount; i++) touch(pages + i * page);
  } else {
    errx(2, "unknown kind %s", kind);
  }
  return 0;
}
