// Plays a script of precise records through the scripted PMU, as if this program had caused them.
//   replay [-c CPU] [-r ROUNDS] [-b BURST] SCRIPT
// A line is one record, made of NAME=VALUE words:
//   op=load|store|other  times=N  ip  addr  phys_addr  latency  insn_latency  retire_latency
//   data_src  txn  inexact=1  in_kernel=1  ax ... r15 (not sp)  xmm0.0 ... xmm15.1
// A value is a number, or PLACE or PLACE+NUMBER. The places are this program's exported names,
// `heap`, `stack`, and `file` (a mapping of /etc/programs). The default ip is load_a.
// Prints on stderr how many records were played, and how many reached the overflow path.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../pmu/script.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

_Alignas(64) long counters[8] = {1};
_Alignas(4096) long table[4096];

long load_a(void) { return counters[0] + table[1]; }
long load_b(void) { return counters[1] + table[2]; }
void store_a(long value) { counters[0] = table[3] = value; }

static void *heap, *stack, *file;

static __u64 value_of(char* text) {
  char* end = NULL;
  const __u64 number = strtoull(text, &end, 0);
  if (end != text && *end == '\0') return number;
  const char* name = strsep(&text, "+");
  const void* place = strcmp(name, "heap") == 0    ? heap
                      : strcmp(name, "stack") == 0 ? stack
                      : strcmp(name, "file") == 0  ? file
                                                   : dlsym(RTLD_DEFAULT, name);
  if (place == NULL) errx(2, "unknown place %s", name);
  return (__u64)place + (text != NULL ? strtoull(text, NULL, 0) : 0);
}

static __u64* field_of(struct script_record* record, const char* name) {
  static const char* const registers[SCRIPT_REGISTERS] = {"r15", "r14", "r13", "r12", "bp",
                                                          "bx",  "r11", "r10", "r9",  "r8",
                                                          "ax",  "cx",  "dx",  "si",  "di"};
#define FIELD(name, has) {#name, offsetof(struct script_record, name), has}
  static const struct {
    const char* name;
    size_t offset;
    __u64 has;
  } fields[] = {FIELD(ip, 0),
                FIELD(addr, SCRIPT_HAS_ADDR),
                FIELD(latency, SCRIPT_HAS_LATENCY),
                FIELD(data_src, SCRIPT_HAS_DATA_SRC),
                FIELD(phys_addr, SCRIPT_HAS_PHYS_ADDR),
                FIELD(insn_latency, 0),
                FIELD(retire_latency, 0),
                FIELD(txn, 0),
                FIELD(times, 0),
                FIELD(in_kernel, 0),
                FIELD(inexact, 0)};
  for (size_t i = 0; i < COUNT(fields); i++) {
    if (strcmp(name, fields[i].name) != 0) continue;
    record->has |= fields[i].has;
    return (__u64*)((char*)record + fields[i].offset);
  }
  for (size_t i = 0; i < COUNT(registers); i++) {
    if (strcmp(name, registers[i]) == 0) return &record->registers[i];
  }
  unsigned number = 0;
  unsigned half = 0;
  if (sscanf(name, "xmm%u.%u", &number, &half) != 2 || number > 15 || half > 1) {
    errx(2, "unknown field %s", name);
  }
  record->has |= SCRIPT_HAS_XMM;
  return &record->xmm[2 * number + half];
}

static void parse(char* line, struct script_record* record) {
  record->ip = (__u64)load_a;
  for (char* word = strtok(line, " \n"); word != NULL; word = strtok(NULL, " \n")) {
    const char* name = strsep(&word, "=");
    if (word == NULL) errx(2, "%s has no value", name);
    if (strcmp(name, "op") == 0) {
      record->op = word[0] == 'l' ? SCRIPT_LOAD : word[0] == 's' ? SCRIPT_STORE : SCRIPT_OTHER;
    } else {
      *field_of(record, name) = value_of(word);
    }
  }
}

static struct script* load(int device, const char* path) {
  FILE* lines = fopen(path, "r");
  if (lines == NULL) err(2, "%s", path);
  char* line = NULL;
  size_t room = 0;
  size_t size = 0;
  while (getline(&line, &room, lines) > 0) size++;
  rewind(lines);

  struct script* script = mmap(NULL, sizeof *script + size * sizeof script->records[0],
                               PROT_READ | PROT_WRITE, MAP_SHARED, device, 0);
  if (script == MAP_FAILED) err(1, "mmap");
  while (getline(&line, &room, lines) > 0) parse(line, &script->records[script->size++]);
  free(line);
  fclose(lines);
  return script;
}

// Every interrupt arrives in here, far from the instructions that the records name.
__attribute__((noinline)) void skid(int device, const volatile struct script* script) {
  if (ioctl(device, SCRIPT_PLAY) != 0) err(1, "ioctl");
  while (!script->done) {
  }
}

int main(int argc, char** argv) {
  int cpu = sched_getcpu();
  __u64 rounds = 1;
  __u64 burst = 4;
  for (int option = 0; (option = getopt(argc, argv, "c:r:b:")) != -1;) {
    if (option == '?') return 2;
    if (option == 'c') cpu = (int)value_of(optarg);
    if (option == 'r') rounds = value_of(optarg);
    if (option == 'b') burst = value_of(optarg);
  }
  if (optind + 1 != argc) errx(2, "usage: replay [-c CPU] [-r ROUNDS] [-b BURST] SCRIPT");

  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  if (sched_setaffinity(0, sizeof only, &only) != 0) err(1, "CPU %d", cpu);
  const int device = open("/dev/scripted_pmu", O_RDWR);
  if (device < 0) err(1, "/dev/scripted_pmu");

  heap = calloc(1, 4096);
  stack = &only;
  file = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open("/etc/programs", O_RDONLY), 0);
  struct script* script = load(device, argv[optind]);
  script->rounds = rounds;
  script->burst = burst;
  skid(device, script);
  fprintf(stderr, "replay: played=%llu overflows=%llu bypassed=%llu\n", script->played,
          script->overflows, script->bypassed);
  return 0;
}
