// Gives each CPU its PMU once QEMU has built the machine.
#include "pmu.h"

#include "qemu/error-report.h"
#include "sysemu/cpu-timers.h"
#include "sysemu/sysemu.h"

Pmu pmus[MAX_CPUS];
int cpu_count;
const Processor* processor;
int64_t skid = 40;
Lie lie;

static G_NORETURN void refuse(const char* reason) {
  error_report("the emulated PMU %s", reason);
  exit(2);
}

static Lie lie_named(const char* name) {
  static const char* const names[] = {
      [LIE_NONE] = "",           [LIE_COUNT] = "count",         [LIE_SKID] = "skid",
      [LIE_IP] = "ip",           [LIE_REGISTERS] = "registers", [LIE_VECTORS] = "vectors",
      [LIE_ADDRESS] = "address", [LIE_LATENCY] = "latency",     [LIE_LEVEL] = "level",
      [LIE_SNOOP] = "snoop",     [LIE_STORES] = "stores"};
  for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
    if (strcmp(name, names[i]) == 0) return i;
  }
  refuse("does not know that lie");
}

static void start(Notifier* notifier, void* unused) {
  CPUState* cpu;
  CPU_FOREACH(cpu) cpu_count++;
  processor = find_processor(first_cpu->env_ptr);
  if (processor == NULL) refuse("does not know this CPU model");
  if (cpu_count > MAX_CPUS) refuse("cannot have so many CPUs");
  if (!icount_enabled()) refuse("needs -icount");
  if (getenv("PMU_SKID") != NULL) skid = atoll(getenv("PMU_SKID"));
  lie = lie_named(getenv("PMU_LIE") ?: "");

  CPU_FOREACH(cpu) {
    const bool is_atom = processor->atom != NULL && 2 * cpu->cpu_index >= cpu_count;
    pmus[cpu->cpu_index] = (Pmu){.cpu = cpu,
                                 .env = cpu->env_ptr,
                                 .core = is_atom ? processor->atom : processor->core,
                                 .mode = SELECT_OS,
                                 .interrupt_at = NEVER};
  }
  if (processor->amd) add_ibs_lvt();
}

static void __attribute__((constructor)) install(void) {
  static Notifier notifier = {.notify = start};
  qemu_add_machine_init_done_notifier(&notifier);
}
