#include "runtimes/hotspot/hotspot_reader.h"

#include <algorithm>

#include "binary/x86_instruction.h"
#include "runtimes/hotspot/compressed_stream.h"
#include "runtimes/jit_walker.h"
// After the walker, which it is written against.
#include "bpfsamp/runtimes/hotspot_step.h"

namespace bpfsamp::runtimes {
namespace {

// Whether the code from `pc` up to `end` jumps back to a poll for a safepoint at `poll`, or before.
bool loops_back_to_poll(Memory& memory, uint64_t poll, uint64_t pc, uint64_t end) {
  constexpr uint64_t kMaxLoopBytes = 512;
  if (pc - poll > kMaxLoopBytes) return false;
  const std::string code = memory.bytes(poll, std::min(end, pc + kMaxLoopBytes) - poll);
  const binary::X86Instruction test(code, false);
  if (!test.is_valid() || test->mnemonic != ZYDIS_MNEMONIC_TEST ||
      test.operands()[0].type != ZYDIS_OPERAND_TYPE_MEMORY)
    return false;
  while (pc - poll < code.size()) {
    const binary::X86Instruction next(std::string_view(code).substr(pc - poll), false);
    if (!next.is_valid()) break;
    if (next->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE &&
        next.target(pc).value_or(pc + 1) <= poll)
      return true;
    pc += next->length;
  }
  return false;
}

class HotSpotReader : public FrameReader {
 public:
  HotSpotReader(const hotspot_layout& layout, const HotSpotNames& names, uint64_t anchor)
      : layout_(layout), names_(names), anchor_(anchor) {}

  std::vector<binary::SourceFrame> frames(Memory& memory, const Captured& captured) override {
    const uint64_t address = captured.address();
    if (captured.kind() == SCRIPT_COMPILED) return compiled(memory, captured);
    if (captured.kind() == SCRIPT_INTERPRETED) {
      const Method* method = method_at(memory, address, captured.frame.check);
      if (method == nullptr) return {};
      return {frame_of(*method, captured.frame.position - layout_.const_bytes)};
    }
    if (captured.pc + 1 == memory.word(anchor_ + names_.call_stub_return)) return {{"call_stub"}};
    std::string name = address != 0 ? memory.text(memory.word(address + names_.blob_name)) : "";
    if (name.empty()) return {};
    return {{std::move(name)}};
  }

 private:
  struct Method {
    binary::SourceFrame frame;
    uint32_t code_size = 0;
    std::string lines;
  };
  using Key = std::pair<uint64_t, uint32_t>;

  [[nodiscard]] binary::SourceFrame frame_of(const Method& method, uint32_t index) const {
    binary::SourceFrame frame = method.frame;
    frame.line = index < method.code_size
                     ? CompressedStream(method.lines, names_.avoids_zero_bytes).line_at(index)
                     : frame.start_line;
    return frame;
  }

  std::string symbol(Memory& memory, uint64_t address) const {
    return memory.bytes(
        address + names_.symbol_body,
        std::min<size_t>(memory.get<uint16_t>(address + names_.symbol_length), kMaxNameCharacters));
  }

  uint32_t check_of(Memory& memory, uint64_t const_method) const {
    JitWalker walker(memory, anchor_);
    return hotspot_method_check(&walker, &layout_, const_method);
  }

  // Valid until the next call.
  const Method* method_at(Memory& memory, uint64_t const_method, uint32_t check) {
    constexpr uint64_t kMaxLineBytes = 64 << 10;
    constexpr uint8_t kHasLines = 1;
    if (const auto known = methods_.find(Key(const_method, check)); known != methods_.end())
      return &known->second;
    if (check == 0 || check_of(memory, const_method) != check) return nullptr;
    const uint64_t pool = memory.word(const_method + layout_.const_pool);
    const uint64_t holder = memory.word(pool + layout_.pool_holder);
    const auto constant = [&](uint64_t index_at) {
      const uint64_t index = memory.get<uint16_t>(index_at);
      return index == 0 ? ""
                        : symbol(memory, memory.word(pool + layout_.pool_bytes + (index * 8)) &
                                             ~uint64_t{1});
    };
    std::string type = symbol(memory, memory.word(holder + layout_.class_name));
    // A hidden class, such as a lambda's, has its address for a suffix.
    type.resize(std::min(type.rfind("+0x"), type.size()));
    Method method{.code_size = memory.get<uint16_t>(const_method + names_.const_code_size)};
    const std::string file = constant(names_.pool_source != 0 ? pool + names_.pool_source
                                                              : holder + names_.class_source);
    if (!file.empty()) method.frame.source = type.substr(0, type.rfind('/') + 1) + file;
    std::ranges::replace(type, '/', '.');
    method.frame.function = type + '.' + constant(const_method + layout_.const_name);
    if ((memory.get<uint8_t>(const_method + names_.const_flags) & kHasLines) != 0) {
      const uint64_t start = layout_.const_bytes + method.code_size;
      const uint64_t end = memory.get<uint32_t>(const_method + names_.const_size) * uint64_t{8};
      method.lines = memory.bytes(const_method + start, std::min(end - start, kMaxLineBytes));
      method.frame.start_line = frame_of(method, 0).line;
    }
    count(sizeof method + method.frame.function.size() + method.frame.source.size() +
          method.lines.size());
    return &methods_.emplace(Key(const_method, check), std::move(method)).first->second;
  }

