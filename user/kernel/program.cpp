#include "kernel/program.h"

#include <algorithm>
#include <bit>
#include <future>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <sampler.skel.h>

#include "kernel/loading.h"
#include "kernel/splice.h"

namespace bpfsamp::kernel {
namespace {

settings choose_settings(const plan::Job& job, size_t event, const plan::ScopePlan& scope,
                         const Sizes& sizes) {
  const sources::Sampling& sampling = job.samplings[event];
  const sources::NeededInputs needed(job.plan);
  const std::vector<uint16_t> operands = job.operands();
  settings chosen = sampling.fixed;
  chosen.seed = job.seed;
  chosen.event = event;
  chosen.wake_gap_ns = job.options.continuous ? 50'000'000 : 2'000'000;
  chosen.bucket_mask = std::max<size_t>(sizes.table_slots / 2, 1) - 1;
  chosen.page_shift = std::countr_zero(static_cast<unsigned>(getpagesize()));
  chosen.ring_bytes = sizes.ring_bytes;
  chosen.pid_namespace = nested_pid_namespace();

  chosen.early_inputs = needed.early;
  chosen.late_inputs = needed.late;
  chosen.key_words = job.plan.key_words;
  chosen.key_area = job.key_area();
  chosen.operand_count = operands.size();
  std::copy(operands.begin(), operands.end(), chosen.operands);
  chosen.keys_per_process = job.plan.has(query::Column::Kind::kDataSym);
  chosen.hist = job.plan.hist.has_value();

  if (scope.follows_threads()) chosen.skip_idle = false;  // They never count the idle task.
  chosen.check_member = scope.checks_members(sampling);
  chosen.check_selectors = !scope.wanted().selectors.empty();

  chosen.locates_code = job.names_addresses();
  chosen.stacks = job.plan.has(query::Column::Kind::kStack);
  // A sample that waits for vector registers could not go back to its stack.
  chosen.knows_stacks =
      chosen.stacks && kHostArch == Arch::kX86 && !sampling.vectors.forces_switch();
  chosen.kernel_stacks = !chosen.skip_kernel;
  chosen.may_read_user = job.may_read_user;
  if (chosen.precise && chosen.stacks) chosen.late_inputs |= INPUT_BIT(INPUT_CODE);
  chosen.vectors = sampling.vectors.settings;
  chosen.vectors.first_preemptor = job.cpu_limit;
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

}  // namespace

void Program::Destroy::operator()(sampler_bpf* object) const { sampler_bpf::destroy(object); }

Program::Program(const Parts& parts, size_t event)
    : parts_(parts),
      sampling_(parts.job.samplings[event]),
      settings_(choose_settings(parts.job, event, parts.scope, parts.maps.sizes)) {
  settings_.file_seed = parts.file_seed;
}

size_t Program::stride() const {
  return sizeof(scratch) +
         (slot_count() * (sizeof(slot) + (settings_.hist ? sizeof(hist_sums) : 0)));
}

Status Program::create_scratches(const CpuList& cpus) {
  for (const int cpu : cpus) {
    MappedArray array =
        TRY(MappedArray::create("bpfsamp_scratch", stride(), settings_.scratches_per_cpu));
    for (size_t i = 0; i < settings_.scratches_per_cpu; ++i) {
      scratch& fresh = *array.at<scratch>(i * stride());
      fresh.ignores_samples = 1;
      fresh.capture.switch_is_prompt =
          sampling_.vectors.forces_switch() && parts_.maps.preemptors->preempts(cpu);
      for (const events::Counter& counter : sampling_.event.counters) {
        if (sources::counts_on(counter, cpu))
          fresh.unsupplied = sources::unsupplied_inputs(counter);
      }
    }
    scratches_.try_emplace(cpu, std::move(array));
  }
  return {};
}

Status Program::publish_scratches() {
  std::vector<MapOfMaps::Entry> entries;
  for (const auto& [cpu, array] : scratches_) {
    if (array.fd() >= 0) entries.push_back({static_cast<uint32_t>(cpu), array.fd()});
  }
  TRY(directory_.set(entries));
  for (auto& [cpu, array] : scratches_) array.close_fd();
  return {};
}

Status Program::add_cpus(const CpuList& cpus) {
  TRY(create_scratches(cpus));
  return publish_scratches();
}

Result<std::unique_ptr<Program>> Program::load(const Parts& parts, size_t event) {
  std::unique_ptr<Program> program(new Program(parts, event));
  TRY(program->create_scratches(parts.job.cpus));
  program->directory_ = TRY(MapOfMaps::create("bpfsamp_cpus", parts.job.cpu_limit,
                                              program->scratches_.begin()->second.fd()));
  // Older kernels make this wait for some 20 ms, about as long as the verifier takes.
  std::future<Status> published = std::async(std::launch::async | std::launch::deferred,
                                             &Program::publish_scratches, program.get());
  TRY(program->load_object());
  TRY(published.get());
  return program;
}

Status Program::load_object() {
  const plan::Job& job = parts_.job;
  const int cgroup = TRY(parts_.scope.checked_cgroup(sampling_));
  settings_.check_cgroup = cgroup >= 0;
  object_.reset(TRY(open_object<sampler_bpf>()));
  sampler_bpf& object = *object_;
  object.rodata->settings = settings_;
  for (const auto& [map, fd] : {std::pair{object.maps.scratches, directory_.fd()},
                                {object.maps.query_state, parts_.maps.state_array.fd()},
                                {object.maps.members, parts_.maps.members.fd()},
                                {object.maps.rings, parts_.maps.ring_directory.fd()},
                                {object.maps.code_caches, parts_.code_fd},
                                {object.maps.rule_segments, parts_.rules_fd}}) {
    if (fd >= 0) TRY(share_map(*map, fd));
  }

  bpf_program* entry = bpf_object__find_program_by_name(object.obj, sampling_.program);
  const std::vector<bpf_program*> hooks = hook_programs(object, job, settings_.event, parts_.scope);
  std::vector<bpf_program*> wanted = hooks;
  wanted.push_back(entry);
  TRY(add_query(entry, job.plan));
  if (sampling_.vectors.forces_switch()) TRY(add_query(object.progs.on_switch_out, job.plan));
  TRY(load_programs(*object.skeleton, wanted));
  fd_ = bpf_program__fd(entry);

  const uint32_t only_key = 0;
  if (cgroup >= 0 &&
      bpf_map_update_elem(bpf_map__fd(object.maps.scope_cgroup), &only_key, &cgroup, 0) != 0) {
    return bpf_failure("cannot limit the BPF program to the cgroup", errno);
  }
  for (const bpf_program* hook : hooks) hooks_.push_back(TRY(attach_hook(*hook)));
  return {};
}

void Program::take_samples(int cpu, bool takes) const {
  const auto array = scratches_.find(cpu);
  if (array == scratches_.end()) return;
  const bool ignores = !takes || !parts_.scope.includes_cpu(cpu);
  for (size_t i = 0; i < settings_.scratches_per_cpu; ++i) {
    shared_store(array->second.at<scratch>(i * stride())->ignores_samples, ignores);
  }
}

std::vector<Table> Program::tables(int cpu) const {
  const MappedArray& array = scratches_.at(cpu);
  std::vector<Table> tables;
  for (uint32_t i = 0; i < settings_.scratches_per_cpu; ++i) {
    const size_t slots = (i * stride()) + sizeof(scratch);
    tables.push_back({(cpu * MAX_SCRATCHES) + i,
                      &array.at<scratch>(i * stride())->counts,
                      {array.at<slot>(slots), slot_count()},
                      {array.at<hist_sums>(slots + (slot_count() * sizeof(slot))),
                       settings_.hist ? slot_count() : 0}});
  }
  return tables;
}

size_t Program::bytes() const { return scratches_.size() * settings_.scratches_per_cpu * stride(); }

}  // namespace bpfsamp::kernel
