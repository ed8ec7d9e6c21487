// Loads with a known hot function, which the build names through HOT.
//   burn spin MILLISECONDS [THREAD_NAME]   uses that much CPU time
//   burn fault PAGES [THREAD_NAME]         takes that many page faults in the function
//   burn churn COUNT PREFIX                makes, uses and removes that many cgroups
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

__attribute__((noipa)) void HOT(volatile char* memory, long count, long stride) {
  for (long i = 0; i < count; i++) memory[i * stride] = 1;
}

// Each cgroup has one process, which takes a page fault and ends. It stays for a while after that.
static int churn(long count, const char* prefix) {
  enum { kAlive = 500 };
  char path[4096];
  for (long i = 0; i < count + kAlive; i++) {
    snprintf(path, sizeof path, "%s%ld", prefix, i);
    if (i < count) {
      if (mkdir(path, 0755) != 0) return 1;
      struct clone_args how = {
          .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = open(path, O_RDONLY)};
      if (syscall(SYS_clone3, &how, sizeof how) == 0) _exit(0);
      close(how.cgroup);
      if (wait(NULL) < 0) return 1;
    }
    snprintf(path, sizeof path, "%s%ld", prefix, i - kAlive);
    if (i >= kAlive && rmdir(path) != 0) return 1;
  }
  return 0;
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const long amount = atol(argv[2]);
  if (strcmp(argv[1], "churn") == 0) return churn(amount, argv[3]);
  if (argc > 3) prctl(PR_SET_NAME, argv[3]);
  const long page = sysconf(_SC_PAGESIZE);
  if (strcmp(argv[1], "fault") == 0) {
    char* memory =
        mmap(NULL, amount * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, amount * page, MADV_NOHUGEPAGE);
    HOT(memory, amount, page);
    return 0;
  }
  mlockall(MCL_CURRENT);  // So that it runs on if its file's mount hangs.
  char byte = 0;
  while (clock() < amount * (CLOCKS_PER_SEC / 1000)) HOT(&byte, 1000000, 0);
  return 0;
}
