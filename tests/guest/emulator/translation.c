// Makes translated code call helper_pmu_access before each memory access, branch and xbegin.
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

// 0 beyond the block's page, which may not be mapped.
static unsigned code_byte(DisasContextBase* block, CPUState* cpu, target_ulong pc) {
  return is_same_page(block, pc) ? translator_ldub(cpu->env_ptr, block, pc) : 0;
}

static bool is_branch(DisasContextBase* block, CPUState* cpu) {
  target_ulong pc = block->pc_next;
  unsigned opcode = code_byte(block, cpu, pc);
  while (opcode == 0x2e || opcode == 0x3e || opcode == 0xf2 || opcode == 0xf3 || opcode >> 4 == 4) {
    opcode = code_byte(block, cpu, ++pc);
  }
  if (opcode == 0x0f) return code_byte(block, cpu, pc + 1) >> 4 == 8;
  if (opcode == 0xff) return among(extract32(code_byte(block, cpu, pc + 1), 3, 3), 2, 4);
  return opcode >> 4 == 7 || among(opcode, 0xe0, 4) || among(opcode, 0xc2, 2) ||
         among(opcode, 0xe8, 2) || opcode == 0xeb;
}

// QEMU does not know xbegin. Its "address" is the distance to its fallback code.
static void translate_instruction(DisasContextBase* block, CPUState* cpu) {
  enum { XBEGIN_OPCODE = 0xf8c7, XBEGIN_BYTES = 6 };
  const target_ulong pc = block->pc_next;
  if (is_branch(block, cpu)) {
    gen_helper_pmu_access(cpu_env, tcg_constant_tl(0), tcg_constant_i32(BRANCH));
  }
  if (processor->tsx && is_same_page(block, pc + XBEGIN_BYTES - 1) &&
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
  own.translate_insn = translate_instruction;
  __real_translator_loop(cpu, tb, max_instructions, pc, host_pc, &own, block);
}
