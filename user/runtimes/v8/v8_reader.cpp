#include "runtimes/v8/v8_reader.h"

#include <algorithm>

#include "runtimes/jit_walker.h"
#include "runtimes/v8/source_positions.h"
// After the walker, which it is written against.
#include "bpfsamp/runtimes/v8_step.h"

namespace bpfsamp::runtimes {
namespace {

class V8Reader : public FrameReader {
 public:
  V8Reader(const v8_layout& layout, const V8Names& names) : layout_(layout), names_(names) {}

  std::vector<binary::SourceFrame> frames(Memory& memory, const Captured& captured) override {
    if (captured.kind() == SCRIPT_STUB) return {};
    const V8Heap heap(memory, layout_);
    const uint64_t shared = captured.address();
    const Function* function = function_at(heap, shared, captured.frame.check);
    if (function == nullptr) return {};
    const Function own = *function;
    // Once it has moved, only its name is known.
    if (check_of(heap, shared) != captured.frame.check)
      return captured.is_doubtful ? std::vector<binary::SourceFrame>() : std::vector{own.at(-1)};
    if (captured.kind() == SCRIPT_INTERPRETED)
      return {own.at(bytecode_position(heap, shared, captured.frame.position))};
    const std::optional<Code> code = captured.pc != 0 ? code_at(heap, captured.pc) : std::nullopt;
    if (code && owner_of(heap, *code) == shared)
      return inlined_calls(heap, *code, captured.pc, own);
    // A closure that was read after the sample may have made way for another.
    const bool is_baseline = code && heap.object(shared + layout_.shared_data) == code->object;
    if (captured.is_doubtful && !is_baseline && own.script) return {};
    return {own.at(-1)};
  }

 private:
  struct Script {
    std::string name;
    uint32_t first_line = 1;
    int32_t characters = 0;            // As far as it was read.
    std::vector<int32_t> line_starts;  // But for the first.
  };

  struct Function {
    std::string name;
    std::shared_ptr<const Script> script;  // Null for a builtin.
    int32_t start = -1;

    [[nodiscard]] uint32_t line_of(int32_t offset) const {
      if (!script || offset < 0 || offset > script->characters) return 0;
      return script->first_line +
             (std::ranges::upper_bound(script->line_starts, offset) - script->line_starts.begin());
    }
    // Where V8 has kept no position, its own profiler too gives the first line.
    [[nodiscard]] binary::SourceFrame at(int32_t offset) const {
      return {name, script ? script->name : "", line_of(offset < 0 ? start : offset),
              line_of(start)};
    }
  };

  struct Code {
    uint64_t object;
    uint64_t instructions;
  };

  [[nodiscard]] uint32_t check_of(const V8Heap& heap, uint64_t shared) const {
    JitWalker walker(heap.memory(), 0);
    return heap.type(shared) == names_.shared_type ? v8_shared_check(&walker, &layout_, shared) : 0;
  }

  std::shared_ptr<const Script> script_at(const V8Heap& heap, uint64_t address) {
    constexpr size_t kMaxSourceCharacters = 64 << 20;
    constexpr size_t kMaxLines = 1 << 20;
    if (heap.type(address) != names_.script_type) return nullptr;
    std::shared_ptr<const Script>& known =
        scripts_[{address, heap.integer(address + layout_.script_id)}];
    if (known) return known;
    Script script{heap.name(heap.object(address + names_.script_name)),
                  static_cast<uint32_t>(heap.integer(address + names_.script_name + 8)) + 1};
    if (script.name.starts_with("file://"))
      script.name.erase(0, std::string_view("file://").size());
    char16_t last = 0;
    heap.read(heap.object(address + names_.script_source), kMaxSourceCharacters,
              [&](std::u16string_view piece) {
                for (const char16_t each : piece) {
                  if (script.line_starts.size() == kMaxLines) return;
                  ++script.characters;
                  if (std::exchange(last, each) == '\r' && each == '\n')
                    script.line_starts.pop_back();
                  if (each == '\n' || each == '\r' || each == u'\u2028' || each == u'\u2029')
                    script.line_starts.push_back(script.characters);
                }
              });
    count(sizeof script + script.name.size() + (script.line_starts.size() * sizeof(uint32_t)));
    return known = std::make_shared<const Script>(std::move(script));
  }

