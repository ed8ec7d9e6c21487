// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the kernel hands to userspace: counts in mapped memory, and records in the rings.
#pragma once

#include "bpfsamp/caches.h"
#include "bpfsamp/runtimes/jit_walk.h"
#include "bpfsamp/settings.h"
#include "bpfsamp/unwind_rule.h"

// Counts never restart, not even when a slot changes its key: the record that announces the new
// key carries their values at that moment. So userspace can read them at any time, without a lock.
struct tally {
  __u64 samples;
  __u64 total;
};

struct slot {
  __u64 hash;
  struct tally tally;
  __u32 floor;  // tally.samples - floor is its claim to stay.
  __u32 begun;  // Ahead of tally.samples while a sample is being added.
};

// The histogram values of a slot, all of one bucket.
struct hist_sums {
  __u64 low_sum;  // The halves are added up apart, so that no carry can be seen half done.
  __u64 high_sum;
  __u64 min;  // Since the slot got its key.
  __u64 max;
};

struct bucket {
  struct slot slots[2];
};

enum record_flags {
  RECORD_UNDECIDED = 1,       // A verdict was not cached: operands stand in place of the key.
  RECORD_UNFINISHED = 2,      // Userspace must finish the walk.
  RECORD_UNKNOWN_CGROUP = 4,  // Its cgroup may be out of scope, so the key is only the cgroup's ID.
  RECORD_UNLOCATED = 8,       // Holds run-time addresses of this process, not code addresses.
  RECORD_SCRIPT_CUT = 16,     // The interpreter has more frames.
  RECORD_SLEEPER = 32,        // A `sleeper` stands in place of the interpreter's frames.
};

#define NO_SLOT (~0U)

// A thread that is not running. Userspace reads its interpreter's frames from the living process.
struct sleeper {
  __u64 thread_pointer;
  __u32 tid;
  __u32 runs;  // How often it has had a CPU. The frames hold for as long as this does.
};

// The first file that a sample met and that the cache of files lacked.
struct unknown_file {
  __u64 address;   // In its mapping. 0 if there was none.
  __u64 identity;  // 0 for anonymous memory in the place of the program's text.
  // To check userspace's idea of the file against. Both are 0 for the vDSO and its like.
  __u32 device;
  __u32 content;  // file_content()
};

// What kind of memory a data address is in. A file is the last of these plus its inode number.
enum data_area { DATA_UNKNOWN, DATA_ANONYMOUS, DATA_HEAP, DATA_STACK, DATA_FIRST_FILE };

// Followed by the key area, the kernel frames, the user frames and an interpreter's frames, all
// innermost first. Then, if unfinished, by a walk_start and the stack's bytes.
struct record {
  __u32 event;
  __u32 scratch;  // The CPU times MAX_SCRATCHES, plus which of its scratches.
  __u32 slot;  // Within the scratch. It now counts this record's key. NO_SLOT for a single sample.
  __u32 pid;
  struct tally before;
  struct hist_sums hist_before;
  __u64 hash;
  __u64 time;
  __u64 epoch;                 // Run-time addresses of code mean the same for as long as this does.
  __u64 image;                 // Stands for the process from one exec to the next.
  __u64 runtimes[ROLE_COUNT];  // As in its process_slot, or 0.
  __u64 period;
  __u64 hist_value;
  __u64 leaf;  // The sampled instruction's code address.
  __u64 user_sp;
  __u64 data_area;
  __u64 stack_hash;  // If it equals the scratch's last one other than 0, the bytes are left out.
  struct unknown_file unknown_file;
  __u16 kernel_frames;
  __u16 user_frames;  // In words, with a JIT's script frames.
  __u16 script_words;
  __u16 guessed_frames;  // The last user frames came from following frame pointers blindly.
  __u8 walk_end;
  __u8 flags;
};

struct walk_start {
  __u64 pc;
  __u64 sp;
  __u64 fp;
  __u64 copy_address;
  __u32 copy_serial;               // That of its memory pieces.
  __u32 is_unproven;               // As in walk_state.
  __u64 registers[MAX_REGISTERS];  // Only if no user frame precedes.
};

