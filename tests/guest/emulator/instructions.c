// The instructions through which the guest reaches the PMU.
#include "pmu.h"

#include "exec/exec-all.h"

static void set_edx_eax(CPUX86State* env, uint64_t value) {
  env->regs[R_EAX] = (uint32_t)value;
  env->regs[R_EDX] = value >> 32;
}

WRAP(void, helper_cpuid, CPUX86State* env) {
  const uint32_t leaf = env->regs[R_EAX], subleaf = env->regs[R_ECX];
  __real_helper_cpuid(env);
  if (processor->amd) {
    amd_cpuid(pmu_of(env), leaf);
  } else {
    intel_cpuid(pmu_of(env), leaf, subleaf);
  }
}

WRAP(void, helper_rdmsr, CPUX86State* env) {
  Pmu* p = pmu_of(env);
  uint64_t value = 0;
  update_counts(p);
  const bool ours = (processor->amd ? amd_read_msr : intel_read_msr)(p, env->regs[R_ECX], &value);
  schedule(p);
  if (ours) {
    set_edx_eax(env, value);
  } else {
    __real_helper_rdmsr(env);
  }
}

WRAP(void, helper_wrmsr, CPUX86State* env) {
  Pmu* p = pmu_of(env);
  const uint64_t value = deposit64(env->regs[R_EAX], 32, 32, env->regs[R_EDX]);
  update_counts(p);
  const bool ours = (processor->amd ? amd_write_msr : intel_write_msr)(p, env->regs[R_ECX], value);
  schedule(p);
  if (!ours) __real_helper_wrmsr(env);
}

// QEMU's own always faults, so the translator puts no code after it.
WRAP(void, helper_rdpmc, CPUX86State* env) {
  enum { RDPMC_METRICS = 1 << 29, RDPMC_FIXED = 1 << 30, RDPMC_BYTES = 2 };
  Pmu* p = pmu_of(env);
  const uint32_t n = env->regs[R_ECX];
  const uint32_t i = n == RDPMC_METRICS ? SLOTS_COUNTER
                     : n & RDPMC_FIXED  ? FIRST_FIXED + (n - RDPMC_FIXED)
                                        : n;
  const bool allowed = p->mode == SELECT_OS || (env->cr[4] & CR4_PCE_MASK) != 0;
  if (!allowed || i >= COUNTERS || !(p->core->counters & BIT_ULL(i))) __real_helper_rdpmc(env);
  update_counts(p);
  set_edx_eax(env, n == RDPMC_METRICS ? read_metrics(p) : p->value[i]);
  schedule(p);
  env->eip += RDPMC_BYTES;
  cpu_loop_exit_noexc(p->cpu);
}

// QEMU 7.2's cmpxchg16b computes the flags without first storing how. At the start of a turn it
// then takes an operand for all of the register, and Linux goes on with the direction flag set.
WRAP(uint32_t, cpu_cc_compute_all, CPUX86State* env, int op) {
  return __real_cpu_cc_compute_all(env, op) & (CC_O | CC_S | CC_Z | CC_A | CC_P | CC_C);
}