  // The variables come first. Of what follows, each version and kind of scope has another part:
  // the function's name, the name that was inferred for it, and the ends of its text.
  void read_scope(const V8Heap& heap, uint64_t scope, Function& function) const {
    constexpr int kMaxInlineNames = 75;
    constexpr int kOptionalSlots = 7;
    const auto slot = [scope](uint64_t index) { return scope + 8 + (index * 8); };
    const int64_t locals = heap.integer(slot(names_.scope_locals_index));
    if (names_.scope_variables_index > names_.scope_locals_index + 1)
      function.start = heap.integer(slot(names_.scope_locals_index + 1));
    const uint64_t first =
        names_.scope_variables_index + locals + (locals < kMaxInlineNames ? locals : 1);
    for (uint64_t index = first, integers = 0; index < first + kOptionalSlots; ++index) {
      const uint64_t object = heap.object(slot(index));
      if (object == 0) {
        ++integers;
        continue;
      }
      if (std::exchange(integers, 0) >= 2 && function.start < 0 &&
          heap.integer(slot(index - 2)) < heap.integer(slot(index - 1)))
        function.start = heap.integer(slot(index - 2));
      // Such as the outer scope, or the next object's map.
      const uint16_t type = heap.type(object);
      if (type == names_.scope_type || heap.object(object) == heap.object(heap.object(scope)))
        break;
      if (function.name.empty()) function.name = heap.name(object);
    }
  }

  // Valid until the next call.
  const Function* function_at(const V8Heap& heap, uint64_t shared, uint32_t check) {
    if (const auto known = functions_.find(std::pair(shared, check)); known != functions_.end())
      return &known->second;
    if (heap.type(shared) != names_.shared_type || check_of(heap, shared) != check) return nullptr;
    Function function{.script = script_at(heap, heap.object(shared + layout_.shared_script))};
    const uint64_t name = heap.object(shared + names_.shared_name);
    if (heap.type(name) == names_.scope_type) {
      read_scope(heap, name, function);
    } else {
      function.name = heap.name(name);
    }
    if (function.name.empty()) function.name = "(anonymous)";
    count(sizeof function + function.name.size());
    return &functions_.emplace(std::pair(shared, check), std::move(function)).first->second;
  }

  [[nodiscard]] int32_t bytecode_position(const V8Heap& heap, uint64_t shared,
                                          int64_t position) const {
    const uint64_t bytecode = heap.object(shared + layout_.shared_data);
    if (heap.type(bytecode) != names_.bytecode_type) return -1;
    // The table is made only once something has needed it.
    const uint64_t table = heap.object(bytecode + names_.bytecode_positions);
    if (heap.type(table) != names_.positions_type) return -1;
    return position_at(heap.bytes(table), names_.has_breakable_positions,
                       position + V8_OBJECT_TAG - names_.bytecode_header)
        .offset;
  }

  // The function's own code may be another by now. But the instructions follow their header.
  [[nodiscard]] std::optional<Code> code_at(const V8Heap& heap, uint64_t pc) {
    constexpr uint64_t kAlignment = 32;
    constexpr uint64_t kMaxCodeBytes = 1 << 20;
    const uint16_t header_type = names_.stream_type != 0 ? names_.stream_type : names_.code_type;
    uint64_t header = (pc / kAlignment * kAlignment) - names_.code_header;
    for (;; header -= kAlignment) {
      const uint64_t map = heap.memory().word(header);
      if (header_map_ == 0 && heap.type(header) == header_type) header_map_ = map;
      if (map != 0 && map == header_map_) break;
      if (pc - header > kMaxCodeBytes || (map == 0 && heap.memory().bytes(header, 1).empty()))
        return std::nullopt;
    }
    const uint64_t code = names_.stream_type != 0 ? heap.object(header + 8) : header;
    if (heap.type(code) != names_.code_type) return std::nullopt;
    return Code{code, header + names_.code_header};
  }

