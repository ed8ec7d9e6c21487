#pragma once

#include <span>
#include <vector>

#include "query/plan.h"

struct bpf_program;

namespace bpfsamp::kernel {

// Replaces each placeholder of a program with a jump to the query's code, which goes at the end.
// No instruction moves, so the program's relocations and line information stay right.
[[nodiscard]] Result<std::vector<bpf_insn>> splice_query(std::span<const bpf_insn> program,
                                                         const query::Plan& plan);

// The same, before the program is loaded.
[[nodiscard]] Status add_query(bpf_program& program, const query::Plan& plan);

}  // namespace bpfsamp::kernel
