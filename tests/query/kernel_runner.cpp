#include "kernel_runner.h"

#include <bpf/bpf.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace bpfsamp::query {
namespace {

Fd make_frame_map() {
  return Fd(bpf_map_create(BPF_MAP_TYPE_ARRAY, "frame", 4, sizeof(query_frame), 1, nullptr));
}

}  // namespace

bool KernelRunner::is_permitted() { return make_frame_map().valid(); }

KernelRunner::KernelRunner(const Plan& plan) : map_(make_frame_map()) {
  std::vector<bpf_insn> program;
  for (const Code* code : {&plan.plain_filter, &plan.name_filter, &plan.vector_filter, &plan.key}) {
    if (code->instructions.empty()) continue;
    program.push_back({BPF_LD | BPF_IMM | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, map_.get()});
    program.push_back({});
    program.insert(program.end(), code->instructions.begin(), code->instructions.end());
    if (code == &plan.key) {
      program.push_back({BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1});
    } else {
      program.push_back({BPF_JMP | BPF_JNE | BPF_K, BPF_REG_0, 0, 1, 0});
    }
    program.push_back({BPF_JMP | BPF_EXIT});
  }
  std::string log(1 << 12, '\0');
  bpf_prog_load_opts options{.sz = sizeof options};
  options.log_size = log.size();
  options.log_buf = log.data();
  program_ = Fd(bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "query", "Dual MIT/GPL", program.data(),
                              program.size(), &options));
  if (!program_.valid()) throw std::runtime_error("not loaded: " + log);
}

bool KernelRunner::evaluate(query_frame& frame) const {
  const uint32_t index = 0;
  bpf_test_run_opts run{.sz = sizeof run};
  if (bpf_map_update_elem(map_.get(), &index, &frame, BPF_ANY) != 0 ||
      bpf_prog_test_run_opts(program_.get(), &run) != 0 ||
      bpf_map_lookup_elem(map_.get(), &index, &frame) != 0) {
    throw std::runtime_error("the program did not run");
  }
  return run.retval != 0;
}

}  // namespace bpfsamp::query
