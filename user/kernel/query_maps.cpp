#include "kernel/query_maps.h"

#include <algorithm>
#include <bit>

#include "base/files.h"

namespace bpfsamp::kernel {
namespace {

size_t share(size_t total, size_t cpus, size_t least, size_t most) {
  return std::clamp(std::bit_floor(total / cpus), least, most);
}

}  // namespace

Sizes::Sizes(const plan::Job& job) {
  constexpr size_t kKiB = 1024;
  const plan::Options& options = job.options;
  const size_t cpus = job.cpus.size();
  // Faults and probes can come a hundred times as fast as a timer's or a counter's samples.
  const bool bursts = std::ranges::any_of(job.samplings, &sources::Sampling::comes_in_bursts);
  const bool small = options.continuous;
  ring_bytes = small ? share(16 * kMiB, cpus, 128 * kKiB, 512 * kKiB)
                     : share(64 * kMiB, cpus, 256 * kKiB, (bursts ? 4 : 2) * kMiB);
  table_slots = small ? share(1 << 16, cpus, 512, 2048) : share(1 << 20, cpus, 2048, 16384);
  if (options.ring_bytes != 0) {
    ring_bytes = std::bit_ceil(std::max<size_t>(options.ring_bytes, getpagesize()));
  }
  if (options.table_slots != 0) table_slots = std::bit_ceil(options.table_slots);
}

Result<QueryMaps> QueryMaps::create(const plan::Job& job, bool with_members) {
  QueryMaps maps{Sizes(job), job.cpu_limit};
  maps.state_array = TRY(MappedArray::create("bpfsamp_query", sizeof(query_state)));
  maps.members = TRY(Members::create(with_members));
  const Fd example = TRY(create_ring("bpfsamp_ring", getpagesize()));
  maps.ring_directory = TRY(MapOfMaps::create("bpfsamp_rings", 2 * job.cpu_limit, example.get()));
  if (job.forces_switches()) maps.preemptors = TRY(Preemptors::create());
  TRY(maps.add_cpus(job.cpus));
  return maps;
}

Status QueryMaps::add_cpus(const CpuList& cpus) {
  std::vector<MapOfMaps::Entry> entries;
  std::map<int, Fd> added;
  for (const uint32_t cpu : cpus) {
    const Fd& ring = added[static_cast<int>(cpu)] =
        TRY(create_ring("bpfsamp_ring", sizes.ring_bytes));
    entries.push_back({cpu, ring.get()});
    if (preemptors) {
      entries.push_back(
          {static_cast<uint32_t>(cpu_limit + cpu), TRY(preemptors->add(static_cast<int>(cpu)))});
    }
  }
  TRY(ring_directory.set(entries));
  rings.merge(added);
  return {};
}

size_t QueryMaps::bytes() const {
  return state_array.bytes() + members.bytes() + (rings.size() * sizes.ring_bytes);
}

}  // namespace bpfsamp::kernel