  Key key_of(Memory& memory, uint64_t method) const {
    const uint64_t const_method = memory.word(method + layout_.method_const);
    return {const_method, check_of(memory, const_method)};
  }

  static uint64_t part(Memory& memory, uint64_t blob, const HotSpotNames::Part& part) {
    return (part.pointer != 0 ? memory.word(blob + part.pointer) : blob) +
           (part.offset != 0 ? memory.get<uint32_t>(blob + part.offset) : 0) +
           (part.short_offset != 0 ? memory.get<uint16_t>(blob + part.short_offset) : 0);
  }

  // Compiled code is described only at its calls and safepoints, so an instruction gets the scope
  // of the next of those. 0 if there is none.
  uint32_t scope_at(Memory& memory, uint64_t blob, uint32_t position) const {
    const uint64_t code = layout_.has_code_pointer != 0
                              ? memory.word(blob + layout_.blob_code)
                              : blob + memory.get<uint32_t>(blob + layout_.blob_code);
    const uint64_t first = part(memory, blob, names_.pcs);
    const auto count =
        static_cast<uint32_t>((part(memory, blob, names_.pcs_end) - first) / names_.pc_bytes);
    const auto entry = [&](uint64_t index) { return first + (index * names_.pc_bytes); };
    const auto place = [&](uint32_t index) {
      return code + memory.get<int32_t>(entry(index) + names_.pc_offset);
    };
    const uint64_t pc = blob + position;
    uint32_t next = 0;
    for (uint32_t high = count; next < high;) {
      const uint32_t middle = next + ((high - next) / 2);
      if (place(middle) <= pc) {
        next = middle + 1;
      } else {
        high = middle;
      }
    }
    if (next == count) return 0;
    if (next > 0 && place(next) != pc + 1 &&
        loops_back_to_poll(memory, place(next - 1), pc, place(next)))
      --next;
    return memory.get<uint32_t>(entry(next) + names_.pc_scope);
  }

  std::vector<binary::SourceFrame> inlined_calls(Memory& memory, uint64_t blob, uint32_t position) {
    constexpr size_t kScopeBytes = 15;
    std::vector<binary::SourceFrame> frames;
    for (uint32_t scope = scope_at(memory, blob, position); scope != 0;) {
      const std::string bytes =
          memory.bytes(part(memory, blob, names_.scopes) + scope, kScopeBytes);
      CompressedStream stream(bytes, names_.avoids_zero_bytes);
      scope = stream.number();
      const uint64_t slot =
          part(memory, blob, names_.metadata) + ((stream.number() - uint64_t{1}) * 8);
      const Key key = key_of(memory, memory.word(slot));
      const Method* method = method_at(memory, key.first, key.second);
      if (method == nullptr || frames.size() > binary::kMaxInlineDepth) return {};
      frames.push_back(frame_of(*method, stream.number() - 1));
    }
    std::ranges::reverse(frames);
    return frames;
  }

  // What is left of an unloaded nmethod points to methods that others may have replaced.
  [[nodiscard]] bool is_alive(Memory& memory, Key id) const {
    const uint64_t blob = id.first;
    return memory.get<uint32_t>(blob + layout_.nmethod_id) == id.second &&
           memory.get<uint16_t>(blob + layout_.blob_header_size) == layout_.nmethod_bytes &&
           memory.get<uint8_t>(blob - layout_.heap_block_bytes + names_.block_used) != 0 &&
           memory.word(blob + names_.nmethod_method) != 0;
  }

  std::vector<binary::SourceFrame> compiled(Memory& memory, const Captured& captured) {
    const uint64_t blob = captured.address();
    const Key id(blob, captured.frame.check);
    if (captured.is_doubtful &&
        captured.frame.position >= memory.get<uint32_t>(blob + names_.blob_size))
      return {};
    if (is_alive(memory, id)) {
      const Key own = key_of(memory, memory.word(blob + names_.nmethod_method));
      std::ignore = method_at(memory, own.first, own.second);
      std::vector<binary::SourceFrame> frames =
          inlined_calls(memory, blob, captured.frame.position);
      memory.forget(blob - layout_.heap_block_bytes, layout_.nmethod_bytes);
      if (is_alive(memory, id)) {
        if (nmethods_.try_emplace(id, own).second) count(2 * sizeof id);
        if (!frames.empty()) return frames;
      }
    }
    // What has been freed still has the name that it had.
    const auto known = nmethods_.find(id);
    const Method* method = known != nmethods_.end()
                               ? method_at(memory, known->second.first, known->second.second)
                               : nullptr;
    if (method == nullptr) return {};
    return {frame_of(*method, UINT32_MAX)};
  }

  const hotspot_layout& layout_;
  const HotSpotNames& names_;
  const uint64_t anchor_;
  absl::flat_hash_map<Key, Method> methods_;  // By ConstMethod and check.
  absl::flat_hash_map<Key, Key> nmethods_;    // By address and ID.
};

}  // namespace

std::unique_ptr<FrameReader> hotspot_reader(const hotspot_layout& layout, const HotSpotNames& names,
                                            uint64_t anchor_address) {
  return std::make_unique<HotSpotReader>(layout, names, anchor_address);
}

}  // namespace bpfsamp::runtimes
