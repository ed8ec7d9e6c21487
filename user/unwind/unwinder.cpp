#include "unwind/unwinder.h"

#include <dwarf.h>

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "base/arch.h"
#include "bpfsamp/code_address.h"
#include "unwind/file_cfi.h"

namespace bpfsamp::unwind {
namespace {

// The cache of rows starts afresh when it is full.
constexpr size_t kMaxAddresses = 1 << 15;
constexpr size_t kMaxCfiRows = 1 << 11;

using Interned = std::pair<const CfiRow, unwind_rule>;

// The state of a walk at one frame.
struct Cursor {
  uint64_t pc = 0;
  Registers registers;
  StackCopy stack;
  bool is_unproven = false;  // pc is a return address only if a call precedes it.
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
  if (row.kind != CfiRow::Kind::kSignal) caller.return_from_call();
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

bool hangs_on_scratch_register(const CfiRow& row) {
  return kHostArch == Arch::kX86 && std::ranges::any_of(row.cfa, [&](const Operation& op) {
           return op.atom == DW_OP_bregx && op.first != kSp && op.first < kGeneralRegisters &&
                  !is_callee_saved(op.first, row.is_32_bit);
         });
}

// Moves to the caller, or tells why the walk ends here.
std::optional<walk_end> step_out(const Interned& interned, Cursor& at) {
  const CfiRow& row = interned.first;
  if (interned.second.kind == RULE_ROOT ||
      (row.kind == CfiRow::Kind::kClone && at.registers.get(0) == 0))
    return WALK_COMPLETE;
  if (row.kind == CfiRow::Kind::kGoroutine) return WALK_COPY_EXHAUSTED;
  at.stack.word_bytes = row.is_32_bit ? 4 : 8;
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
  // On x86 outermost frames are marked, and a return address of 0 is met amid a switch of stacks.
  const bool may_end = is_go || (kHostArch != Arch::kX86 && row.kind != CfiRow::Kind::kGuess);
  if (caller == 0) return may_end ? WALK_COMPLETE : WALK_NO_RULE;

  const uint64_t pc = is_signal ? caller : caller - 1;
  if (pc == at.pc && cfa == at.registers.get(kSp)) return WALK_NO_RULE;
  at.registers = restore(row, *cfa, at);
  at.pc = pc;
  at.is_unproven = row.kind == CfiRow::Kind::kDerived || hangs_on_scratch_register(row);
  return std::nullopt;
}

}  // namespace

struct Unwinder::State {
  struct File {
    std::unique_ptr<FileCfi> cfi;
    size_t memory = 0;
    uint64_t last_use = 0;
  };
  struct Known {
    const Interned* row;
    bool is_costly;
  };

  size_t budget;
  size_t memory = 0;
  uint64_t uses = 0;
  absl::flat_hash_map<uint32_t, File> files;
  absl::node_hash_map<CfiRow, unwind_rule> cfi_rows;
  absl::flat_hash_map<uint64_t, Known> by_code;
  GeneratedCfi generated;
  bool is_32_bit = false;  // Of the present walk's process.

  void drop(uint32_t id) {
    if (const auto dropped = files.extract(id)) memory -= dropped.mapped().memory;
  }

  template <typename Ask>
  auto ask(const binary::CodeFilePtr& code_file, Ask question) {
    File& file = files[code_file->id];
    if (!file.cfi) file.cfi = std::make_unique<FileCfi>(code_file);
    auto answer = question(*file.cfi);
    file.last_use = ++uses;
    memory -= std::exchange(file.memory, file.cfi->memory());
    memory += file.memory;
    // A few always stay, or a stack through two huge files would read them at every frame.
    while (memory > budget && files.size() > 3) {
      drop(std::ranges::min_element(files, {}, [](auto& each) {
             return each.second.last_use;
           })->first);
    }
    return answer;
  }

  const Interned* intern(CfiRow row) {
    const auto [known, is_new] = cfi_rows.try_emplace(std::move(row));
    if (is_new) known->second = simplify(known->first);
    return &*known;
  }

  // The bytes of generated code are not at hand.
  bool may_follow_call(const binary::CodeMapping& mapping, uint64_t pc) {
    return mapping.file->kind == binary::CodeFile::Kind::kAnonymous ||
           ask(mapping.file,
               [&](FileCfi& cfi) { return cfi.follows_call(code_offset(mapping.code_of(pc))); });
  }

  // Appends the frame and returns how to leave it. Null outside any mapping.
  const Interned* enter(const FindMapping& find, uint64_t pc, Walk& walk) {
    const binary::CodeMapping* mapping = find(pc);
    if (mapping == nullptr) return nullptr;
    const uint64_t code = walk.frames.emplace_back(mapping->code_of(pc));
    if (by_code.size() > kMaxAddresses || cfi_rows.size() > kMaxCfiRows) {
      by_code.clear();
      cfi_rows.clear();
    }
    if (mapping->file->kind == binary::CodeFile::Kind::kAnonymous) {
      CfiRow row = generated.at(code);
      return intern(row.kind != CfiRow::Kind::kNone
                        ? std::move(row)
                        : frame_pointer_guess(CfiRow::Kind::kGuess, is_32_bit));
    }
    auto known = by_code.find(code);
    if (known == by_code.end()) {
      FileCfi::Found found =
          ask(mapping->file, [&](FileCfi& cfi) { return cfi.at(code_offset(code)); });
      known = by_code.try_emplace(code, Known{intern(std::move(found.row)), found.is_costly}).first;
    }
    if (known->second.is_costly) walk.costly.push_back(code);
    return known->second.row;
  }

