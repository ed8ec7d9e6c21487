#include "collect/sample_scripts.h"

#include <algorithm>

#include "bpfsamp/code_address.h"

namespace bpfsamp::collect {

ScriptHost::Instance* SampleScripts::instance(runtime_role role) {
  ScriptHost::Process* process = scripts_.process_of(record_.head);
  return process != nullptr && process->instances[role] ? &process->instances[role] : nullptr;
}

const ScriptHost::Build* SampleScripts::build(runtime_role role) {
  const ScriptHost::Instance* found = instance(role);
  return found != nullptr ? found->build.get() : nullptr;
}

ScriptHost::JitSteps SampleScripts::walk_jit(const unwind::Frame& start,
                                             std::span<const __u64> registers,
                                             std::span<const runtimes::Piece> stack,
                                             size_t frames_before) {
  ScriptHost::Process& process = *scripts_.process_of(record_.head);
  ScriptHost::JitSteps steps =
      scripts_.walk(record_.head, process, start, registers, stack,
                    MAX_USER_FRAMES - std::min<size_t>(frames_before, MAX_USER_FRAMES));
  for (runtimes::Captured frame : steps.frames) {
    if (runtimes::JitCode::holds(process.code->builtins, frame.pc)) frame.pc = 0;
    jit_.captured.push_back(frame);
    jit_.indexes.push_back(frames_before++);
  }
  return steps;
}

std::vector<runtimes::Captured> SampleScripts::interpreted(size_t max_frames) {
  const std::span<const __u64> words = record_.script_words;
  if ((record_.head.flags & RECORD_SLEEPER) == 0)
    return interpreter_frames(words.first(std::min(words.size(), 2 * max_frames)));
  std::vector<runtimes::Captured> frames =
      scripts_.frames_of(static_cast<pid_t>(record_.head.pid), *instance(ROLE_INTERPRETER),
                         *reinterpret_cast<const sleeper*>(words.data()));
  frames.resize(std::min(frames.size(), max_frames));
  return frames;
}

std::vector<uint64_t> SampleScripts::name_interpreted(std::span<const runtimes::Captured> frames) {
  ScriptHost::Instance& python = *instance(ROLE_INTERPRETER);
  std::vector<uint64_t> codes = scripts_.name(record_.head, python, frames, pieces_);
  for (size_t i = 0; i < frames.size(); ++i) {
    if (codes[i] == 0 && frames[i].address() != 0) codes[i] = scripts_.nameless(python);
    if (codes[i] == ScriptHost::kHidden) codes[i] = 0;
  }
  return codes;
}

uint64_t SampleScripts::place_of(uint64_t code, bool wants_line) {
  if (ScriptHost::Instance* jit = instance(ROLE_JIT); jit != nullptr && !code_is_kernel(code)) {
    for (size_t i = 0;
         i < std::min<size_t>(SCRIPT_LEAF_FRAMES, jit_.indexes.size()) && jit_.indexes[i] == i;
         ++i) {
      if (jit_.captured[i].kind() >= SCRIPT_COMPILED)
        return scripts_.name(record_.head, *jit, {&jit_.captured[i], 1}, {}).front();
    }
  }
  const ScriptHost::Build* python = build(ROLE_INTERPRETER);
  if (python == nullptr) return 0;
  const binary::CodeFilePtr file = code_is_in_file(code) ? host_.file(code_file(code)) : nullptr;
  const bool has_lines = file && (file->summary.has_lines || file->jit_dump);
  if ((!file || file->id != python->file) && (!wants_line || has_lines)) return 0;
  for (const uint64_t place : name_interpreted(interpreted(SCRIPT_LEAF_FRAMES))) {
    if (place != 0) return place;
  }
  return 0;
}

// The kernel has guessed its way through those, before it knew of the runtime.
void SampleScripts::cut_at_unwalked_jit_code(Decoded& decoded) {
  const ScriptHost::Build& runtime = *jit();
  std::vector<uint64_t>& frames = decoded.user_frames;
  binary::CodeFilePtr file;
  for (size_t i = 0; i < frames.size(); ++i) {
    if (std::ranges::binary_search(jit_.indexes, i)) continue;
    if (!file || file->id != code_file(frames[i])) file = host_.file(code_file(frames[i]));
    if (runtime.holds(frames[i]) || (file && file->kind == binary::CodeFile::Kind::kAnonymous)) {
      frames.resize(i + 1);
      decoded.end = WALK_NO_SCRIPT;
    }
  }
}

void SampleScripts::merge_jit(Decoded& decoded) {
  ScriptHost::Instance& runtime = *instance(ROLE_JIT);
  cut_at_unwalked_jit_code(decoded);
  // A precise instruction is most often in the function that was interrupted.
  if (decoded.precise_leaf != 0 && !jit_.indexes.empty() && jit_.indexes[0] == 0 &&
      !decoded.user_frames.empty() &&
      code_file(decoded.precise_leaf) == code_file(decoded.user_frames[0]) &&
      jit_.captured[0].pc != 0) {
    runtimes::Captured precise = jit_.captured[0];
    const uint64_t distance = decoded.precise_leaf - decoded.user_frames[0];
    precise.pc += distance;
    if (precise.kind() == SCRIPT_COMPILED) precise.frame.position += distance;
    precise.is_doubtful = true;
    if (const uint64_t place = scripts_.name(record_.head, runtime, {&precise, 1}, {}).front())
      decoded.precise_leaf = place;
  }
  merge_jit_frames(decoded.user_frames, jit_,
                   scripts_.name(record_.head, runtime, jit_.captured, {}));
}

void SampleScripts::merge_interpreter(Decoded& decoded) {
  const ScriptHost::Build& runtime = *build(ROLE_INTERPRETER);
  const auto is_loop = [&runtime](uint64_t code) { return runtime.holds(code); };
  const std::vector<runtimes::Captured> frames = interpreted(MAX_USER_FRAMES);
  // One call of the loop may have no frames just now, but not more, nor the first of a process.
  const bool was_walked =
      record_.head.runtimes[ROLE_INTERPRETER] != 0 && (record_.head.flags & RECORD_SLEEPER) == 0;
  const ptrdiff_t most_without = was_walked ? 1 : 0;
  const bool is_cut =
      (record_.head.flags & RECORD_SCRIPT_CUT) != 0 ||
      (frames.empty() && std::ranges::count_if(decoded.user_frames, is_loop) > most_without);
  if (is_cut && decoded.end == WALK_COMPLETE)
    decoded.end = frames.size() >= MAX_USER_FRAMES ? WALK_TOO_DEEP : WALK_NO_SCRIPT;
  if (is_loop(decoded.precise_leaf)) {
    if (const uint64_t place = place_of(decoded.precise_leaf, false)) decoded.precise_leaf = place;
  }
  if (!merge_interpreter_frames(decoded.user_frames, decoded.end == WALK_COMPLETE, frames,
                                name_interpreted(frames), is_loop) &&
      decoded.end == WALK_COMPLETE)
    decoded.end = WALK_NO_SCRIPT;
}

void SampleScripts::merge(Decoded& decoded) {
  if (instance(ROLE_JIT) != nullptr) merge_jit(decoded);
  if (instance(ROLE_INTERPRETER) != nullptr) merge_interpreter(decoded);
}

}  // namespace bpfsamp::collect
