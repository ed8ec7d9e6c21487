#include "kernel/count_tables.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <thread>

#include <bpf/bpf.h>
#include <counting.skel.h>

#include "base/files.h"
#include "kernel/counters.h"
#include "kernel/loading.h"

namespace bpfsamp::kernel {
namespace {

bool tells_tasks_apart(const count_settings& settings) {
  return (settings.by_cgroup | settings.by_pid | settings.by_tid | settings.by_comm) != 0;
}

// At half of them userspace is woken, so they need only last until it comes.
uint32_t choose_slots(const count_settings& settings, const plan::Options& options, size_t cpus) {
  constexpr size_t kFewOwners = 8;
  constexpr size_t kMostSlots = 1 << 15;
  if (options.table_slots != 0)
    return std::clamp(std::bit_ceil(options.table_slots), kFewOwners, kMostSlots);
  if (!tells_tasks_apart(settings)) return kFewOwners;
  const size_t affordable = std::bit_floor(8 * kMiB / cpus / count_slot_bytes(settings.counters));
  return std::clamp<size_t>(affordable, 512, options.continuous ? 1024 : 4096);
}

Result<Fd> open_clock(int cpu, int leader) {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
  Fd clock = perf_open(attr, {.cpu = cpu}, leader);
  if (!clock.valid()) return open_failure("cpu-clock", attr, errno);
  return clock;
}

}  // namespace

void CountTables::Destroy::operator()(counting_bpf* object) const { counting_bpf::destroy(object); }
void CountTables::Destroy::operator()(ring_buffer* ring) const { ring_buffer__free(ring); }

Result<std::unique_ptr<CountTables>> CountTables::load(const plan::CountJob& job,
                                                       const plan::ScopePlan& scope) {
  std::unique_ptr<CountTables> tables(new CountTables(job, scope));
  CpuList cpus = TRY(online_cpus());
  std::erase_if(cpus, [&scope](int cpu) { return !scope.includes_cpu(cpu); });
  count_settings& settings = tables->settings_ = job.settings();
  settings.scope_cgroup = TRY(scope.cgroup_id());
  settings.pid_namespace = nested_pid_namespace();
  settings.check_member = scope.is_of_processes();
  settings.slots = choose_slots(settings, job.options, cpus.size());
  const size_t cpu_limit = TRY(possible_cpus()).back() + 1;
  tables->members_ = TRY(Members::create(scope.is_of_processes()));
  TRY(tables->add_cpus(cpus, cpu_limit));
  if (!tables->load_object(cpu_limit)) {
    settings.first_clock = cpu_limit * settings.counters;
    TRY(tables->load_object(cpu_limit));
  }
  tables->members_.add(scope);
  for (const int cpu : cpus) TRY(tables->open_cpu(cpu));
  return tables;
}

size_t CountTables::cpu_bytes() const {
  return sizeof(cpu_counts) + (2 * count_table_bytes(settings_.slots, settings_.counters));
}

// The first call needs `cpu_limit`.
Status CountTables::add_cpus(const CpuList& cpus, size_t cpu_limit) {
  std::vector<MapOfMaps::Entry> entries;
  for (const int cpu : cpus) {
    MappedArray array = TRY(MappedArray::create("bpfsamp_counts", cpu_bytes()));
    entries.push_back({static_cast<uint32_t>(cpu), array.fd()});
    cpus_.try_emplace(cpu, std::move(array));
  }
  if (directory_.fd() < 0)
    directory_ = TRY(MapOfMaps::create("bpfsamp_cpus", cpu_limit, entries.front().fd));
  TRY(directory_.set(entries));
  for (auto& [cpu, array] : cpus_) array.close_fd();
  return {};
}

Status CountTables::load_object(size_t cpu_limit) {
  hooks_.clear();
  object_.reset(TRY(open_object<counting_bpf>()));
  counting_bpf& object = *object_;
  object.rodata->settings = settings_;
  object.bss->held_command = scope_.wanted().held_command;
  bpf_map__set_max_entries(object.maps.counters,
                           (cpu_limit * (settings_.counters + 1)) + settings_.first_clock);
  bpf_map__set_max_entries(object.maps.wakes, getpagesize());
  TRY(share_map(*object.maps.cpus, directory_.fd()));
  TRY(share_map(*object.maps.members, members_.fd()));

  const bool has_names = (settings_.by_comm | settings_.by_process_name) != 0;
  const bool has_cgroups = settings_.by_cgroup != 0 || settings_.scope_cgroup != 0;
  const bool has_owners = tells_tasks_apart(settings_) || has_cgroups || scope_.is_of_processes() ||
                          settings_.by_idle != 0;
  std::vector<bpf_program*> wanted{object.progs.flush};
  for (const auto& [hook, is_needed] : {std::pair{object.progs.on_hotplug, true},
                                        {object.progs.on_fork, scope_.is_of_processes()},
                                        {object.progs.on_rename, has_names || scope_.from_exec()},
                                        {object.progs.on_move, has_cgroups},
                                        {object.progs.on_switch, has_owners}}) {
    if (is_needed) wanted.push_back(hook);
  }
  TRY(load_programs(*object.skeleton, wanted));
  for (const bpf_program* hook : std::span(wanted).subspan(1))
    hooks_.push_back(TRY(attach_hook(*hook)));
  wakes_.reset(ring_buffer__new(
      bpf_map__fd(object.maps.wakes), [](void*, void*, size_t) { return 0; }, nullptr, nullptr));
  if (!wakes_) return system_failure("cannot map a BPF ring");
  return {};
}

Status CountTables::open_cpu(int cpu) {
  if (!scope_.includes_cpu(cpu)) return {};
  if (!cpus_.contains(cpu)) TRY(add_cpus({cpu}, 0));
  std::map<int64_t, Group> groups;
  for (size_t i = 0; i < job_.counters.size(); ++i) {
    const events::Event& event = job_.counters[i];
    TRY(open_counter(cpu, i,
                     groups[event.group >= 0 ? event.group : -1 - static_cast<int64_t>(i)]));
  }
  for (const auto& [number, group] : groups) ioctl(group.leader.get(), PERF_EVENT_IOC_ENABLE, 0);
  if (settings_.first_clock == 0) return {};
  return hand_over((2 * settings_.first_clock) + cpu, TRY(open_clock(cpu, -1)));
}

Status CountTables::hand_over(uint32_t index, const Fd& counter) const {
  const int fd = counter.get();
  if (bpf_map_update_elem(bpf_map__fd(object_->maps.counters), &index, &fd, 0) == 0) return {};
  return bpf_failure("cannot hand a counter to BPF", errno);
}

Status CountTables::open_counter(int cpu, size_t number, Group& group) {
  const events::Event& event = job_.counters[number];
  const auto counter = std::ranges::find_if(
      event.counters, [cpu](const auto& each) { return sources::counts_on(each, cpu); });
  if (counter == event.counters.end()) return {};
  const uint32_t index = (cpu * settings_.counters) + number;
  perf_event_attr attr = counter->attr;
  if (!event.uprobe_path.empty())
    attr.config1 = reinterpret_cast<uintptr_t>(event.uprobe_path.c_str());
  attr.disabled = !group.leader.valid();
  Fd opened = perf_open(attr, {.cpu = cpu}, group.leader.get());
  if (!opened.valid()) return open_failure(event.name, attr, errno);
  TRY(hand_over(index, opened));
  if (!group.leader.valid()) group.leader = std::move(opened);
  if (settings_.first_clock == 0) return {};
  if (!group.clock.valid()) group.clock = TRY(open_clock(cpu, group.leader.get()));
  return hand_over(settings_.first_clock + index, group.clock);
}

int CountTables::poll_fd() const { return ring_buffer__epoll_fd(wakes_.get()); }

// False if the CPU stays in the midst of another program. Its counts then come with the next flush.
bool CountTables::turn_tables(int cpu, cpu_counts& counts) const {
  constexpr int kAttempts = 1000;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    bpf_test_run_opts run{
        .sz = sizeof run, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = static_cast<uint32_t>(cpu)};
    if (bpf_prog_test_run_opts(bpf_program__fd(object_->progs.flush), &run) != 0) {
      shared_store(counts.filled_table, counts.filled_table ^ 1);  // It is offline.
      return true;
    }
    if (run.retval == FLUSH_DONE) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return false;
}

void CountTables::flush(const Visit& visit) {
  ring_buffer__consume(wakes_.get());
  // All first, so that they end at about the same time.
  CpuList turned;
  for (const auto& [cpu, array] : cpus_) {
    if (turn_tables(cpu, *array.at<cpu_counts>())) turned.push_back(cpu);
  }
  const size_t index_bytes = count_index_bytes(settings_.slots);
  const size_t slot_bytes = count_slot_bytes(settings_.counters);
  for (const int cpu : turned) {
    const MappedArray& array = cpus_.at(cpu);
    cpu_counts& counts = *array.at<cpu_counts>();
    const uint32_t number = shared_load(counts.filled_table) ^ 1;
    const size_t table =
        sizeof counts + (number * count_table_bytes(settings_.slots, settings_.counters));
    const size_t slots = std::exchange(counts.used_slots[number], 0) + 1;
    for (size_t i = 0; i < slots; ++i) {
      const size_t slot = table + index_bytes + (i * slot_bytes);
      const std::span values(array.at<const count_value>(slot + sizeof(count_owner)),
                             settings_.counters);
      if (std::ranges::any_of(values, [](const count_value& value) {
            return (value.count | value.enabled_ns) != 0;
          }))
        visit(cpu, *array.at<count_owner>(slot), values);
    }
    std::memset(array.at<char>(table), 0, index_bytes + (slots * slot_bytes));
  }
}

}  // namespace bpfsamp::kernel
