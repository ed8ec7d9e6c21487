// CPython's frames. The kernel's half is bpf/runtimes/python.h.
#include <array>

#include "bpfsamp/runtimes/python_step.h"
#include "runtimes/python/line_table.h"
#include "runtimes/python/python_file.h"

namespace bpfsamp::runtimes {
namespace {

// Zeros where it cannot be read.
std::string copy_object(Memory& memory, uint64_t address) {
  std::string object = memory.bytes(address, PYTHON_OBJECT_BYTES);
  object.resize(PYTHON_OBJECT_BYTES + sizeof(uint64_t));
  return object;
}

uint64_t text_check(Memory& memory, const python_layout& layout, uint64_t object) {
  const uint64_t length = memory.word(object + layout.text_length);
  const auto tail = memory.get<std::array<__u64, PYTHON_TAIL_WORDS>>(
      python_tail_address(object, layout.text_ascii, length));
  return python_text_check(length, tail.data());
}

uint32_t code_check(Memory& memory, const python_layout& layout, uint64_t code) {
  const auto text = [&](uint16_t member) {
    return text_check(memory, layout, memory.word(code + member));
  };
  const bool has_version = layout.code_version != 0;
  return python_code_check(
      memory.word(code + layout.code_lines), memory.get<uint32_t>(code + layout.code_first_line),
      has_version ? memory.get<uint32_t>(code + layout.code_version) : text(layout.code_name),
      has_version ? 0 : text(layout.code_file));
}

// 0 if the thread has none. `link` is where the first interpreter's address is.
uint64_t innermost_frame(Memory& memory, const python_layout& layout, uint64_t link,
                         uint64_t thread_pointer) {
  constexpr int kMaxStates = 1 << 15;
  uint64_t state = 0;
  for (int i = 0; i < kMaxStates; ++i) {
    if (state == 0) {
      const uint64_t interpreter = memory.word(link);
      if (interpreter == 0) break;
      link = interpreter + layout.interpreter_next;
      state = memory.word(interpreter + layout.interpreter_threads);
      continue;
    }
    if (python_is_state_of(&layout, copy_object(memory, state).data(), thread_pointer) != 0) {
      uint64_t frame = memory.word(state + layout.thread_frame);
      if (layout.cframe_frame != 0) frame = memory.word(frame + (layout.cframe_frame & ~1));
      if (frame != 0) return frame;
    }
    state = memory.word(state + layout.thread_next);
  }
  return 0;
}

script_frame capture_frame(Memory& memory, const python_layout& layout, const char* frame) {
  if (python_is_mark(&layout, frame) != 0) return {script_tag(SCRIPT_ENTERED)};
  const uint64_t code = python_code_of(&layout, frame);
  const uint64_t copy = python_copy_in(&layout, frame);
  const uint64_t bytecode =
      copy == 0 ? python_own_bytecode(&layout, code)
                : memory.word(python_copy_slot(&layout, copy_object(memory, code).data(), copy));
  return {python_function_of(&layout, frame, code), python_position_of(&layout, frame, bytecode),
          code_check(memory, layout, code)};
}

class PythonReader : public FrameReader {
 public:
  explicit PythonReader(const python_layout& layout) : layout_(layout) {}

  std::vector<binary::SourceFrame> frames(Memory& memory, const Captured& captured) override {
    const std::pair<uint64_t, uint32_t> key(captured.address(), captured.frame.check);
    auto known = functions_.find(key);
    if (known == functions_.end()) {
      std::optional<Function> read = read_function(memory, key.first, key.second);
      if (!read) return {};
      count(sizeof *read + read->frame.function.size() + read->frame.source.size() +
            read->lines.size());
      known = functions_.emplace(key, std::move(*read)).first;
    }
    binary::SourceFrame frame = known->second.frame;
    // From 3.13 a frame of this name lies between a constructor and its caller.
    if (frame.source == "__init__") return {binary::SourceFrame{}};
    // It is negative until the first instruction. 3.10 counts instructions, and the others bytes.
    const auto position = static_cast<int32_t>(captured.frame.position);
    frame.line = position < 0
                     ? frame.start_line
                     : python_line(layout_.minor_version, known->second.lines, frame.start_line,
                                   captured.frame.position * (layout_.minor_version == 10 ? 2 : 1));
    return {std::move(frame)};
  }

 private:
  struct Function {
    binary::SourceFrame frame;
    std::string lines;
  };

  std::string text(Memory& memory, uint64_t object) const {
    enum : uint32_t { kWidthMask = 7, kCompact = 8, kAscii = 16 };
    const uint32_t state =
        memory.get<uint32_t>(object + layout_.text_state) >> layout_.text_kind_shift;
    const size_t width = state & kWidthMask;
    if ((state & kCompact) == 0 || !std::has_single_bit(width)) return {};
    const uint64_t length = std::min(memory.word(object + layout_.text_length), kMaxNameCharacters);
    return from_characters(
        memory.bytes(object + ((state & kAscii) != 0 ? layout_.text_ascii : layout_.text_compact),
                     length * width),
        width);
  }

  // The check comes last, so that it holds for all that was read.
  std::optional<Function> read_function(Memory& memory, uint64_t code, uint32_t check) const {
    constexpr uint64_t kMaxTableBytes = 1 << 20;
    const uint64_t name = memory.word(code + layout_.code_name);
    const uint64_t file = memory.word(code + layout_.code_file);
    const uint64_t lines = memory.word(code + layout_.code_lines);
    Function function{
        {text(memory, name), text(memory, file), 0,
         memory.get<uint32_t>(code + layout_.code_first_line)},
        memory.bytes(lines + layout_.bytes_data,
                     std::min(memory.word(lines + layout_.bytes_size), kMaxTableBytes))};
    if (code_check(memory, layout_, code) != check || function.frame.function.empty())
      return std::nullopt;
    return function;
  }

  const python_layout& layout_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Function> functions_;
};

class Python : public Runtime {
 public:
  Python(const python_layout& layout, int64_t state)
      : layout_{.state = state, .kind = RUNTIME_PYTHON, .python = layout} {}

  [[nodiscard]] runtime layout() const override { return layout_; }
  [[nodiscard]] std::unique_ptr<FrameReader> reader(uint64_t /*anchor_address*/) const override {
    return std::make_unique<PythonReader>(layout_.python);
  }
  [[nodiscard]] std::vector<Captured> interpreted_frames(Memory& memory, uint64_t anchor_address,
                                                         uint64_t thread_pointer) const override {
    const python_layout& python = layout_.python;
    const uint64_t link = anchor_address + layout_.state + python.interpreters;
    std::vector<Captured> frames;
    for (uint64_t frame = innermost_frame(memory, python, link, thread_pointer); frame != 0;) {
      if (frames.size() == MAX_USER_FRAMES) return {};
      const std::string object = copy_object(memory, frame);
      frames.push_back({capture_frame(memory, python, object.data())});
      frame = python_caller_of(&python, object.data());
    }
    return frames;
  }

 private:
  runtime layout_;
};

Result<RuntimePtr> open_python(const RuntimeFile& file, Memory& /*memory*/,
                               uint64_t /*anchor_address*/) {
  return std::make_shared<Python>(TRY(python_layout_of(file)), file.find("_PyRuntime").value_or(0));
}

}  // namespace

const RuntimeType kPython{RUNTIME_PYTHON, "python", "_PyEval_EvalFrameDefault", describe_python,
                          open_python};

}  // namespace bpfsamp::runtimes
