#include "collect/generated_rules.h"

#include <algorithm>

#include "base/arch.h"
#include "base/time.h"
#include "bpfsamp/code_address.h"

namespace bpfsamp::collect {
namespace {

constexpr size_t kMaxExaminedChunks = 1 << 16;
constexpr uint64_t kFirstLookPauseNs = 20'000'000;
constexpr uint64_t kLongestLookPauseNs = 60'000'000'000;
// After its first 50 ms, it takes at most 0.1% of a core.
constexpr uint64_t kRestPerWork = 1000;
constexpr uint64_t kAdvanceNs = 50'000'000 * kRestPerWork;

}  // namespace

uint64_t GeneratedRules::examine(const record& head, const binary::CodeFilePtr& file,
                                 uint64_t frame, bool ends_walk) {
  if (kHostArch != Arch::kX86) return 0;
  if (chunks_.size() > kMaxExaminedChunks) chunks_.clear();
  Chunk& chunk = chunks_[chunk_tag(frame)];
  if (chunk.pause_ns != 0 && !ends_walk) return chunk.taught_ns;
  const uint64_t now = monotonic_ns();
  if (head.time < chunk.next_look_ns || paid_until_ns_ > now + kAdvanceNs) return chunk.taught_ns;
  const bool is_taught = teach(head, file->base + code_offset(frame), frame, ends_walk);
  const uint64_t end = monotonic_ns();
  paid_until_ns_ = std::max(paid_until_ns_, now) + ((end - now) * kRestPerWork);
  if (is_taught && chunk.taught_ns == 0) chunk.taught_ns = end;
  chunk.next_look_ns = end + chunk.pause_ns;
  chunk.pause_ns = std::clamp(2 * chunk.pause_ns, kFirstLookPauseNs, kLongestLookPauseNs);
  return chunk.taught_ns;
}

// Unless it `is_suspect`, a glance at the frame's own function comes first.
bool GeneratedRules::teach(const record& head, uint64_t address, uint64_t frame, bool is_suspect) {
  constexpr uint64_t kGlanceBytes = 1024;
  constexpr uint64_t kMarginBytes = 16 << 10;
  const auto pid = static_cast<pid_t>(head.pid);
  const std::optional<binary::CodeMapping> mapping =
      host_.tracker().code_at(pid, head.time, address);
  if (!mapping) return false;
  const auto derive = [&](uint64_t start, uint64_t size, uint64_t margin, bool is_kept) {
    const uint64_t end = std::min(start + size + margin, mapping->end);
    start = std::max(start - std::min(start, margin), mapping->start);
    return host_.tables().rules(mapping->file, {frame, mapping->code_of(start),
                                                host_.tracker().read_code(pid, start, end - start),
                                                (address | head.user_sp) <= UINT32_MAX, is_kept});
  };
  if (!is_suspect && derive(address, 1, kGlanceBytes, false).rows.empty()) return false;
  const uint64_t chunk = address - (address % CHUNK_BYTES);
  const unwind::ChunkRules rules = derive(chunk, CHUNK_BYTES, kMarginBytes, true);
  const uint64_t key = generated_code_key(head.image, chunk);
  if (rules.rows.empty()) return false;
  code_.rules().forget(key);
  if (!code_.rules().teach(key, rules, kernel::RuleTables::Taught::kWholly)) return false;
  code_.invalidate(pid);
  return true;
}

}  // namespace bpfsamp::collect
