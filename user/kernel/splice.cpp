#include "kernel/splice.h"

#include <limits>

#include <bpf/libbpf.h>

#include "bpfsamp/settings.h"

namespace bpfsamp::kernel {
namespace {

const query::Code* code_for(const bpf_insn& instruction, const query::Plan& plan) {
  if (instruction.code != (BPF_ALU64 | BPF_MOV | BPF_K)) return nullptr;
  switch (instruction.imm) {
    case SPLICE_PLAIN_FILTER:
      return &plan.plain_filter;
    case SPLICE_NAME_FILTER:
      return &plan.name_filter;
    case SPLICE_VECTOR_FILTER:
      return &plan.vector_filter;
    case SPLICE_TEXT_SOURCES:
      return &plan.text_sources;
    case SPLICE_WEIGHT:
      return &plan.weight;
    case SPLICE_KEY:
      return &plan.key;
    default:
      return nullptr;
  }
}

bpf_insn jump(size_t from, size_t to) {
  return {.code = BPF_JMP | BPF_JA, .off = static_cast<int16_t>(to - from - 1)};
}

}  // namespace

Result<std::vector<bpf_insn>> splice_query(std::span<const bpf_insn> program,
                                           const query::Plan& plan) {
  std::vector<bpf_insn> spliced(program.begin(), program.end());
  for (size_t at = 0; at < program.size(); ++at) {
    const query::Code* code = code_for(program[at], plan);
    // A placeholder that stays is not 0, and so lets every sample pass.
    if (code == nullptr || code->instructions.empty()) continue;
    spliced[at] = jump(at, spliced.size());
    spliced.insert(spliced.end(), code->instructions.begin(), code->instructions.end());
    // Only a filter gives r0 a value.
    if (program[at].imm >= SPLICE_TEXT_SOURCES) spliced.push_back(program[at]);
    spliced.push_back(jump(spliced.size(), at + 1));
  }
  if (spliced.size() > static_cast<size_t>(std::numeric_limits<int16_t>::max())) {
    return mistake("the query is too large for a BPF program", "shorten --filter or --by");
  }
  return spliced;
}

Status add_query(bpf_program& program, const query::Plan& plan) {
  std::vector<bpf_insn> spliced =
      TRY(splice_query({bpf_program__insns(&program), bpf_program__insn_cnt(&program)}, plan));
  if (bpf_program__set_insns(&program, spliced.data(), spliced.size()) != 0) {
    return system_failure("cannot add the query to the BPF program");
  }
  return {};
}

}  // namespace bpfsamp::kernel
