// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A code address names an instruction regardless of process and load address, so that keys and
// unwind rules are shared between processes. Its top two bits tell its form:
//   11 or 10  a kernel address, as it is
//   01        a file ID and an offset into that file
//   00        a user address as it is: generated code, or a mapping that is not known
#pragma once

#include <linux/types.h>

enum { CODE_OFFSET_BITS = 36, CODE_FILE_BITS = 26 };

static inline __u64 code_in_file(__u32 file, __u64 offset) {
  return (1ULL << 62) + ((__u64)file << CODE_OFFSET_BITS) + offset;
}
static inline int code_is_kernel(__u64 code) { return code >> 63 == 1; }
static inline int code_is_in_file(__u64 code) { return code >> 62 == 1; }
static inline __u32 code_file(__u64 code) {
  return (code >> CODE_OFFSET_BITS) & ((1U << CODE_FILE_BITS) - 1);
}
static inline __u64 code_offset(__u64 code) { return code & ((1ULL << CODE_OFFSET_BITS) - 1); }
