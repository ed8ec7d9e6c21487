#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_set.h>

namespace bpfsamp::profile {

[[nodiscard]] inline size_t hash_ids(const std::vector<uint32_t>& ids) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(uint32_t)});
}

// Finds equal items in a vector that the caller owns, without holding a second copy of them.
class HashIndex {
 public:
  // The position of the known item for which `equals(position)` holds. If there is none, it notes
  // `next` as the position and the caller appends the item.
  template <typename Equals>
  uint32_t find_or_add(size_t hash, size_t next, const Equals& equals) {
    const Probe<Equals> probe{static_cast<uint32_t>(hash), equals};
    const auto add = [&](const auto& make) { make(Slot{probe.hash, static_cast<uint32_t>(next)}); };
    return slots_.lazy_emplace(probe, add)->position;
  }

 private:
  struct Slot {
    uint32_t hash;
    uint32_t position;
  };
  template <typename Equals>
  struct Probe {
    uint32_t hash;
    const Equals& equals;
  };
  struct Hash {
    using is_transparent = void;
    size_t operator()(const auto& item) const { return item.hash; }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const Slot& a, const Slot& b) const { return a.position == b.position; }
    template <typename Equals>
    bool operator()(const Slot& slot, const Probe<Equals>& probe) const {
      return slot.hash == probe.hash && probe.equals(slot.position);
    }
  };

  absl::flat_hash_set<Slot, Hash, Equal> slots_;
};

}  // namespace bpfsamp::profile