  // The function of optimized code.
  [[nodiscard]] uint64_t owner_of(const V8Heap& heap, const Code& code) const {
    const uint64_t data = heap.object(code.object + names_.code_data);
    const uint64_t owner =
        heap.type(data) == names_.bytecode_type ? 0 : heap.element(data, names_.data_shared_index);
    return heap.type(owner) == names_.wrapper_type ? heap.object(owner + 8) : owner;
  }

  // The calls of deoptimized code return to its exits instead, which follow all other instructions.
  [[nodiscard]] std::optional<int64_t> original_offset(const V8Heap& heap, uint64_t data,
                                                       int64_t offset) const {
    enum : uint32_t {
      kExitStart = 1,
      kEagerExits,
      kLazyExits,
      kFirstEntry,
      kEntrySlots = 3,
      kExitBytes = 4
    };
    const auto number = [&](uint64_t index) {
      return heap.integer_element(data, names_.data_inlining_index + index);
    };
    const int64_t start = number(kExitStart);
    if (offset + 1 < start || number(kEagerExits) + int64_t{number(kLazyExits)} <= 0) return offset;
    const int64_t call_end =
        number(kFirstEntry + (((offset + 1 - start) / kExitBytes + 1) * kEntrySlots) - 1);
    return call_end > 0 && call_end < start ? std::optional(call_end - 1) : std::nullopt;
  }

  std::vector<binary::SourceFrame> inlined_calls(const V8Heap& heap, const Code& code, uint64_t pc,
                                                 const Function& own) {
    struct Inlining {
      uint64_t call;
      int32_t literal;
    };
    const uint64_t data = heap.object(code.object + names_.code_data);
    const std::optional<int64_t> offset =
        original_offset(heap, data, static_cast<int64_t>(pc - code.instructions));
    if (!offset) return {own.at(-1)};
    SourcePosition position =
        position_at(heap.bytes(heap.object(code.object + names_.code_positions)),
                    names_.has_breakable_positions, *offset);
    const std::string inlinings =
        position.inlining < 0 ? "" : heap.bytes(heap.element(data, names_.data_inlining_index));
    std::vector<binary::SourceFrame> frames;
    while (position.inlining >= 0) {
      ByteReader entries(inlinings);
      entries.take(position.inlining * sizeof(Inlining));
      const auto inlining = entries.get<Inlining>();
      const uint64_t shared =
          heap.element(heap.element(data, names_.data_literals_index), inlining.literal);
      const Function* function =
          inlining.literal < 0 ? &own : function_at(heap, shared, check_of(heap, shared));
      if (function == nullptr || entries.failed() || frames.size() == binary::kMaxInlineDepth)
        return {own.at(-1)};
      frames.push_back(function->at(position.offset));
      position = SourcePosition(inlining.call);
    }
    frames.push_back(own.at(position.offset));
    std::ranges::reverse(frames);
    return frames;
  }

  const v8_layout& layout_;
  const V8Names& names_;
  uint64_t header_map_ = 0;
  absl::flat_hash_map<std::pair<uint64_t, int32_t>, std::shared_ptr<const Script>>
      scripts_;                                                             // By address and ID.
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Function> functions_;  // By address and check.
};

}  // namespace

std::unique_ptr<FrameReader> v8_reader(const v8_layout& layout, const V8Names& names) {
  return std::make_unique<V8Reader>(layout, names);
}

}  // namespace bpfsamp::runtimes
