// Makes translated code call helper_pmu_access before each memory access and each xbegin.
#include "pmu.h"

#include "exec/exec-all.h"
#include "exec/translator.h"
#include "tcg/tcg-op.h"

#include "exec/helper-gen.h"
#include "exec/helper-proto.h"

static void announce(TCGv address, unsigned kind, MemOp op) {
  gen_helper_pmu_access(cpu_env, address, tcg_constant_i32(memop_size(op) << 8 | kind));
}

#define WRAP_PLAIN(name, type, kind)                                                \
  WRAP(void, tcg_gen_qemu_##name, type value, TCGv address, TCGArg mmu, MemOp op) { \
    announce(address, kind, op);                                                    \
    __real_tcg_gen_qemu_##name(value, address, mmu, op);                            \
  }
WRAP_PLAIN(ld_i32, TCGv_i32, LOAD)
WRAP_PLAIN(ld_i64, TCGv_i64, LOAD)
WRAP_PLAIN(st_i32, TCGv_i32, STORE)
WRAP_PLAIN(st_i64, TCGv_i64, STORE)

#define WRAP_ATOMIC(name)                                                                 \
  WRAP(void, tcg_gen_atomic_##name##_i64, TCGv old, TCGv address, TCGv value, TCGArg mmu, \
       MemOp op) {                                                                        \
    announce(address, LOAD | STORE | LOCKED, op);                                         \
    __real_tcg_gen_atomic_##name##_i64(old, address, value, mmu, op);                     \
  }
WRAP_ATOMIC(xchg)
WRAP_ATOMIC(add_fetch)
WRAP_ATOMIC(and_fetch)
WRAP_ATOMIC(or_fetch)
WRAP_ATOMIC(xor_fetch)
WRAP_ATOMIC(fetch_add)
WRAP_ATOMIC(fetch_and)
WRAP_ATOMIC(fetch_or)
WRAP_ATOMIC(fetch_xor)

WRAP(void, tcg_gen_atomic_cmpxchg_i64, TCGv old, TCGv address, TCGv expected, TCGv value,
     TCGArg mmu, MemOp op) {
  announce(address, LOAD | STORE | LOCKED, op);
  __real_tcg_gen_atomic_cmpxchg_i64(old, address, expected, value, mmu, op);
}

static const TranslatorOps* x86_ops;

// QEMU does not know xbegin. Its "address" is the distance to its fallback code.
static void translate_instruction(DisasContextBase* block, CPUState* cpu) {
  enum { XBEGIN_OPCODE = 0xf8c7, XBEGIN_BYTES = 6 };
  const target_ulong pc = block->pc_next;
  if (is_same_page(block, pc + XBEGIN_BYTES - 1) &&
      translator_lduw(cpu->env_ptr, block, pc) == XBEGIN_OPCODE) {
    const int32_t distance = translator_ldl(cpu->env_ptr, block, pc + 2);
    announce(tcg_constant_tl(XBEGIN_BYTES + distance), XBEGIN, MO_8);
  }
  x86_ops->translate_insn(block, cpu);
}

WRAP(void, translator_loop, CPUState* cpu, TranslationBlock* tb, int max_instructions,
     target_ulong pc, void* host_pc, const TranslatorOps* ops, DisasContextBase* block) {
  TranslatorOps own = *ops;
  x86_ops = ops;
  if (processor->tsx) own.translate_insn = translate_instruction;
  __real_translator_loop(cpu, tb, max_instructions, pc, host_pc, &own, block);
}
