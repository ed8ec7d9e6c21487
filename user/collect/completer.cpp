#include "collect/completer.h"

#include <algorithm>
#include <cstring>

#include "base/time.h"
#include "bpfsamp/code_address.h"

namespace bpfsamp::collect {

Completer::Completer(const plan::Job& job, const RecordFormat& format, query_state& state,
                     Resolver& resolver, containers::Directory* cgroups)
    : job_(job),
      format_(format),
      operands_(job.operands()),
      has_stacks_(job.plan.has(query::Column::Kind::kStack)),
      has_script_frames_(job.has_script_frames()),
      resolver_(resolver),
      cgroups_(cgroups),
      verdicts_(job, state, resolver.host()) {}

void Completer::judge_cgroups(std::span<const uint64_t> ids) {
  if (job_.plan.cgroup_tests.empty() && job_.options.scope.selectors.empty()) return;
  for (const uint64_t id : ids) verdicts_.judge_cgroup(id, *cgroups_);
}

Decoded Completer::complete(const RecordView& record, const std::vector<runtimes::Piece>& pieces) {
  const ::record& head = record.head;
  if ((head.flags & RECORD_UNKNOWN_CGROUP) != 0) {
    resolver_.follow_cgroups(*cgroups_);
    const bool in_scope =
        (verdicts_.judge_cgroup(record.key[0], *cgroups_) & VERDICT_IN_SCOPE) != 0;
    return {in_scope ? Fate::kUnknownCgroup : Fate::kOutOfScope};
  }

  Decoded decoded;
  decode(format_, record, decoded);
  SampleScripts its_scripts(resolver_.scripts(), resolver_.host(), record, pieces,
                            decoded.user_frames);
  SampleScripts* scripts = has_script_frames_ ? &its_scripts : nullptr;
  if (const unknown_file& met = head.unknown_file; met.address != 0) {
    const std::optional<binary::CodeMapping> mapping = mapping_at(head, met.address, true);
    if (mapping && met.identity != 0) resolver_.code().teach_file(mapping->file, met);
    if (mapping && met.identity == 0)
      resolver_.code().teach_anonymous(static_cast<pid_t>(head.pid), head.image, *mapping);
  }
  if ((head.flags & RECORD_UNDECIDED) != 0 && !decide(record, scripts, decoded))
    decoded.fate = Fate::kFiltered;
  // Later records may leave out a hashed stack, so it counts even if this sample does not.
  if (!has_stacks_) {
    decoded.user_frames.clear();
    decoded.end = WALK_COMPLETE;
  } else if (decoded.fate == Fate::kCounted || head.stack_hash != 0) {
    finish_stack(record, pieces, scripts, decoded);
  }
  if (decoded.fate == Fate::kCounted) {
    decoded.precise_leaf = locate(head, decoded.precise_leaf);
    if (scripts != nullptr && has_stacks_) scripts->merge(decoded);
    for (const query::Column& column : job_.plan.columns) {
      uint64_t& word = decoded.words[column.word];
      if (column.holds_code_address()) word = locate(head, word);
      const bool is_line = column.kind == query::Column::Kind::kSrcline;
      if (scripts != nullptr && (is_line || column.kind == query::Column::Kind::kSym)) {
        if (const uint64_t place = scripts->place_of(word, is_line)) word = place;
      }
      if (column.kind == query::Column::Kind::kCgroup) cgroups_->keep(word);
      if (column.kind == query::Column::Kind::kDataSym && word != 0) {
        decoded.data = resolver_.host().tracker().data_place(static_cast<pid_t>(head.pid),
                                                             head.time, word, head.data_area);
      }
    }
  }
  last_mapping_ = {};
  return decoded;
}

std::optional<binary::CodeMapping> Completer::mapping_at(const record& head, uint64_t address,
                                                         bool is_known_code) {
  if (last_mapping_.holds(address)) return last_mapping_;
  auto mapping = resolver_.host().tracker().code_at(static_cast<pid_t>(head.pid), head.time,
                                                    address, is_known_code);
  if (!mapping) return std::nullopt;
  if (!job_.options.only_native) resolver_.scripts().meet(head, *mapping);
  resolver_.code().teach_file(mapping->file);
  if (mapping->is_copy)
    resolver_.code().teach_anonymous(static_cast<pid_t>(head.pid), head.image, *mapping);
  return last_mapping_ = std::move(*mapping);
}

// Of an address that the kernel has found to be code.
uint64_t Completer::locate(const record& head, uint64_t address) {
  if (address == 0 || code_is_kernel(address) || code_is_in_file(address)) return address;
  const auto mapping = mapping_at(head, address, true);
  return mapping ? mapping->code_of(address) : address;
}

bool Completer::decide(const RecordView& record, SampleScripts* scripts, Decoded& decoded) {
  query_frame frame{};
  for (size_t i = 0; i < operands_.size(); ++i) {
    std::memcpy(reinterpret_cast<char*>(&frame) + (size_t{operands_[i]} * 8), &record.key[i], 8);
  }
  __u64* inputs = frame.inputs;
  inputs[INPUT_CODE] = locate(record.head, inputs[INPUT_CODE]);
  verdicts_.judge_texts(frame);
  if (!job_.plan.cgroup_tests.empty()) {
    resolver_.follow_cgroups(*cgroups_);
    inputs[INPUT_CGROUP_VERDICT] = verdicts_.judge_cgroup(inputs[INPUT_CGROUP], *cgroups_);
  }
  if (!job_.plan.code_tests.empty()) {
    const VerdictCache::CodeVerdict verdict = verdicts_.judge_code(
        inputs[INPUT_CODE], scripts != nullptr ? scripts->place_of(inputs[INPUT_CODE], false) : 0);
    inputs[INPUT_CODE_VERDICT] = verdict.bits;
    decoded.asks_again = verdict.may_change;
  }
  if (!job_.plan.evaluate(frame)) return false;
  decoded.words.assign(frame.key, frame.key + job_.plan.key_words);
  decoded.hist_value = frame.hist_value;
  return true;
}

// Only `known_code` is certain to be code.
unwind::Walk Completer::ask_helper(const record& head, const helper::Request& request,
                                   uint64_t known_code) {
  unwind::Walk walk = resolver_.host().tables().walk(
      request, [&](uint64_t address) { return mapping_at(head, address, address == known_code); });
  if (const Status taught = resolver_.teacher().teach(walk); !taught) {
    problems_.add("more stacks are walked in userspace: " + taught.error().cause);
  }
  if (!walk.corrected.empty()) resolver_.code().invalidate(static_cast<pid_t>(head.pid));
  return walk;
}

// With `scripts`, the process has a JIT, whose frames are walked in turn with the helper's.
unwind::Walk Completer::walk_on(const RecordView& record, std::vector<runtimes::Piece> pieces,
                                SampleScripts* scripts, size_t frames_before) {
  const ::record& head = record.head;
  if ((head.flags & RECORD_UNFINISHED) == 0) {
    return ask_helper(
        head,
        helper::ConfirmWalk{head.epoch,
                            {record.guessed_frames.begin(), record.guessed_frames.end()},
                            static_cast<walk_end>(head.walk_end)},
        frames_before == 0 ? record.guessed_frames.front() : 0);
  }
  // It repeats a stack whose record found no room here.
  if (record.rest.size() < sizeof(walk_start)) return {.end = WALK_COPY_EXHAUSTED};
  const auto& start = *reinterpret_cast<const walk_start*>(record.rest.data());
  pieces.insert(pieces.begin(),
                {start.copy_address, std::string(reinterpret_cast<const char*>(&start + 1),
                                                 record.rest.size() - sizeof start)});
  helper::Request request = helper::FinishWalk{
      head.epoch,
      start.pc,
      start.sp,
      start.fp,
      0,
      {start.registers, start.registers + (frames_before == 0 ? MAX_REGISTERS : 0)},
      std::move(pieces),
      start.is_unproven != 0,
      scripts != nullptr ? scripts->jit()->stop() : unwind::JitStop{}};
  auto& rest = std::get<helper::FinishWalk>(request);
  unwind::Walk whole;
  for (uint64_t known_code = frames_before == 0 ? start.pc : 0;; known_code = 0) {
    rest.max_frames =
        MAX_USER_FRAMES - std::min<size_t>(frames_before + whole.frames.size(), MAX_USER_FRAMES);
    const unwind::Walk part = ask_helper(head, request, known_code);
    whole.frames.insert(whole.frames.end(), part.frames.begin(), part.frames.end());
    whole.end = part.end;
    if (scripts == nullptr || part.jit_frame.pc == 0) return whole;
    if (!part.frames.empty()) rest.registers.clear();
    const ScriptHost::JitSteps steps =
        scripts->walk_jit(part.jit_frame, std::exchange(rest.registers, {}), rest.stack,
                          frames_before + whole.frames.size());
    for (const runtimes::Captured& frame : steps.frames)
      whole.frames.push_back(locate(head, frame.pc));
    if (steps.end) return {.frames = std::move(whole.frames), .end = *steps.end};
    rest.pc = steps.next.pc;
    rest.sp = steps.next.sp;
    rest.fp = steps.next.fp;
    rest.is_unproven = true;
  }
}

// Of those that were walked before the kernel or the helper knew better than to assume a frame
// pointer there, the index of the first.
std::optional<size_t> Completer::first_misled_frame(const record& head,
                                                    std::span<const uint64_t> frames, walk_end end,
                                                    uint64_t walked_ns) {
  binary::CodeFilePtr file;
  for (size_t i = 0; i < frames.size(); ++i) {
    if (!file || file->id != code_file(frames[i]))
      file = resolver_.host().file(code_file(frames[i]));
    if (!file || file->kind != binary::CodeFile::Kind::kAnonymous) continue;
    const bool ends_walk = i + 1 == frames.size() && end != WALK_COMPLETE && end != WALK_TOO_DEEP;
    if (resolver_.generated_rules().examine(head, file, frames[i], ends_walk) > walked_ns) return i;
  }
  return std::nullopt;
}

unwind::Walk Completer::walk_until_sure(const RecordView& record,
                                        const std::vector<runtimes::Piece>& pieces) {
  constexpr int kMaxWalks = 4;
  for (int walks = 1;; ++walks) {
    const uint64_t start_ns = monotonic_ns();
    unwind::Walk walk = walk_on(record, pieces, nullptr, record.known_frames.size());
    const std::optional<size_t> misled =
        first_misled_frame(record.head, walk.frames, walk.end, start_ns);
    if (!misled) return walk;
    walk.frames.resize(*misled + 1);
    walk.end = WALK_NO_RULE;
    if (walks == kMaxWalks) return walk;
  }
}

void Completer::finish_stack(const RecordView& record, const std::vector<runtimes::Piece>& pieces,
                             SampleScripts* scripts, Decoded& decoded) {
  const ::record& head = record.head;
  std::vector<uint64_t>& frames = decoded.user_frames;
  const bool goes_on = (head.flags & RECORD_UNFINISHED) != 0 || head.guessed_frames != 0;
  std::optional<walk_end> cut;
  for (size_t i = 0; i < frames.size(); ++i) {
    const bool was_located = code_is_in_file(frames[i]) != 0;
    frames[i] = locate(head, frames[i]);
    if (!code_is_in_file(frames[i]) && decoded.end != WALK_UNREADABLE_STACK) {
      frames.resize(i);
      cut = WALK_UNMAPPED_CODE;
    } else if (!was_located && last_mapping_.is_copy) {  // The kernel took it for generated code.
      frames.resize(i + 1);
      cut = WALK_NO_RULE;
    }
  }
  // Its frames need no guesses. What the kernel has guessed all the same is cut later.
  const bool has_jit = scripts != nullptr && scripts->jit() != nullptr;
  if (!has_jit && (head.flags & RECORD_UNLOCATED) != 0 && decoded.end != WALK_UNREADABLE_STACK) {
    if (const auto misled =
            first_misled_frame(head, frames, goes_on ? WALK_COMPLETE : decoded.end, head.time)) {
      frames.resize(*misled + 1);
      cut = WALK_NO_RULE;
    }
  }
  if (goes_on) {
    Repeatable unhashed;
    Repeatable& last = head.stack_hash != 0 ? repeatables_[{head.event, head.scratch}] : unhashed;
    if (head.stack_hash == 0 || last.stack_hash != head.stack_hash) {
      last = {head.stack_hash, has_jit && head.stack_hash == 0
                                   ? walk_on(record, pieces, scripts, frames.size())
                                   : walk_until_sure(record, pieces)};
      // That walk may have been the first to meet the JIT.
      if (!has_jit && head.stack_hash == 0 && scripts != nullptr && scripts->jit() != nullptr)
        last.walk = walk_on(record, pieces, scripts, frames.size());
    }
    if (!cut) frames.insert(frames.end(), last.walk.frames.begin(), last.walk.frames.end());
    decoded.end = last.walk.end;
  }
  decoded.end = cut.value_or(decoded.end);
}

}  // namespace bpfsamp::collect
