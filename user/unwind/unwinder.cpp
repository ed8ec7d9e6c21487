#include "unwind/unwinder.h"

#include <algorithm>
#include <cstring>
#include <map>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "base/arch.h"
#include "bpfsamp/code_address.h"
#include "unwind/file_cfi.h"

namespace bpfsamp::unwind {
namespace {

// Each cache starts afresh when it is full.
constexpr size_t kMaxRows = 1 << 17;
constexpr size_t kMaxCfiRows = 1 << 13;
constexpr size_t kMaxFiles = 256;

using Interned = std::pair<const CfiRow, unwind_rule>;

struct BlockRow {
  uint32_t offset;
  const Interned* row;
};

// The state of a walk at one frame.
struct Cursor {
  uint64_t pc = 0;
  Registers registers;
  StackCopy stack;
};

walk_end why_missing(const StackCopy& stack) {
  return stack.missed == 0 ? WALK_NO_RULE : WALK_COPY_EXHAUSTED;
}

std::optional<uint64_t> find_cfa(const Interned& interned, Cursor& at) {
  const auto& [row, rule] = interned;
  const auto fp = at.registers.get(kFp);
  const bool sp_is_exact =
      kHostArch != Arch::kArm64 || (at.registers.get(kSp).value_or(0) & INEXACT_SP) == 0;
  if (sp_is_exact || rule.kind == RULE_FP || rule.kind == RULE_LARGE_FP ||
      rule.kind == RULE_GUESS) {
    return evaluate(row.cfa, at.registers, 0, at.stack);
  }
  return fp && keeps_frame_pointer(rule) ? std::optional(*fp - rule.fp_slot) : std::nullopt;
}

Registers restore(const CfiRow& row, uint64_t cfa, Cursor& at) {
  Registers caller = at.registers;
  if (row.kind != CfiRow::Kind::kSignal) caller.keep_callee_saved();
  if (row.is_guess()) caller = {};
  caller.set(kSp, cfa);
  for (const auto& [number, expression] : row.saved) {
    at.stack.missed = 0;
    const auto value = evaluate(expression, at.registers, cfa, at.stack);
    // An epilogue has popped it already if its slot lies just below sp.
    const bool popped = !value && at.registers.get(kSp).value_or(0) - at.stack.missed <= 128;
    if (!popped) caller.set(number, value);
  }
  return caller;
}

// Moves to the caller, or tells why the walk ends here.
std::optional<walk_end> step_out(const Interned& interned, Cursor& at) {
  const CfiRow& row = interned.first;
  if (row.kind == CfiRow::Kind::kRoot) return WALK_COMPLETE;
  const bool is_go = row.kind == CfiRow::Kind::kGoGuess;
  const bool is_signal = row.kind == CfiRow::Kind::kSignal;
  if (is_go && at.registers.get(kFp) == 0) return WALK_COMPLETE;

  at.stack.missed = 0;
  const auto cfa = find_cfa(interned, at);
  if (!cfa) return why_missing(at.stack);
  if (kHostArch == Arch::kPowerPc && *cfa == 0) return WALK_COMPLETE;  // The back chain ends.
  // Signal handlers and Go may switch stacks. Other callers lie above.
  if (!is_signal && !is_go && *cfa < at.registers.get(kSp).value_or(0)) return WALK_NO_RULE;
  const auto returns = evaluate(row.return_address, at.registers, *cfa, at.stack);
  if (!returns) return why_missing(at.stack);
  const uint64_t caller = *returns & kReturnAddressMask;
  if (caller == 0) return row.kind == CfiRow::Kind::kGuess ? WALK_NO_RULE : WALK_COMPLETE;

  const uint64_t pc = is_signal ? caller : caller - 1;
  if (pc == at.pc && cfa == at.registers.get(kSp)) return WALK_NO_RULE;
  at.registers = restore(row, *cfa, at);
  at.pc = pc;
  return std::nullopt;
}

}  // namespace

struct Unwinder::State {
  absl::node_hash_map<CfiRow, unwind_rule> cfi_rows;
  std::vector<BlockRow> rows;
  absl::flat_hash_map<uint64_t, std::pair<uint32_t, uint32_t>> blocks;  // To first row and count.
  std::map<uint32_t, FileCfi> files;
  std::vector<RuleRow> answer;
  // The body of a function spans many blocks with one row.
  struct {
    uint32_t file;
    uint64_t start;
    uint64_t end;
    const Interned* row;
  } last{};

  const Interned* intern(CfiRow row) {
    const auto [found, is_new] = cfi_rows.try_emplace(std::move(row));
    if (is_new) found->second = simplify(found->first);
    return &*found;
  }

