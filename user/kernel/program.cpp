#include "kernel/program.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <sampler.skel.h>

#include "base/kernel_features.h"
#include "base/text.h"
#include "kernel/splice.h"

namespace bpfsamp::kernel {
namespace {

// The verifier's log level: 1 or 2 for its trace, 4 for its statistics.
uint32_t debug_level() {
  const char* level = std::getenv("BPFSAMP_DEBUG");
  return level == nullptr ? 0 : parse_number(level).value_or(1);
}

int print_libbpf_message(libbpf_print_level /*level*/, const char* format, va_list arguments) {
  return debug_level() != 0 ? std::vfprintf(stderr, format, arguments) : 0;
}

uint32_t nested_pid_namespace() {
  constexpr ino_t kInitialNamespace = 0xEFFFFFFC;
  struct stat status{};
  if (stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == kInitialNamespace) return 0;
  return status.st_ino;
}

settings choose_settings(const plan::Job& job, size_t event, const plan::ScopePlan& scope,
                         const Sizes& sizes) {
  const sources::Sampling& sampling = job.samplings[event];
  const sources::NeededInputs needed(job.plan);
  const std::vector<uint8_t> operands = job.operands();
  settings chosen = sampling.fixed;
  chosen.seed = job.seed;
  chosen.event = event;
  chosen.wake_gap_ns = job.options.continuous ? 250'000'000 : 2'000'000;
  chosen.bucket_mask = std::max<size_t>(sizes.table_slots / 2, 1) - 1;
  chosen.space_mask = sizes.spaces - 1;
  chosen.ring_bytes = sizes.ring_bytes;
  chosen.pid_namespace = nested_pid_namespace();

  chosen.early_inputs = needed.early;
  chosen.late_inputs = needed.late;
  chosen.key_words = job.plan.key_words;
  chosen.key_area = std::max<size_t>(job.plan.key_words, operands.size());
  chosen.operand_count = operands.size();
  std::copy(operands.begin(), operands.end(), chosen.operands);
  chosen.keys_per_process = job.plan.has(query::Column::Kind::kDataSym);
  chosen.hist = job.plan.hist.has_value();

  if (scope.follows_threads()) chosen.skip_idle = false;  // They never count the idle task.
  chosen.check_cpu = !scope.wanted().cpus.empty();
  chosen.check_member = scope.checks_members(sampling);
  chosen.check_selectors = !scope.wanted().selectors.empty();

  chosen.stacks = job.plan.has(query::Column::Kind::kStack);
  chosen.kernel_stacks = !chosen.skip_kernel;
  chosen.may_read_user = job.may_read_user;
  if (chosen.precise && chosen.stacks) chosen.late_inputs |= INPUT_BIT(INPUT_CODE);
  chosen.vectors = sampling.vectors.settings;
  chosen.vectors.first_preemptor = job.cpu_count();
  return chosen;
}

// The shared maps need each hook once, so it comes with the first event that calls for it.
std::vector<bpf_program*> hook_programs(const sampler_bpf& object, const plan::Job& job,
                                        size_t event, const plan::ScopePlan& scope) {
  std::vector<bpf_program*> programs;
  if (event == 0 && job.names_addresses()) programs.push_back(object.progs.on_new_area);
  if (job.samplings[event].vectors.forces_switch()) programs.push_back(object.progs.on_switch_out);
  const auto first_with_members = std::find_if(
      job.samplings.begin(), job.samplings.end(),
      [&](const sources::Sampling& sampling) { return scope.checks_members(sampling); });
  if (first_with_members == job.samplings.begin() + static_cast<ptrdiff_t>(event)) {
    programs.push_back(object.progs.on_fork);
    if (scope.from_exec()) programs.push_back(object.progs.on_exec);
  }
  return programs;
}

Status add_query(bpf_program* program, const query::Plan& plan) {
  std::vector<bpf_insn> spliced =
      TRY(splice_query({bpf_program__insns(program), bpf_program__insn_cnt(program)}, plan));
  if (bpf_program__set_insns(program, spliced.data(), spliced.size()) != 0) {
    return system_failure("cannot add the query to the BPF program");
  }
  return {};
}

Unexpected load_failure(int error_number) {
  if (error_number == EPERM || error_number == ENOMEM || error_number == EMFILE) {
    return bpf_failure("cannot load the BPF program", error_number);
  }
  if (const Status types = require_kernel_types(); !types) return Unexpected(types.error());
  return failure(
      system_failure("the kernel refused the BPF program", error_number).value().cause,
      "bpfsamp needs Linux 6.1 or later, CAP_BPF and CAP_PERFMON, and no confidentiality "
      "lockdown; bpfsamp doctor checks these, and BPFSAMP_DEBUG=1 shows the kernel's log");
}

}  // namespace

void Program::Destroy::operator()(sampler_bpf* object) const { sampler_bpf::destroy(object); }

Status Program::create_tables(const plan::Job& job, const sources::Sampling& sampling,
                              const plan::ScopePlan& scope, const settings& chosen) {
  const size_t scratch_count = job.cpu_count() * chosen.scratches_per_cpu;
  const size_t bucket_count = scratch_count * (chosen.bucket_mask + 1);
  scratches_ = TRY(MappedArray::create<scratch>("bpfsamp_scratches", scratch_count));
  buckets_ = TRY(MappedArray::create<bucket>("bpfsamp_buckets", bucket_count));
  if (chosen.hist) {
    hists_ = TRY(MappedArray::create<hist_bucket>("bpfsamp_hists", bucket_count));
  }
  for (size_t index = 0; index < scratch_count; ++index) {
    const int cpu = static_cast<int>(index / chosen.scratches_per_cpu);
    scratch& its_scratch = scratches_.as<scratch>()[index];
    its_scratch.cpu_out_of_scope = !scope.includes_cpu(cpu);
    for (const events::Counter& counter : sampling.event.counters) {
      if (sources::counts_on(counter, cpu))
        its_scratch.unsupplied = sources::unsupplied_inputs(counter);
    }
  }
  return {};
}

Result<Program> Program::load(const plan::Job& job, size_t event, const plan::ScopePlan& scope,
                              const SharedMaps& shared) {
  const sources::Sampling& sampling = job.samplings[event];
  const int cgroup = TRY(scope.checked_cgroup(sampling));
  settings chosen = choose_settings(job, event, scope, shared.sizes);
  chosen.check_cgroup = cgroup >= 0;

  Program program;
  program.key_area_ = chosen.key_area;
  TRY(program.create_tables(job, sampling, scope, chosen));
  libbpf_set_print(print_libbpf_message);
  program.object_.reset(sampler_bpf::open());
  if (!program.object_) return system_failure("cannot open the BPF object");
  sampler_bpf& object = *program.object_;
  object.rodata->settings = chosen;
  for (const auto& [map, fd] : {std::pair{object.maps.scratches, program.scratches_.fd()},
                                {object.maps.buckets, program.buckets_.fd()},
                                {object.maps.hists, program.hists_.fd()},
                                {object.maps.caches, shared.caches.fd()},
                                {object.maps.spaces, shared.spaces.fd()},
                                {object.maps.members, shared.members.fd()},
                                {object.maps.rings, shared.ring_directory.get()}}) {
    if (fd >= 0 && bpf_map__reuse_fd(map, fd) != 0) return load_failure(errno);
  }

  bpf_program* entry = bpf_object__find_program_by_name(object.obj, sampling.program);
  const std::vector<bpf_program*> hooks = hook_programs(object, job, event, scope);
  bpf_program* each = nullptr;
  bpf_object__for_each_program(each, object.obj) {
    bpf_program__set_autoload(each,
                              each == entry || std::count(hooks.begin(), hooks.end(), each) > 0);
  }
  TRY(add_query(entry, job.plan));
  if (sampling.vectors.forces_switch()) {
    TRY(add_query(object.progs.on_switch_out, job.plan));
    const std::span<scratch> scratches = program.scratches_.as<scratch>();
    for (size_t i = 0; i < scratches.size(); ++i) {
      scratches[i].capture.switch_is_prompt =
          shared.preemptors->preempts(i / chosen.scratches_per_cpu);
    }
  }
  bpf_program__set_log_level(entry, debug_level());
  if (sampler_bpf::load(&object) != 0) return load_failure(errno);
  program.fd_ = bpf_program__fd(entry);

  const uint32_t only_key = 0;
  if (cgroup >= 0 &&
      bpf_map_update_elem(bpf_map__fd(object.maps.scope_cgroup), &only_key, &cgroup, 0) != 0) {
    return bpf_failure("cannot limit the BPF program to the cgroup", errno);
  }
  for (const bpf_program* hook : hooks) {
    const std::string section = bpf_program__section_name(hook);
    const std::string tracepoint = section.substr(section.find('/') + 1);
    Fd link(bpf_raw_tracepoint_open(tracepoint.c_str(), bpf_program__fd(hook)));
    if (!link.valid()) return bpf_failure("cannot attach to the tracepoint " + tracepoint, errno);
    program.hooks_.push_back(std::move(link));
  }
  return program;
}

void Program::vacate(size_t index) const {
  slot& vacated = buckets_.as<slot>()[index];
  shared_store(vacated.floor, shared_load(vacated.begun));
  shared_store(vacated.hash, 0);
}

size_t Program::bytes() const { return scratches_.bytes() + buckets_.bytes() + hists_.bytes(); }

}  // namespace bpfsamp::kernel
