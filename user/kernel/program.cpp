#include "kernel/program.h"

#include <algorithm>
#include <bit>
#include <future>
#include <set>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>

#include "base/time.h"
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
  chosen.loaded_ns = monotonic_ns();
  chosen.wake_gap_ns = job.options.continuous ? 50'000'000 : 2'000'000;
  chosen.bucket_mask = std::max<size_t>(sizes.table_slots / 2, 1) - 1;
  chosen.page_shift = std::countr_zero(static_cast<unsigned>(getpagesize()));
  chosen.ring_bytes = sizes.ring_bytes;
  // Each wake-up finds the CPU's caches cold, so a small ring that fills at a steady pace may fill
  // further.
  chosen.pile_bytes =
      sizes.ring_bytes / (job.options.continuous && !sampling.comes_in_bursts ? 6 : 32);
  chosen.pid_namespace = nested_pid_namespace();

  chosen.early_inputs = needed.early;
  chosen.late_inputs = needed.late;
  chosen.key_words = job.plan.key_words;
  chosen.key_area = job.key_area();
  chosen.operand_count = operands.size();
  std::copy(operands.begin(), operands.end(), chosen.operands);
  chosen.keys_per_process = job.plan.has(query::Column::Kind::kDataSym);
  chosen.hist = job.plan.hist.has_value();

  if (scope.follows_threads() && sampling.follows_scope())
    chosen.skip_idle = false;  // They never count the idle task.
  chosen.check_member = scope.checks_members(sampling);
  chosen.check_selectors = !scope.wanted().selectors.empty();

  chosen.locates_code = job.names_addresses();
  chosen.stacks = job.plan.has(query::Column::Kind::kStack);
  // A sample that waits for vector registers could not go back to its stack.
  chosen.knows_stacks =
      chosen.stacks && kHostArch == Arch::kX86 && !sampling.vectors.forces_switch();
  chosen.script_frames = job.has_script_frames();
  chosen.kernel_stacks = !chosen.skip_kernel;
  chosen.may_read_user = job.may_read_user;
  if (chosen.precise && chosen.stacks) chosen.late_inputs |= INPUT_BIT(INPUT_CODE);
  chosen.vectors = sampling.vectors.settings;
  chosen.vectors.first_preemptor = job.cpu_limit;
  return chosen;
}

// The shared maps need each hook once, so it comes with the first event that calls for it.
std::vector<const char*> shared_hooks(const plan::Job& job, size_t event,
                                      const plan::ScopePlan& scope) {
  std::vector<const char*> programs;
  if (event == 0 && job.names_addresses()) programs.push_back("on_new_area");
  if (job.samplings[event].vectors.forces_switch()) programs.push_back("on_switch_out");
  const auto first_with_members = std::find_if(
      job.samplings.begin(), job.samplings.end(),
      [&](const sources::Sampling& sampling) { return scope.checks_members(sampling); });
  if (first_with_members == job.samplings.begin() + static_cast<ptrdiff_t>(event)) {
    programs.push_back("on_fork");
    if (scope.from_exec()) programs.push_back("on_exec");
  }
  return programs;
}

// POWER's JIT has no tail calls in a program that has functions.
bool starts_native(const plan::Job& job, const sources::Sampling& sampling) {
  const bool may_defer = !job.options.continuous && !job.options.expects_scripts;
  return kHostArch != Arch::kPowerPc && sampling.object == sources::Object::kSampler &&
         std::string_view(sampling.program).ends_with("overflow") &&
         !sampling.vectors.forces_switch() && (may_defer || !job.has_script_frames());
}

}  // namespace

Program::Program(const Parts& parts, size_t event)
    : parts_(parts),
      sampling_(parts.job.samplings[event]),
      settings_(choose_settings(parts.job, event, parts.scope, parts.maps.sizes)) {
  settings_.file_seed = parts.file_seed;
}