enum { STACK_PAGE = 4096 };
#define MEMORY_PIECE_MARK (~0U)

// Some memory for its scratch's next record, followed by at most a page of bytes: a far part of an
// unfinished stack, or what a script's names are made from.
struct memory_piece {
  __u32 mark;  // Where a record has its event.
  __u32 event;
  __u32 scratch;
  __u32 serial;  // 0 for a script's.
  __u64 address;
};

enum loss {
  LOSS_RING_FULL,
  LOSS_BUSY,          // Every scratch of the CPU was held by a preempted task.
  LOSS_NOT_SWITCHED,  // Vector registers: the task was not switched out in time.
  LOSS_MOVED_ON,      // Vector registers: the task had run on before it was switched out.
  LOSS_NO_RETURN,     // A probed call was left by an exception, a jump or an exit.
  LOSS_COUNT,
};

struct scratch_counts {
  __u64 periods;  // Of every run of the program, in scope or not.
  __u64 seen;
  __u64 of_unknown_cgroups;  // Not among the seen: only userspace can tell if they are in scope.
  __u64 filtered;
  __u64 throttled;
  __u64 open_calls;  // Entered less returned. Only the sum over all scratches means anything.
  __u64 lost[LOSS_COUNT];
};

enum { PROCESS_MAPPINGS = 16 };

// The code mappings that a process's samples have met lately.
struct process_mappings {
  __u64 epoch;
  __u64 count;  // Goes on past the array's size, so that the oldest are replaced.
  struct mapping mappings[PROCESS_MAPPINGS];
};

// Where a walk was after its innermost frame.
struct first_caller {
  __u64 pc;  // 0 if it did not get there.
  __u64 sp;
  __u64 fp;
  __u64 inner_hash;  // Of all that came before. The callers are hashed apart.
  __u64 callers_hash;
  __u32 slot;  // If the callers were recognized, and so not walked: where they are counted.
};

enum { KNOWN_STACK_FRAMES = 50 };

// The callers of a walk that has been done, by the words of the stack that decided it.
struct known_stack {
  __u64 tag;    // Of the first caller's pc and sp, and the epoch.
  __u64 check;  // A hash of those words.
  __u64 callers_hash;
  __u8 count;
  __u8 uses_first_fp;
  __u8 record_flags;
  __u16 slots[KNOWN_STACK_FRAMES];  // Of return addresses, from sp. Plus 1 if the fp below one
                                    // counts too.
} __attribute__((aligned(64)));

enum { BX_IN_REGISTER = 1 };

struct walk_state {
  __u64 pc;
  __u64 sp;
  __u64 fp;
  __u64 link;
  __u64 bx_at;      // Where this frame's bx is stored, or BX_IN_REGISTER, or 0.
  __u64 stack_top;  // Nothing above it is of use; ~0 if unknown.
  __u64 last_top;   // Where the last whole walk ended, or 0.
  __u64 window_start;
  __u64 window_size;
  struct mapping mapping;  // The latest.
  struct first_caller first;
  __u32 first_word;
  __u32 next_word;
  __u32 last_word;
  __u32 first_guess;
  __u32 room;  // For stack bytes.
  __u32 copy_serial;
  __u32 far_bytes;  // Sent ahead of this record.
  __u8 blind;
  __u8 ask;
  __u8 is_unproven;     // pc is a return address only if a call precedes it.
  __u8 is_interrupted;  // A signal frame lies between, so the sample's registers are not its.
};

enum call_site_kind { SITE_BY_SP, SITE_BY_FP, SITE_ROOT };

// A plain unwind rule for one return address. The offsets count from sp, or from fp.
struct call_site {
  __u64 tag;  // Its run-time address, salted with the epoch.
  __u64 code;
  __u16 to_cfa;
  __u16 to_return;
  __u16 to_fp;
  __u16 to_last;  // The higher of those two.
  __u8 kind;
  __u8 saves_fp;
  __u8 is_derived;
};

