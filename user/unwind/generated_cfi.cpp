#include "unwind/generated_cfi.h"

#include "bpfsamp/code_address.h"
#include "unwind/rule_list.h"

namespace bpfsamp::unwind {
namespace {

constexpr size_t kMaxGeneratedChunks = 256;

bool needs_own_rule(const CfiRow& row) {
  return row.kind == CfiRow::Kind::kDerived && !keeps_frame_pointer(simplify(row));
}

// Even one that has a frame pointer is without it for an instruction or two.
bool is_without_frame_pointer(const DerivedCfi& cfi, uint64_t code) {
  const std::optional<DerivedCfi::Function> function = cfi.function_at(code);
  if (!function || !needs_own_rule(cfi.at(code).row)) return false;
  for (uint64_t at = function->start; at < function->end;) {
    const CfiSpan span = cfi.at(at);
    if (span.row.kind == CfiRow::Kind::kDerived && !needs_own_rule(span.row)) return false;
    at = span.end;
  }
  return true;
}

}  // namespace

ChunkRules GeneratedCfi::derive(const CodeCopy& copy) {
  const uint64_t start = copy.frame / CHUNK_BYTES * CHUNK_BYTES;
  DerivedCfi cfi({copy.start, copy.bytes, copy.is_32_bit});
  // What a chunk was taught before must not outlast its code.
  const bool replaces = copy.is_kept && chunks_.contains(start);
  if (!replaces && !is_without_frame_pointer(cfi, copy.frame)) return {};
  RuleList list(start);
  while (list.offset() < start + CHUNK_BYTES) {
    const CfiSpan span = cfi.at(list.offset());
    list.add(needs_own_rule(span.row) ? list.number_of(simplify(span.row)) : 0,
             std::min(span.end, start + CHUNK_BYTES) - list.offset());
  }
  if (chunks_.size() > kMaxGeneratedChunks) chunks_.clear();
  if (copy.is_kept) chunks_.insert_or_assign(start, std::move(cfi));
  return std::move(list).finish();
}

CfiRow GeneratedCfi::at(uint64_t code) const {
  const auto chunk = chunks_.find(code / CHUNK_BYTES * CHUNK_BYTES);
  CfiRow row = chunk == chunks_.end() ? CfiRow{} : chunk->second.at(code).row;
  return needs_own_rule(row) ? row : CfiRow{};
}

void GeneratedCfi::forget(uint32_t file_id) {
  chunks_.erase(chunks_.lower_bound(code_in_file(file_id, 0)),
                chunks_.lower_bound(code_in_file(file_id + 1, 0)));
}

}  // namespace bpfsamp::unwind
