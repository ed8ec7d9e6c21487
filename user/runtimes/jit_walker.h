#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "bpfsamp/runtimes/jit_access.h"
#include "bpfsamp/unwind_rule.h"
#include "runtimes/runtime.h"

namespace bpfsamp::runtimes {

// Where a JIT's code is in a process.
struct JitCode {
  std::vector<Range> generated;
  std::vector<Range> builtins;

  [[nodiscard]] static bool holds(std::span<const Range> ranges, uint64_t address) {
    return std::ranges::any_of(ranges, [=](const Range& range) { return range.holds(address); });
  }
  [[nodiscard]] bool holds(uint64_t address) const {
    return holds(generated, address) || holds(builtins, address);
  }
};

// Takes the kernel's steps through a JIT's frames, where it has left a walk to userspace.
struct JitWalker : jit_walk {
  JitWalker(Memory& its_memory, uint64_t anchor_address) : jit_walk{}, memory(its_memory) {
    anchor = anchor_address;
  }

  // From pc, sp and fp, for as long as they are in that code. Gives why the walk ends, if it does.
  [[nodiscard]] std::optional<walk_end> walk(const Runtime& runtime, const JitCode& its_code,
                                             size_t max_frames, std::vector<Captured>& frames);

  Memory& memory;
  const JitCode* code = nullptr;
  std::span<const __u64> registers;  // Of the innermost frame.
  bool lacks_stack = false;
};

}  // namespace bpfsamp::runtimes

inline void jit_copy(jit_walk* walk, void* to, __u32 size, __u64 address) {
  std::string bytes = static_cast<bpfsamp::runtimes::JitWalker*>(walk)->memory.bytes(address, size);
  if (bytes.size() < size) bytes.assign(size, '\0');
  bytes.copy(static_cast<char*>(to), size);
}

inline __u64 jit_stack(jit_walk* walk, __u64 address) {
  auto& walker = *static_cast<bpfsamp::runtimes::JitWalker*>(walk);
  __u64 word = 0;
  walker.lacks_stack |= walker.memory.copied(address).copy(reinterpret_cast<char*>(&word),
                                                           sizeof word) < sizeof word &&
                        address >= walk->sp;
  return word;
}

inline __u64 jit_register(jit_walk* walk, enum jit_register which) {
  return static_cast<bpfsamp::runtimes::JitWalker*>(walk)->registers[which];
}

inline int jit_top_is_code(jit_walk* walk) {
  return static_cast<bpfsamp::runtimes::JitWalker*>(walk)->code->holds(jit_stack(walk, walk->sp))
             ? 1
             : 0;
}

inline script_site* jit_site_for(jit_walk* walk, __u64 /*key*/, __u64 /*must_read*/) {
  return &(walk->site = {});
}