enum {
  MAPLE_SLOTS = 16,
  MAX_SCRATCHES = 4,  // For a CPU.
  SCRATCH_PROCESSES = 32,
  CALL_SITE_SETS = 2048,
  KNOWN_STACKS = 1024,
  RETURN_SLOT_HINTS = 1 << 14,
  MAX_KERNEL_FRAMES = 128,
  NEAR_STACK_COPY = 16 << 10,  // Travels within a record.
  MAX_STACK_COPY = 256 << 10,
  FRAME_WORDS = 4096,  // A power of two above the key area and all frames.
  SCRATCH_WORDS = FRAME_WORDS + (sizeof(struct walk_start) + NEAR_STACK_COPY) / 8,
  SCRIPT_SITES = CALL_SITE_SETS * 2,
  TOLD_FUNCTIONS = 4096,
  PYTHON_THREADS = 256,
};

enum python_copy { COPY_OF_FRAMES, COPY_OF_CODE, COPY_OF_TEXT, COPY_TO_SEND, PYTHON_COPIES };

struct copied_range {
  __u64 start;
  __u64 places;  // Where a whole object can start.
  __u64 last;    // The object that it was made for.
};

// See bpf/runtimes/.
struct script_state {
  struct jit_walk jit;
  __u64 jit_epoch;
  __u64 is_hotspot;
  __u64 builtins;  // A code address.
  __u64 builtins_bytes;
  __u64 site_salt;
  __u64 is_site_fresh;  // The latest was not recalled.
  __u64 is_site_new;
  __u64 is_site_unique;  // Not worth remembering.
  __u32 distrusted_until[SCRATCH_PROCESSES];
  __u32 now;
  __u16 top;
  __u16 goes_on;
  struct copied_range copies[PYTHON_COPIES];
  __u64 thread_pointer;
  __u64 python_link;  // Where the next interpreter's address is.
  __u64 python_thread;
  __u64 python_frame;
  __u64 python_start;  // Of its bytecode.
  __u64 python_limit;
  __u64 python_callees;  // Of the present frame.
  __u64 python_file;     // Of the last frame.
  __u64 python_file_check;
  __u64 python_threads[PYTHON_THREADS];  // Their states, by thread pointer.
  __u32 told[TOLD_FUNCTIONS];
};

// The working memory of one running program. A CPU has one for each event, or several where
// programs can be preempted. Its own table of buckets follows it; then, if the query has a
// histogram, a hist_sums for each slot; then a byte for each, which is set when it has changed.
struct scratch {
  struct scratch_counts counts;
  __u64 unsupplied;       // INPUT_BITs that this CPU's PMU never gives. Set by userspace.
  __u32 ignores_samples;  // Likewise: the CPU is out of scope, or another query has its turn.
  __u32 busy;
  __u64 hits;  // Of the present round of settings.every.
  __u64 chosen_hit;
  __u64 last_wake;
  __u64 wants_wake;
  __u64 sent_stack_hash;
  __u64 record_bytes;
  struct query_frame frame;
  struct walk_state walk;
  __u64 padding[(64 - sizeof(struct record) % 64) / 8] __attribute__((aligned(64)));
  struct record record;
  __u64 words[SCRATCH_WORDS];  // Straight after the record, and at the start of a cache line.
  union {
    struct call_site call_sites[CALL_SITE_SETS][2];  // The newer first.
    struct script_site script_sites[SCRIPT_SITES];   // Their tags tell them apart.
  } __attribute__((aligned(64)));
  __u8 return_slot_hints[RETURN_SLOT_HINTS];  // In words, by return address. They may be wrong.
  struct known_stack known_stacks[KNOWN_STACKS];
  struct process_mappings processes[SCRATCH_PROCESSES];
  struct mapping new_mapping;  // The deepest calls have no room for it on the BPF stack.
  __u64 pivots[MAPLE_SLOTS];
  struct capture capture;
  struct script_state script;
} __attribute__((aligned(64)));
