#pragma once

#include <memory>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "collect/decoder.h"
#include "kernel/program.h"

namespace bpfsamp::collect {

// Credits every sample of one event to a key or a fate, exactly once. It knows which key each
// slot of the kernel's tables counts, and how much of the slot's count it has already credited.
class Ledger {
 public:
  explicit Ledger(const kernel::Program& program) : program_(program) {}

  void post(const record& head, const Decoded& decoded, size_t bytes);
  void add_ring_bytes(size_t bytes) { record_bytes_ += bytes; }

  // Reading the tables takes three steps, so that no count goes to the wrong key: observe(), post
  // every record sent until then, and close_window().
  void observe();
  // `last` means that no program runs any more.
  [[nodiscard]] EventBatch close_window(bool last);

  [[nodiscard]] size_t pending_bytes() const { return pending_bytes_; }

 private:
  struct Account {
    Key key;
    Counts counts;
  };
  // A slot's running figures at one moment.
  struct Mark {
    tally counted{};
    hist_sums values{};
  };
  struct Owner {
    std::shared_ptr<Account> account;
    tally credited{};
    uint64_t low_sum = 0;
    uint64_t high_sum = 0;
    uint64_t hist_value = 0;
    uint64_t last_used_ns = 0;
    bool has_notice = false;  // Its slot no longer matches its key.
    bool has_one_value = false;
    Decoded::Fate fate = Decoded::Fate::kOutOfScope;
  };

  [[nodiscard]] Owner owner_for(const Decoded& decoded);
  void credit(Owner& owner, const Mark& mark);
  void evict_idle_owners();
  void add_kernel_counts(profile::Accounting& accounting);

  const kernel::Program& program_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Account>> accounts_;  // By the key's hash.
  absl::flat_hash_map<size_t, Owner> owners_;                         // By slot.
  std::vector<std::pair<size_t, Mark>> observed_;
  size_t pending_bytes_ = 0;
  uint64_t now_ns_ = 0;

  // Of the open window.
  uint64_t filtered_ = 0;
  uint64_t unknown_cgroup_ = 0;
  uint64_t records_ = 0;
  uint64_t record_bytes_ = 0;
  uint64_t unfinished_ = 0;

  scratch_counts reported_{};
  uint64_t explained_ = 0;  // How many of the samples that the kernel saw have been reported.
};

// The sums over all scratches, since the start.
[[nodiscard]] scratch_counts kernel_counts(const kernel::Program& program);

}  // namespace bpfsamp::collect
