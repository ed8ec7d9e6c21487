// return_prober OFFSET PROGRAM ARGUMENT...: runs the program under one of the kernel's return
// probes.
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char** argv) {
  char type[16] = "";
  FILE* file = fopen("/sys/bus/event_source/devices/uprobe/type", "re");
  if (argc < 3 || !file || !fgets(type, sizeof type, file)) exit(2);
  struct perf_event_attr attr = {.type = atoi(type),
                                 .size = sizeof attr,
                                 .config = 1,
                                 .uprobe_path = (unsigned long)argv[2],
                                 .probe_offset = strtoul(argv[1], NULL, 16)};
  if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0) execv(argv[2], argv + 2);
  perror("return_prober");
  exit(1);
}
