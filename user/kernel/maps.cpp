#include "kernel/maps.h"

#include <algorithm>

#include <bpf/bpf.h>
#include <fmt/core.h>

#include "base/time.h"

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

Result<Fd> create_ring(const char* name, size_t bytes) {
  return create_map(BPF_MAP_TYPE_RINGBUF, name, 0, bytes);
}

Result<MapOfMaps> MapOfMaps::create(const char* name, size_t count, int example_fd) {
  MapOfMaps maps;
  maps.fd_ = TRY(create_map(BPF_MAP_TYPE_ARRAY_OF_MAPS, name, sizeof(int), count,
                            {.inner_map_fd = static_cast<uint32_t>(example_fd)}));
  return maps;
}

// In one batch, which waits only once.
Status MapOfMaps::set(std::span<const Entry> entries) const {
  std::vector<uint32_t> indexes;
  std::vector<int> fds;
  for (const Entry& entry : entries) {
    indexes.push_back(entry.index);
    fds.push_back(entry.fd);
  }
  uint32_t count = entries.size();
  if (bpf_map_update_batch(fd(), indexes.data(), fds.data(), &count, nullptr) == 0) return {};
  return bpf_failure("cannot set up the BPF maps", errno);
}

void MapOfMaps::erase(uint32_t index) const { bpf_map_delete_elem(fd(), &index); }

__u64* find_way(cache_set& set, uint64_t tag, int value_bits) {
  __u64* way =
      std::ranges::find(set.ways, tag, [value_bits](uint64_t word) { return word >> value_bits; });
  return way == std::end(set.ways) ? nullptr : way;
}

__u64& choose_way(cache_set& set, uint64_t tag, int value_bits) {
  for (const uint64_t wanted : {tag, uint64_t{0}}) {
    if (__u64* way = find_way(set, wanted, value_bits)) return *way;
  }
  return set.ways[(hash_scatter(monotonic_ns()) >> 32) % CACHE_WAYS];
}

}  // namespace bpfsamp::kernel