size_t Program::stride() const {
  return sizeof(scratch) +
         (slot_count() * (sizeof(slot) + (settings_.hist ? sizeof(hist_sums) : 0))) +
         std::max(slot_count(), alignof(scratch));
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

Status Program::set_up_maps() {
  for (const auto& [name, fd] : {std::pair{"scratches", directory_.fd()},
                                 {"query_state", parts_.maps.state_array.fd()},
                                 {"members", parts_.maps.members.fd()},
                                 {"rings", parts_.maps.ring_directory.fd()},
                                 {"code_caches", parts_.code_fd},
                                 {"rule_segments", parts_.rules_fd}}) {
    if (fd >= 0) TRY(share_map(object_.map(name), fd));
  }
  for (const sources::OwnMap& own : sampling_.maps) {
    bpf_map& map = object_.map(own.name);
    bpf_map__set_max_entries(&map, own.entries);
    if (own.content.empty()) continue;
    const MappedArray array =
        TRY(MappedArray::create(own.name, bpf_map__value_size(&map), own.entries));
    own.content.copy(array.at<char>(), array.bytes());
    TRY(share_map(map, array.fd()));
  }
  if (sampling_.object == sources::Object::kWaits) waits_ = TRY(Waits::prepare(object_));
  return {};
}

Status Program::load_object() {
  const plan::Job& job = parts_.job;
  const int cgroup = TRY(parts_.scope.checked_cgroup(sampling_));
  settings_.check_cgroup = cgroup >= 0;
  if (cgroup >= 0) settings_.scope_cgroup = TRY(parts_.scope.cgroup_id());
  const bool is_native = starts_native(job, sampling_);
  object_ =
      TRY(SamplingObject::open(is_native ? sources::Object::kNative : sampling_.object, settings_));
  if (is_native && settings_.script_frames)
    script_program_ =
        std::make_shared<ScriptProgram>(object_, sampling_.program, settings_, job.plan);
  TRY(set_up_maps());

  const std::vector<const char*> hooks = shared_hooks(job, settings_.event, parts_.scope);
  std::vector<bpf_program*> wanted;
  for (const char* hook : hooks) wanted.push_back(&object_.program(hook));
  if (waits_) wanted.push_back(&waits_->sweep_program());
  for (const sources::Hook& hook : sampling_.hooks)
    wanted.push_back(&object_.program(hook.program));
  if (sampling_.at_window_end != nullptr)
    wanted.push_back(&object_.program(sampling_.at_window_end));
  if (sampling_.program != nullptr) wanted.push_back(&object_.program(sampling_.program));
  for (bpf_program* each : std::set(wanted.begin(), wanted.end())) TRY(add_query(*each, job.plan));
  TRY(load_programs(object_.skeleton(), wanted));
  if (sampling_.program != nullptr) fd_ = bpf_program__fd(wanted.back());

  const uint32_t only_key = 0;
  if (cgroup >= 0 &&
      bpf_map_update_elem(bpf_map__fd(&object_.map("scope_cgroup")), &only_key, &cgroup, 0) != 0) {
    return bpf_failure("cannot limit the BPF program to the cgroup", errno);
  }
  if (waits_) TRY(waits_->attach(settings_.locates_code != 0));
  for (const char* hook : hooks) hooks_.push_back(TRY(attach_hook(object_.program(hook))));
  for (const sources::Hook& hook : sampling_.hooks)
    own_hooks_.push_back(TRY(attach_hook(object_.program(hook.program), hook.tracepoint)));
  return {};
}

Status Program::end_window() const {
  if (sampling_.at_window_end == nullptr) return {};
  bpf_test_run_opts options{.sz = sizeof options};
  if (bpf_prog_test_run_opts(bpf_program__fd(&object_.program(sampling_.at_window_end)),
                             &options) == 0)
    return {};
  return bpf_failure("cannot run a BPF program", errno);
}

void Program::detach() {
  if (own_hooks_.empty()) return;
  while (!own_hooks_.empty()) own_hooks_.pop_back();
  directory_.erase(scratches_.begin()->first);  // This waits for the programs that are running.
}

void Program::take_samples(int cpu, bool takes) const {
  const auto array = scratches_.find(cpu);
  if (array == scratches_.end()) return;
  for (size_t i = 0; i < settings_.scratches_per_cpu; ++i) {
    const bool has_turn = takes || (waits_ && i < CLOCK_SCRATCH);
    const bool ignores = !has_turn || !parts_.scope.includes_cpu(cpu);
    shared_store(array->second.at<scratch>(i * stride())->ignores_samples, ignores);
  }
}

std::vector<Table> Program::tables(int cpu) const {
  const MappedArray& array = scratches_.at(cpu);
  std::vector<Table> tables;
  for (uint32_t i = 0; i < settings_.scratches_per_cpu; ++i) {
    const size_t slots = (i * stride()) + sizeof(scratch);
    const size_t hists = slots + (slot_count() * sizeof(slot));
    const size_t hist_count = settings_.hist ? slot_count() : 0;
    tables.push_back({(cpu * MAX_SCRATCHES) + i,
                      &array.at<scratch>(i * stride())->counts,
                      {array.at<slot>(slots), slot_count()},
                      {array.at<hist_sums>(hists), hist_count},
                      {array.at<uint8_t>(hists + (hist_count * sizeof(hist_sums))), slot_count()}});
  }
  return tables;
}

size_t Program::bytes() const { return scratches_.size() * settings_.scratches_per_cpu * stride(); }

}  // namespace bpfsamp::kernel
