#include "collect/rule_teacher.h"

#include <algorithm>
#include <set>

#include "bpfsamp/code_address.h"

namespace bpfsamp::collect {
namespace {

using Taught = kernel::RuleTables::Taught;

constexpr uint32_t kMissesToDouble = 4;
constexpr uint32_t kMaxDoublings = 4;         // A MiB of code, which takes about a millisecond.
constexpr uint32_t kMissesToTeachCostly = 3;  // It takes longer than that many misses do.
constexpr size_t kMaxCountedFiles = 4096;

}  // namespace

Status RuleTeacher::teach(const unwind::Walk& walk) {
  // Once the tables are full, a wide stretch pushes out as much as it brings.
  if (dropped_segments_ != tables_.dropped_segments() || misses_.size() > kMaxCountedFiles) {
    dropped_segments_ = tables_.dropped_segments();
    misses_.clear();
  }
  if (costly_misses_.size() > kMaxCountedFiles) costly_misses_.clear();
  for (const uint64_t code : walk.corrected) {
    tables_.forget(code);
    TRY(teach(code, Taught::kWholly));
  }
  std::set<uint64_t> chunks;
  for (const uint64_t code : walk.costly) {
    if (chunks.insert(chunk_tag(code)).second &&
        ++costly_misses_[chunk_tag(code)] >= kMissesToTeachCostly) {
      TRY(teach(code, Taught::kWholly));
    }
  }
  for (const uint64_t code : walk.frames) TRY(teach(code, Taught::kWithoutCostly));
  return {};
}

Status RuleTeacher::teach(uint64_t code, Taught how) {
  if (tables_.taught(code) >= how) return {};
  const binary::CodeFilePtr file = host_.file(code_file(code));
  if (!file || file->kind != binary::CodeFile::Kind::kElf) return {};
  const bool with_costly = how == Taught::kWholly;
  const uint64_t width = uint64_t{CHUNK_BYTES}
                         << (with_costly
                                 ? 0
                                 : std::min(misses_[file->id]++ / kMissesToDouble, kMaxDoublings));
  uint64_t start = code / width * width;
  uint64_t end = start + width;
  while (tables_.taught(start) >= how) start += CHUNK_BYTES;
  while (tables_.taught(end - 1) >= how) end -= CHUNK_BYTES;
  return tables_.teach(
      start,
      host_.tables().rules(file, code_offset(start), (end - start) / CHUNK_BYTES, with_costly),
      how);
}

}  // namespace bpfsamp::collect