  void read_block(const binary::CodeFile& file, uint64_t offset) {
    if (files.size() >= kMaxFiles && !files.contains(file.id)) files.erase(files.begin());
    FileCfi& source = files.try_emplace(file.id, file).first->second;
    const size_t first = rows.size();
    for (uint64_t at = offset; at < offset + RULE_BLOCK_BYTES;) {
      if (last.file != file.id || at < last.start || at >= last.end) {
        CfiSpan span = source.at(file, at);
        last = {file.id, at, std::max(span.end, at + 1), intern(std::move(span.row))};
      }
      const Interned* row = last.row;
      if (rows.size() == first || rows.back().row != row) {
        rows.push_back({static_cast<uint32_t>(at - offset), row});
      }
      at = last.end;
    }
  }

  std::span<const BlockRow> rows_of(const binary::CodeFile& file, uint64_t offset) {
    // Generated code is the same everywhere.
    if (file.kind == binary::CodeFile::Kind::kAnonymous) offset = 0;
    const uint64_t key = code_in_file(file.id, offset);
    auto found = blocks.find(key);
    if (found == blocks.end()) {
      if (rows.size() > kMaxRows || cfi_rows.size() > kMaxCfiRows) {
        blocks.clear();
        rows.clear();
        cfi_rows.clear();
        last = {};
      }
      const auto first = static_cast<uint32_t>(rows.size());
      read_block(file, offset);
      found = blocks.try_emplace(key, first, rows.size() - first).first;
    }
    return {&rows[found->second.first], found->second.second};
  }

  // Appends the frame and returns how to leave it. Null outside any mapping.
  const Interned* enter(const host::AddressSpace& space, uint64_t pc,
                        std::vector<uint64_t>& frames) {
    const host::CodeMapping* mapping = space.find(pc);
    if (mapping == nullptr) return nullptr;
    const uint64_t code = mapping->code + (pc - mapping->start);
    frames.push_back(code);
    const uint64_t within = code % RULE_BLOCK_BYTES;
    const auto block = rows_of(*mapping->file, code_offset(code) - within);
    return std::prev(std::ranges::upper_bound(block, within, {}, &BlockRow::offset))->row;
  }
};

Unwinder::Unwinder() : state_(std::make_unique<State>()) {}
Unwinder::~Unwinder() = default;

walk_end Unwinder::finish(const host::AddressSpace& space, const Start& start,
                          std::vector<uint64_t>& frames) {
  Cursor at{
      start.pc, Registers(start.registers), {{start.copy_address, start.copy}, start.far_copies}};
  at.registers.set(kSp, start.sp);
  at.registers.set(kFp, start.fp);
  while (frames.size() < MAX_USER_FRAMES) {
    const Interned* row = state_->enter(space, at.pc, frames);
    if (row == nullptr) return WALK_UNMAPPED_CODE;
    if (const auto end = step_out(*row, at)) return *end;
  }
  return WALK_TOO_DEEP;
}

walk_end Unwinder::confirm(const host::AddressSpace& space, std::span<const __u64> guessed,
                           walk_end walk, std::vector<uint64_t>& frames) {
  __u32 last_kind = RULE_ASK;
  for (const uint64_t pc : guessed) {
    if (frames.size() >= MAX_USER_FRAMES) return WALK_TOO_DEEP;
    const Interned* row = state_->enter(space, pc, frames);
    if (row == nullptr) return WALK_UNMAPPED_CODE;
    last_kind = row->second.kind;
    if (last_kind == RULE_ROOT) return WALK_COMPLETE;
    if (last_kind == RULE_STOP) return WALK_NO_RULE;
    if (!keeps_frame_pointer(row->second)) return WALK_COPY_EXHAUSTED;
  }
  if (kHostArch == Arch::kPowerPc) return walk;  // Its chain ends only where the stack does.
  return walk == WALK_COMPLETE && last_kind != RULE_GUESS ? WALK_NO_RULE : walk;
}

std::span<const RuleRow> Unwinder::block(const binary::CodeFile& file, uint64_t offset) {
  std::vector<RuleRow>& answer = state_->answer;
  answer.clear();
  for (const BlockRow& row : state_->rows_of(file, offset)) {
    const unwind_rule& rule = row.row->second;
    if (answer.empty() || memcmp(&answer.back().rule, &rule, sizeof rule) != 0) {
      answer.push_back({row.offset, rule});
    }
  }
  return answer;
}

void Unwinder::forget(uint32_t file_id) {
  // Its blocks go when their cache is next emptied.
  state_->files.erase(file_id);
}

}  // namespace bpfsamp::unwind
