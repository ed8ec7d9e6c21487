#pragma once

#include <functional>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "collect/decoder.h"
#include "collect/slice_clock.h"
#include "profile/hash_index.h"
#include "profile/raw_profile.h"
#include "query/plan.h"

namespace bpfsamp::collect {

// The file with an ID, or null.
using FindFile = std::function<binary::CodeFilePtr(uint32_t id)>;

// Some samples of one key.
struct Counts {
  uint64_t samples = 0;
  uint64_t weight = 0;
  profile::HistSums hist;
  std::vector<profile::Slice> slices;  // Empty if they are of the present one.
  uint64_t totalled_samples = 0;       // As in RawEvent.
  uint64_t totalled_weight = 0;

  void add(const Counts& more);
};

// Gives each distinct key of each event one row of a raw profile. Keys are compared whole.
class RawBuilder {
 public:
  // `plan` must outlive it.
  RawBuilder(const query::Plan& plan, size_t events, uint64_t seed, FindFile find_file);

  [[nodiscard]] uint32_t row_of(size_t event, const Decoded& decoded);
  void add(size_t event, uint32_t row, const Counts& counts);
  // For counts that are added later.
  [[nodiscard]] Counts dated(Counts counts);
  [[nodiscard]] SliceClock& clock() { return clock_; }

  // What was added since the last call, by the keys without their stacks. Not for histograms.
  [[nodiscard]] profile::RawProfile take_totals();

  // Gives what was built, and starts afresh.
  [[nodiscard]] profile::RawProfile restart();
  // These take rows of what the last restart() gave. Their samples stay behind.
  [[nodiscard]] uint32_t copy_row(const profile::RawProfile& earlier, size_t event, uint32_t row);
  [[nodiscard]] uint32_t other_row(const profile::RawProfile& earlier, size_t event, uint32_t row);
  [[nodiscard]] static Counts counts_of(const profile::RawEvent& event, uint32_t row);

  [[nodiscard]] size_t rows() const { return rows_; }
  // An estimate.
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  template <typename FindItsFile>
  [[nodiscard]] profile::RawFrameId frame_of(uint64_t code, uint64_t time_ns,
                                             const FindItsFile& find_file);
  [[nodiscard]] uint32_t copy_key(const profile::RawProfile& earlier, size_t event,
                                  const profile::RawKey& key);
  void recall_user_frames(const Decoded& decoded);
  [[nodiscard]] uint32_t place_of(const profile::DataPlace& place);
  [[nodiscard]] uint32_t insert(size_t event, const profile::RawKey& key);

  const query::Plan& plan_;
  const uint64_t seed_;
  const FindFile find_file_;
  SliceClock clock_;
  profile::RawProfile raw_;
  std::vector<profile::HashIndex> row_indexes_;  // By event.
  profile::HashIndex place_index_;
  absl::flat_hash_map<uint64_t, profile::RawFrameId> frames_;  // By code address.
  // Those of code with a jitdump, by code address and time.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, profile::RawFrameId> timed_frames_;
  absl::flat_hash_map<uint32_t, uint32_t> files_;   // By ID.
  std::vector<profile::RawFrameId> copied_frames_;  // By their earlier IDs, or 0.
  size_t rows_ = 0;
  size_t bytes_ = 0;
  std::vector<uint64_t> words_;
  std::vector<profile::RawFrameId> stack_;
  std::vector<uint64_t> last_codes_;  // These two are the latest user stack, outermost first.
  std::vector<profile::RawFrameId> last_frames_;
};

}  // namespace bpfsamp::collect
