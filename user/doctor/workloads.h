#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

// The workloads of `doctor --verify`, and what is known to be true of them. Each prints the
// addresses that it uses as lines of "NAME NUMBER", so that a stripped binary can be checked too.
namespace bpfsamp::doctor {

// Each hot function begins on such a boundary, and is shorter.
inline constexpr uint64_t kHotBytes = 256;

// split: the same loop in `heavy` and in `light`, each with its mark in a register.
inline constexpr double kHeavyShare = 0.75;
inline constexpr uint64_t kHeavyMark = 0x1122'3344'5566'7788;
inline constexpr uint64_t kLightMark = 0x0f1e'2d3c'4b5a'6978;
#if defined(__x86_64__)
#define BPFSAMP_MARKED_REGISTER "r12"  // The lanes of xmm7 have the mark and its complement.
#elif defined(__aarch64__)
#define BPFSAMP_MARKED_REGISTER "x19"
#else
#define BPFSAMP_MARKED_REGISTER "r14"
#endif

// count: this many instructions in `heavy`.
inline constexpr uint64_t kCountedInstructions = 400'000'000;

// chase: dependent loads from `links` to `links_end`. The nth of each round reads offset 8 + 16 n
// of its 64 bytes. On x86-64 it is the instruction at `first_load` + n * kLoadBytes.
inline constexpr uint64_t kLoadBytes = 4;

// store: `store` writes only `written`, and reads another variable.
// share: in `share`, two threads each add to a word of their own in `line`, and to one elsewhere.

// `request` is NAME@CPU, or share@CPU,CPU. Gives the lines to print.
[[nodiscard]] Result<std::string> run_workload(std::string_view request);

}  // namespace bpfsamp::doctor
