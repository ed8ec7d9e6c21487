// Walks and names frames in memory that holds anything, by layouts that may be anything too. For a
// seeded test and for the fuzzer.
#pragma once

#include <algorithm>
#include <string_view>

#include "base/byte_reader.h"
#include "runtimes/hotspot/hotspot_reader.h"
#include "runtimes/jit_walker.h"
#include "runtimes/python/line_table.h"
#include "runtimes/v8/v8_reader.h"
// After the walker, which they are written against.
#include "bpfsamp/runtimes/hotspot_step.h"
#include "bpfsamp/runtimes/v8_step.h"

namespace bpfsamp::test {

struct FoundInMemory {
  size_t named = 0;  // Frames that got a name.
  size_t most_inlined = 0;
  size_t longest_name = 0;

  // A Java name has a class and a method, and a character up to four bytes.
  [[nodiscard]] bool is_bounded() const {
    return most_inlined <= binary::kMaxInlineDepth + 1 &&
           longest_name <= runtimes::kMaxNameCharacters * 4;
  }
};

// Every address is readable, and leads to some of the bytes.
inline FoundInMemory read_any_memory(std::string_view bytes) {
  using namespace runtimes;
  constexpr size_t kFrames = 8;
  ByteReader choices(bytes);
  const auto hotspot = choices.get<hotspot_layout>();
  const auto v8 = choices.get<v8_layout>();
  const auto offsets = [&choices](auto names) {
    for (size_t at = 0; at < sizeof names; at += 2)
      reinterpret_cast<char*>(&names)[at] = static_cast<char>(choices.get<uint8_t>());
    return names;
  };
  HotSpotNames hotspot_names = offsets(HotSpotNames{});
  hotspot_names.avoids_zero_bytes = bytes.size() % 2 != 0;
  hotspot_names.pc_bytes |= 1;
  V8Names v8_names = offsets(V8Names{});
  v8_names.has_breakable_positions = bytes.size() % 2 != 0;
  const std::string_view content = choices.rest();
  FoundInMemory found;
  if (content.empty()) return found;

  const std::vector<Piece> stack{{0, std::string(content)}};
  Memory memory(stack, [content](uint64_t address, size_t size) {
    std::string read;
    while (read.size() < size)
      read += content.substr((address + read.size()) % content.size(), size - read.size());
    return read;
  });
  const auto name = [&](FrameReader& reader, const Captured& captured) {
    const std::vector<binary::SourceFrame> frames = reader.frames(memory, captured);
    found.named += frames.empty() ? 0 : 1;
    found.most_inlined = std::max(found.most_inlined, frames.size());
    for (const binary::SourceFrame& frame : frames)
      found.longest_name = std::max(found.longest_name, frame.function.size());
  };
  const JitCode code{.generated = {{0, UINT64_MAX}}};
  const std::array<__u64, 32> registers{};
  const auto walk = [&](std::unique_ptr<FrameReader> reader, auto step) {
    JitWalker walker(memory, 0);
    walker.code = &code;
    walker.registers = registers;
    for (size_t i = 0; i < kFrames; ++i) {
      walker.frame_pc = walker.pc = choices.get<uint64_t>();
      walker.fp = choices.get<uint8_t>() * uint64_t{8};
      walker.sp = walker.fp / 2;
      walker.is_leaf = i % 2;
      walker.is_builtin = i / 2 % 2;
      walker.frame = {script_tag(SCRIPT_STUB)};
      step(walker);
      name(*reader, {walker.frame, walker.frame_pc});
    }
  };
  walk(hotspot_reader(hotspot, hotspot_names, 0),
       [&](JitWalker& walker) { hotspot_step(&walker, &hotspot); });
  walk(v8_reader(v8, v8_names), [&](JitWalker& walker) { v8_step(&walker, &v8); });

  const int minor = 9 + static_cast<int>(bytes.size() % 4);
  std::ignore = python_line(minor, content, choices.get<uint32_t>(), choices.get<uint32_t>());
  RuntimeFile file;
  file.add("version", (0x300 + minor) << 16);
  const RuntimePtr python = kPython.open(file, memory, 0).value();
  const python_layout layout = python->layout().python;
  const uint64_t object = choices.get<uint8_t>();
  const __u32 check = python_code_check(memory.word(object + layout.code_lines),
                                        memory.get<uint32_t>(object + layout.code_first_line),
                                        memory.get<uint32_t>(object + layout.code_version), 0);
  name(*python->reader(0),
       {{script_tag(SCRIPT_INTERPRETED) | object, choices.get<uint32_t>(), check}});
  return found;
}

}  // namespace bpfsamp::test
