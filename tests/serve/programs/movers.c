// movers CGROUP...: one process for each, all at once. Number i takes 100 + i page faults in its
// own cgroup, on two CPUs, then moves to the next for 7 more, and ends there. The cgroups are
// removed.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_procs(const char* cgroup) {
  char path[4096];
  snprintf(path, sizeof path, "%s/cgroup.procs", cgroup);
  const int fd = open(path, O_WRONLY);
  if (fd < 0) err(1, "%s", path);
  return fd;
}

static void join(int procs) {
  if (write(procs, "0", 1) != 1) _exit(1);
}

static void fault(long pages) {
  const long page = getpagesize();
  volatile char* memory =
      mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise((void*)memory, pages * page, MADV_NOHUGEPAGE);
  for (long i = 0; i < pages; ++i) {
    memory[i * page] = 1;
    if (i % 16 == 0) sched_yield();
  }
}

static void change_cpu(void) {
  cpu_set_t others;
  sched_getaffinity(0, sizeof others, &others);
  CPU_CLR(sched_getcpu(), &others);
  sched_setaffinity(0, sizeof others, &others);
}

int main(int count, char** cgroups) {
  for (int i = 1; i < count; ++i) {
    if (fork() != 0) continue;
    const int own = open_procs(cgroups[i]);
    const int next = open_procs(cgroups[(i % (count - 1)) + 1]);
    if (mlockall(MCL_CURRENT) != 0) err(1, "mlockall");  // So that nothing else faults.
    join(own);
    fault(50);
    change_cpu();
    fault(50 + i - 1);
    join(next);
    fault(7);
    _exit(0);
  }
  int failed = 0;
  for (int status = 0; wait(&status) > 0;) failed |= status;
  for (int i = 1; i < count; ++i) rmdir(cgroups[i]);
  return failed != 0;
}
