// CPython's frames. The kernel's half is bpf/runtimes/python.h.
#include <array>

#include "runtimes/python/line_table.h"
#include "runtimes/python/python_file.h"

namespace bpfsamp::runtimes {
namespace {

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

  uint64_t text_check(Memory& memory, uint64_t object) const {
    const uint64_t length = memory.word(object + layout_.text_length);
    return python_text_check(length,
                             memory
                                 .get<std::array<__u64, PYTHON_TAIL_WORDS>>(
                                     python_tail_address(object, layout_.text_ascii, length))
                                 .data());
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
    const bool has_version = layout_.code_version != 0;
    const uint32_t found = python_code_check(
        lines, function.frame.start_line,
        has_version ? memory.get<uint32_t>(code + layout_.code_version) : text_check(memory, name),
        has_version ? 0 : text_check(memory, file));
    if (found != check || function.frame.function.empty()) return std::nullopt;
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