  // Assembly often has wrong tables. True if the function's instructions lead to a caller.
  bool step_out_by_instructions(const FindMapping& find, const Cursor& callee, Cursor& at,
                                Walk& walk) {
    const binary::CodeFilePtr file = find(callee.pc)->file;
    const uint64_t code = walk.frames.back();
    const Interned* row =
        intern(ask(file, [&](FileCfi& cfi) { return cfi.derived_instead(code_offset(code)); }));
    Cursor caller = callee;
    if (row->first.kind != CfiRow::Kind::kDerived || step_out(*row, caller)) return false;
    const binary::CodeMapping* mapping = find(caller.pc);
    if (mapping == nullptr || mapping->file->kind != binary::CodeFile::Kind::kElf ||
        !may_follow_call(*mapping, caller.pc))
      return false;
    ask(file, [&](FileCfi& cfi) {
      cfi.distrust_table(code_offset(code));
      return true;
    });
    by_code.clear();
    walk.corrected.push_back(code);
    at = caller;
    return true;
  }

  walk_end finish(const FindMapping& find, Cursor at, const JitStop& stop, size_t max_frames,
                  Walk& walk) {
    while (walk.frames.size() < max_frames) {
      if (const binary::CodeMapping* mapping = stop.is_set != 0 ? find(at.pc) : nullptr;
          mapping != nullptr && (mapping->file->kind == binary::CodeFile::Kind::kAnonymous ||
                                 mapping->code_of(at.pc) - stop.start < stop.end - stop.start)) {
        walk.jit_frame = {at.pc, at.registers.get(kSp).value_or(0),
                          at.registers.get(kFp).value_or(0)};
        return WALK_NO_SCRIPT;
      }
      const Interned* row = enter(find, at.pc, walk);
      if (row == nullptr) return WALK_UNMAPPED_CODE;
      if (at.is_unproven && is_entered_without_call(&row->second) == 0 &&
          !may_follow_call(*find(at.pc), at.pc)) {
        walk.frames.pop_back();
        return WALK_NO_RULE;
      }
      const Cursor callee = at;
      const bool is_from_table = row->first.kind == CfiRow::Kind::kTable;
      const std::optional<walk_end> end = step_out(*row, at);
      const bool leads_nowhere = end ? end == WALK_NO_RULE : find(at.pc) == nullptr;
      if (is_from_table && leads_nowhere && step_out_by_instructions(find, callee, at, walk))
        continue;
      if (end) return *end;
    }
    return WALK_TOO_DEEP;
  }

  walk_end confirm(const FindMapping& find, std::span<const uint64_t> guessed, walk_end end,
                   Walk& walk) {
    __u32 last_kind = RULE_ASK;
    for (const uint64_t pc : guessed) {
      const Interned* row = enter(find, pc, walk);
      if (row == nullptr) return WALK_UNMAPPED_CODE;
      last_kind = row->second.kind;
      if (last_kind == RULE_ROOT) return WALK_COMPLETE;
      if (last_kind == RULE_STOP) return WALK_NO_RULE;
      if (!keeps_frame_pointer(row->second)) return WALK_COPY_EXHAUSTED;
    }
    if (kHostArch == Arch::kPowerPc) return end;  // Its chain ends only where the stack does.
    return end == WALK_COMPLETE && last_kind != RULE_GUESS ? WALK_NO_RULE : end;
  }
};

Unwinder::Unwinder(size_t memory_budget) : state_(new State{memory_budget}) {}
Unwinder::~Unwinder() = default;

Walk Unwinder::finish(const FindMapping& find, const Start& start, size_t max_frames) {
  Cursor at{
      start.pc, Registers(start.registers), {{start.copy_address, start.copy}, start.far_copies}};
  at.is_unproven = start.is_unproven;
  state_->is_32_bit = kHostArch == Arch::kX86 && (start.pc | start.sp) <= UINT32_MAX;
  at.registers.set(kSp, start.sp);
  at.registers.set(kFp, start.fp);
  Walk walk;
  walk.end = state_->finish(find, at, start.jit_stop, max_frames, walk);
  return walk;
}

Walk Unwinder::confirm(const FindMapping& find, std::span<const uint64_t> guessed, walk_end end) {
  Walk walk;
  state_->is_32_bit = false;
  walk.end = state_->confirm(find, guessed, end, walk);
  return walk;
}

ChunkRules Unwinder::rules(const binary::CodeFilePtr& file, uint64_t offset, uint32_t chunks,
                           bool with_costly) {
  return state_->ask(file, [&](FileCfi& cfi) { return cfi.rules(offset, chunks, with_costly); });
}

ChunkRules Unwinder::rules(const CodeCopy& copy) { return state_->generated.derive(copy); }

std::string Unwinder::function_code(const binary::CodeFilePtr& file, uint64_t offset) {
  return state_->ask(file, [&](FileCfi& cfi) { return cfi.function_code(offset); });
}

void Unwinder::forget(uint32_t file_id) {
  state_->generated.forget(file_id);
  state_->drop(file_id);
  absl::erase_if(state_->by_code,
                 [file_id](auto& known) { return code_file(known.first) == file_id; });
}

size_t Unwinder::memory() const { return state_->memory; }

}  // namespace bpfsamp::unwind
