#include "kernel/maps.h"

#include <algorithm>
#include <bit>

#include <bpf/bpf.h>
#include <fmt/core.h>

#include "base/files.h"

namespace bpfsamp::kernel {
namespace {

Result<Fd> create_map(bpf_map_type type, const char* name, size_t value_size, size_t count,
                      bpf_map_create_opts options = {}) {
  options.sz = sizeof options;
  const size_t key_size = value_size == 0 ? 0 : sizeof(uint32_t);
  Fd map(bpf_map_create(type, name, key_size, value_size, count, &options));
  if (!map.valid()) return bpf_failure(fmt::format("cannot create the BPF map '{}'", name), errno);
  return map;
}

size_t share(size_t total, size_t cpus, size_t least, size_t most) {
  return std::clamp(std::bit_floor(total / cpus), least, most);
}

}  // namespace

Unexpected bpf_failure(std::string_view operation, int error_number) {
  if (error_number != EPERM) return system_failure(operation, error_number);
  return failure("sampling needs privileges that this process lacks: bpf() is not permitted",
                 "run as root, with sudo; bpfsamp doctor has the details");
}

Result<MappedArray> MappedArray::create(const char* name, size_t value_size, size_t count) {
  MappedArray array;
  array.fd_ =
      TRY(create_map(BPF_MAP_TYPE_ARRAY, name, value_size, count, {.map_flags = BPF_F_MMAPABLE}));
  array.bytes_ = value_size * count;
  array.memory_ = TRY(MappedMemory::map(array.fd(), array.bytes_, name));
  return array;
}

Sizes::Sizes(const plan::Job& job) {
  constexpr size_t kKiB = 1024;
  const plan::Options& options = job.options;
  const size_t cpus = job.cpu_count();
  // Faults and probes can come a hundred times as fast as a timer's or a counter's samples.
  const bool bursts = std::ranges::any_of(job.samplings, &sources::Sampling::comes_in_bursts);
  const bool small = options.continuous;
  ring_bytes = small ? share(16 * kMiB, cpus, 128 * kKiB, 512 * kKiB)
                     : share(64 * kMiB, cpus, 256 * kKiB, (bursts ? 4 : 2) * kMiB);
  table_slots = small ? share(1 << 16, cpus, 512, 2048) : share(1 << 20, cpus, 2048, 16384);
  spaces = std::clamp<size_t>(std::bit_ceil(cpus * 64), 512, 8192);
  if (options.ring_bytes != 0) {
    ring_bytes = std::bit_ceil(std::max<size_t>(options.ring_bytes, getpagesize()));
  }
  if (options.table_slots != 0) table_slots = std::bit_ceil(options.table_slots);
}

Result<SharedMaps> SharedMaps::create(const plan::Job& job, bool with_members) {
  SharedMaps maps{Sizes(job)};
  maps.caches = TRY(MappedArray::create<::caches>("bpfsamp_caches", 1));
  maps.spaces = TRY(MappedArray::create<space>("bpfsamp_spaces", maps.sizes.spaces));
  maps.members =
      TRY(MappedArray::create<__u64>("bpfsamp_members", with_members ? MAX_PIDS / 64 : 1));
  for (size_t cpu = 0; cpu < job.cpu_count(); ++cpu) {
    maps.rings.push_back(
        TRY(create_map(BPF_MAP_TYPE_RINGBUF, "bpfsamp_ring", 0, maps.sizes.ring_bytes)));
    if (job.forces_switches()) {
      maps.preemptor_rings.push_back(
          TRY(create_map(BPF_MAP_TYPE_RINGBUF, "bpfsamp_preempt", 0, getpagesize())));
    }
  }
  if (job.forces_switches()) maps.preemptors = TRY(Preemptors::start(maps.preemptor_rings));
  maps.ring_directory =
      TRY(create_map(BPF_MAP_TYPE_ARRAY_OF_MAPS, "bpfsamp_rings", sizeof(int),
                     maps.rings.size() + maps.preemptor_rings.size(),
                     {.inner_map_fd = static_cast<uint32_t>(maps.rings.front().get())}));
  // In one batch, since each update of such a map waits for an RCU grace period.
  std::vector<uint32_t> cpus;
  std::vector<int> ring_fds;
  for (const std::vector<Fd>* rings : {&maps.rings, &maps.preemptor_rings}) {
    for (const Fd& ring : *rings) {
      cpus.push_back(cpus.size());
      ring_fds.push_back(ring.get());
    }
  }
  uint32_t count = cpus.size();
  if (bpf_map_update_batch(maps.ring_directory.get(), cpus.data(), ring_fds.data(), &count,
                           nullptr) != 0) {
    return bpf_failure("cannot set up the rings", errno);
  }
  return maps;
}

void SharedMaps::add_member(pid_t pid) const {
  __atomic_fetch_or(&members.as<__u64>()[pid / 64], 1ULL << (pid % 64), __ATOMIC_RELAXED);
}

size_t SharedMaps::bytes() const {
  return caches.bytes() + spaces.bytes() + members.bytes() + rings.size() * sizes.ring_bytes;
}

}  // namespace bpfsamp::kernel
