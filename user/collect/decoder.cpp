#include "collect/decoder.h"

#include <cstring>

#include "bpfsamp/code_address.h"

namespace bpfsamp::collect {
namespace {

using Fate = Decoded::Fate;
using ColumnKind = query::Column::Kind;

void add_kernel_frames(Key& key, std::span<const __u64> frames) {
  const size_t first = key.words.size();
  for (const uint64_t address : frames) {
    if (address >= static_cast<uint64_t>(PERF_CONTEXT_MAX) || !code_is_kernel(address)) continue;
    key.words.push_back(key.words.size() == first ? address : address - 1);
  }
}

}  // namespace

Decoder::Decoder(const plan::Job& job, const kernel::SharedMaps& maps, host::Tracker* tracker,
                 containers::Directory* cgroups, symbols::Symbolizer& symbolizer)
    : job_(job),
      operands_(job.operands()),
      tracker_(tracker),
      cgroups_(cgroups),
      rules_(maps.cache(), unwinder_),
      spaces_(maps.spaces.as<space>()),
      verdicts_(job, maps.cache(), symbolizer) {}

void Decoder::follow_processes() {
  if (tracker_ == nullptr) return;
  for (const pid_t pid : tracker_->update()) spaces_.retract(pid);
}

void Decoder::follow_cgroups() {
  if (cgroups_ == nullptr) return;
  for (const uint64_t id : cgroups_->update()) verdicts_.judge_cgroup(id, cgroups_->names(id));
}

const Decoded& Decoder::decode(const record& head, std::span<const __u64> body, size_t key_area,
                               size_t body_bytes) {
  decoded_.hist_value.reset();
  if ((head.flags & RECORD_UNKNOWN_CGROUP) != 0) {
    follow_cgroups();
    const uint32_t verdict = verdicts_.judge_cgroup(body[0], cgroups_->names(body[0]));
    decoded_.fate = (verdict & VERDICT_IN_SCOPE) != 0 ? Fate::kUnknownCgroup : Fate::kOutOfScope;
    return decoded_;
  }

  const auto pid = static_cast<pid_t>(head.pid);
  const bool needs_space = (head.flags & (RECORD_UNLOCATED | RECORD_UNFINISHED)) != 0 && pid != 0;
  const host::AddressSpace* space = needs_space ? space_for(head, body, key_area) : nullptr;
  located_.clear();
  Key& key = decoded_.key;
  key.data.reset();
  decoded_.fate = Fate::kCounted;
  if ((head.flags & RECORD_UNDECIDED) == 0) {
    key.words.assign(body.begin(), body.begin() + job_.plan.key_words);
    if (head.slot == NO_SLOT) decoded_.hist_value = head.hist_value;
    locate_columns(space);
  } else if (!decide(body.first(operands_.size()), space)) {
    decoded_.fate = Fate::kFiltered;
  }

  // Later records may leave out a hashed stack, so it counts even if this sample does not.
  if ((decoded_.fate == Fate::kCounted || head.stack_hash != 0) &&
      job_.plan.has(ColumnKind::kStack)) {
    const auto frames = body.subspan(key_area);
    add_kernel_frames(key, frames.first(head.kernel_frames));
    const size_t kernel_end = key.words.size();
    key.precise_leaf = job_.samplings[head.event].fixed.precise ? locate(head.leaf, space) : 0;
    finish_stack(head, frames.subspan(head.kernel_frames),
                 body_bytes - (key_area + head.kernel_frames + head.user_frames) * 8, space);
    // The user frames must not look like the callers of a kernel stack that was cut.
    if (head.kernel_frames >= job_.max_kernel_frames) {
      key.words.resize(kernel_end);
      key.end = WALK_TOO_DEEP;
    }
  }
  if (space != nullptr && tracker_->is_current(pid, head.time)) {
    spaces_.publish(pid, head.stamp, *space, located_);
  }
  if (decoded_.fate == Fate::kCounted) {
    place_data(head);
    for (const query::Column& column : job_.plan.columns) {
      if (column.kind == ColumnKind::kCgroup) cgroups_->keep(key.words[column.word]);
    }
  }
  return decoded_;
}

const host::AddressSpace* Decoder::space_for(const record& head, std::span<const __u64> body,
                                             size_t key_area) {
  const auto pid = static_cast<pid_t>(head.pid);
  // Only the innermost address is certain to be code.
  uint64_t pc = head.leaf;
  if ((head.flags & RECORD_UNFINISHED) != 0 && head.user_frames == 0) {
    pc = reinterpret_cast<const walk_start*>(&body[key_area + head.kernel_frames])->pc;
  }
  if (pc == 0 || code_is_kernel(pc) || code_is_in_file(pc))
    return tracker_->space_at(pid, head.time);
  return tracker_->space_with(pid, head.time, pc);
}

uint64_t Decoder::locate(uint64_t address, const host::AddressSpace* space) {
  if (space == nullptr || code_is_kernel(address) || code_is_in_file(address)) return address;
  const host::CodeMapping* mapping = space->find(address);
  return mapping == nullptr ? address
                            : located_.emplace_back(mapping->code + address - mapping->start);
}

bool Decoder::decide(std::span<const __u64> operands, const host::AddressSpace* space) {
  query_frame frame{};
  for (size_t i = 0; i < operands.size(); ++i) {
    std::memcpy(reinterpret_cast<char*>(&frame) + size_t{operands_[i]} * 8, &operands[i], 8);
  }
  __u64* inputs = frame.inputs;
  const uint64_t code = inputs[INPUT_CODE] = locate(inputs[INPUT_CODE], space);
  if (!job_.plan.comm_tests.empty()) {
    inputs[INPUT_COMM_VERDICT] =
        verdicts_.judge_comm(inputs[INPUT_COMM_LOW], inputs[INPUT_COMM_HIGH]);
  }
  if (!job_.plan.cgroup_tests.empty()) {
    follow_cgroups();
    inputs[INPUT_CGROUP_VERDICT] =
        verdicts_.judge_cgroup(inputs[INPUT_CGROUP], cgroups_->names(inputs[INPUT_CGROUP]));
  }
  if (!job_.plan.code_tests.empty()) {
    const auto file = code_is_in_file(code) ? tracker_->file(code_file(code)) : nullptr;
    inputs[INPUT_CODE_VERDICT] = verdicts_.judge_code(code, file.get());
  }
  if (!job_.plan.evaluate(frame)) return false;
  decoded_.key.words.assign(frame.key, frame.key + job_.plan.key_words);
  decoded_.hist_value = frame.hist_value;
  return true;
}

void Decoder::locate_columns(const host::AddressSpace* space) {
  if (space == nullptr) return;
  for (const query::Column& column : job_.plan.columns) {
    if (column.holds_code_address()) {
      uint64_t& word = decoded_.key.words[column.word];
      word = locate(word, space);
    }
  }
}

void Decoder::finish_stack(const record& head, std::span<const __u64> frames, size_t rest_bytes,
                           const host::AddressSpace* space) {
  Key& key = decoded_.key;
  const size_t known = head.user_frames - head.guessed_frames;
  user_frames_.assign(frames.begin(), frames.begin() + static_cast<ptrdiff_t>(known));
  key.end = static_cast<walk_end>(head.walk_end);
  const bool unfinished = (head.flags & RECORD_UNFINISHED) != 0;
  Repeatable* last = head.stack_hash != 0 ? &repeatables_[{head.event, head.scratch}] : nullptr;
  if (last != nullptr && last->stack_hash == head.stack_hash) {
    user_frames_.insert(user_frames_.end(), last->frames.begin(), last->frames.end());
    key.end = last->end;
  } else if (space == nullptr) {
    if (unfinished || head.guessed_frames != 0) key.end = WALK_UNMAPPED_CODE;
  } else if (unfinished) {
    const auto* start = reinterpret_cast<const walk_start*>(frames.data() + known);
    key.end = unwinder_.finish(
        *space,
        {.pc = start->pc,
         .sp = start->sp,
         .fp = start->fp,
         .registers = std::span(start->registers, known == 0 ? MAX_REGISTERS : 0),
         .copy_address = start->copy_address,
         .copy = {reinterpret_cast<const std::byte*>(start + 1), rest_bytes - sizeof *start},
         .far_copies = stack_pages_.take(head, start->copy_serial)},
        user_frames_);
  } else if (head.guessed_frames != 0) {
    key.end = unwinder_.confirm(*space, frames.subspan(known, head.guessed_frames), key.end,
                                user_frames_);
  } else if (known == 1) {
    user_frames_[0] = locate(user_frames_[0], space);  // The kernel did not walk at all.
  }
  if (last != nullptr && last->stack_hash != head.stack_hash) {
    *last = {head.stack_hash,
             {user_frames_.begin() + static_cast<ptrdiff_t>(known), user_frames_.end()},
             key.end};
  }

  for (size_t i = known; i < user_frames_.size(); ++i) {
    const uint64_t code = located_.emplace_back(user_frames_[i]);
    if (rules_.has(code)) continue;
    if (const auto file = tracker_->file(code_file(code))) rules_.teach(*file, code, i == 0);
  }
  key.words.insert(key.words.end(), user_frames_.begin(), user_frames_.end());
}

void Decoder::place_data(const record& head) {
  for (const query::Column& column : job_.plan.columns) {
    if (column.kind != ColumnKind::kDataSym) continue;
    uint64_t& address = decoded_.key.words[column.word];
    if (address == 0 || code_is_kernel(address)) continue;
    decoded_.key.data = std::make_shared<host::DataPlace>(
        tracker_->data_place(static_cast<pid_t>(head.pid), head.time, address, head.user_sp));
    address = 0;  // So that all addresses of one place share a key.
  }
}

}  // namespace bpfsamp::collect
