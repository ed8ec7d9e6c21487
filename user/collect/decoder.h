#pragma once

#include <optional>
#include <span>

#include "bpfsamp/records.h"
#include "collect/key.h"
#include "collect/stack_pages.h"
#include "collect/verdict_cache.h"
#include "kernel/maps.h"
#include "kernel/rule_cache.h"
#include "kernel/space_table.h"

namespace bpfsamp::collect {

// What became of the samples of a record.
struct Decoded {
  enum class Fate : uint8_t { kOutOfScope, kFiltered, kUnknownCgroup, kCounted };

  Fate fate = Fate::kOutOfScope;
  Key key;
  std::optional<uint64_t> hist_value;  // Set if all its samples have this one.
};

// Turns a record into a key. Whatever the kernel could not answer it answers here, and then
// teaches the kernel, so that the next such sample stays there.
class Decoder {
 public:
  // `tracker` and `cgroups` are null if the job names no addresses, or no cgroups.
  Decoder(const plan::Job& job, const kernel::SharedMaps& maps, host::Tracker* tracker,
          containers::Directory* cgroups, symbols::Symbolizer& symbolizer);

  // `body` is what follows the record's head. The result is valid until the next call.
  const Decoded& decode(const record& head, std::span<const __u64> body, size_t key_area,
                        size_t body_bytes);

  void add_stack_page(const stack_page& page) { stack_pages_.add(page); }

  // Brings the kernel's caches in line with the changes in processes, or in cgroups.
  void follow_processes();
  void follow_cgroups();
  void forget_file(uint32_t id) { unwinder_.forget(id); }

 private:
  // How the walk of a scratch's last hashed stack went on.
  struct Repeatable {
    uint64_t stack_hash = 0;
    std::vector<uint64_t> frames;
    walk_end end = WALK_COMPLETE;
  };

  [[nodiscard]] bool decide(std::span<const __u64> operands, const host::AddressSpace* space);
  void locate_columns(const host::AddressSpace* space);
  void finish_stack(const record& head, std::span<const __u64> frames, size_t rest_bytes,
                    const host::AddressSpace* space);
  void place_data(const record& head);
  const host::AddressSpace* space_for(const record& head, std::span<const __u64> body,
                                      size_t key_area);
  uint64_t locate(uint64_t address, const host::AddressSpace* space);

  const plan::Job& job_;
  const std::vector<uint8_t> operands_;
  host::Tracker* tracker_;
  containers::Directory* cgroups_;
  unwind::Unwinder unwinder_;
  kernel::RuleCache rules_;
  kernel::SpaceTable spaces_;
  StackPages stack_pages_;
  VerdictCache verdicts_;

  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Repeatable>
      repeatables_;  // By event, scratch.
  Decoded decoded_;
  std::vector<uint64_t> user_frames_;
  std::vector<uint64_t> located_;  // The code addresses that this record needed a mapping for.
};

}  // namespace bpfsamp::collect
