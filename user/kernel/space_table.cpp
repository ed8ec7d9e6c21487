#include "kernel/space_table.h"

#include <algorithm>

#include "kernel/maps.h"

namespace bpfsamp::kernel {
namespace {

std::vector<space_mapping> choose_mappings(const host::AddressSpace& addresses,
                                           std::span<const uint64_t> sampled,
                                           const space* published) {
  std::vector<space_mapping> chosen;
  for (const host::CodeMapping& mapping : addresses.mappings) {
    const space_mapping entry{mapping.start, mapping.end - mapping.start, mapping.code};
    const auto holds = [&entry](uint64_t code) { return code - entry.code < entry.size; };
    const auto is_same = [&entry](const space_mapping& old) { return old.start == entry.start; };
    if (addresses.mappings.size() <= SPACE_MAPPINGS ||
        std::any_of(sampled.begin(), sampled.end(), holds) ||
        (published != nullptr &&
         std::any_of(std::begin(published->mappings), std::end(published->mappings), is_same))) {
      chosen.push_back(entry);
    }
  }
  // Too many have been touched: start afresh from this sample's.
  if (chosen.size() > SPACE_MAPPINGS && published != nullptr) {
    return choose_mappings(addresses, sampled, nullptr);
  }
  chosen.resize(SPACE_MAPPINGS, {.start = SPACE_NO_MAPPING});
  return chosen;
}

}  // namespace

space* SpaceTable::find(pid_t pid) const {
  const size_t home = pid % kernel_.size();
  for (const size_t index : {home, home ^ 1}) {
    if (kernel_[index].pid == static_cast<uint32_t>(pid)) return &kernel_[index];
  }
  return nullptr;
}

space& SpaceTable::place_for(pid_t pid) {
  const size_t home = pid % kernel_.size();
  for (const size_t index : {home, home ^ 1}) {
    if (shared_load(kernel_[index].stamp) == 0) return kernel_[index];
  }
  return kernel_[home ^ (++evictions_ % 2)];
}

void SpaceTable::publish(pid_t pid, uint64_t stamp, const host::AddressSpace& addresses,
                         std::span<const uint64_t> sampled) {
  space* published = find(pid);
  const bool valid = published != nullptr && shared_load(published->stamp) == stamp;
  // Any change in the mappings retracts the table, so a valid one that holds them all is right.
  if (valid && addresses.mappings.size() <= SPACE_MAPPINGS) return;
  const std::vector<space_mapping> chosen = choose_mappings(addresses, sampled, published);
  const auto same_start = [](const space_mapping& a, const space_mapping& b) {
    return a.start == b.start;
  };
  if (valid && std::equal(chosen.begin(), chosen.end(), published->mappings, same_start)) return;

  space& entry = published != nullptr ? *published : place_for(pid);
  shared_store(entry.stamp, 0);
  shared_store(entry.version, entry.version + 1);
  entry.pid = pid;
  std::copy(chosen.begin(), chosen.end(), entry.mappings);
  shared_store(entry.stamp, stamp);
}

void SpaceTable::retract(pid_t pid) {
  if (space* published = find(pid)) shared_store(published->stamp, 0);
}

}  // namespace bpfsamp::kernel
