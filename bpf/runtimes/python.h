// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Follows the chain of a CPython thread's frames. Userspace puts them among the native ones.
#pragma once

#include "../ring.h"
#include "../stack_window.h"
#include "bpfsamp/runtimes/python_step.h"
#include "sites.h"

enum {
  PYTHON_NEAR_BYTES = 1024,
  MAX_PYTHON_THREADS = 2048,
};

// The native walk is over, so the copies take the place of its window.
static __always_inline char* copy_of(struct scratch* scratch, enum python_copy which) {
  return (char*)&scratch->words[FRAME_WORDS] + which * (__u64)STACK_PAGE;
}

// A read costs far more than its bytes. So where two objects in turn have lain close together, what
// surrounds them is copied too.
__noinline int copy_python_object(__u32 scratch_index, __u32 which, __u64 address) {
  if (!HAS_SCRIPTS) return false;
  struct scratch* scratch = scratch_at(scratch_index);
  if (!scratch) return false;
  which %= PYTHON_COPIES;
  struct copied_range* range = &scratch->script.copies[which];
  const __u64 page = address & ~(__u64)(STACK_PAGE - 1);
  __u64 start = address & ~7ULL;
  __u64 end = start + PYTHON_OBJECT_BYTES + 8;
  if (address - range->last + PYTHON_NEAR_BYTES < 2 * PYTHON_NEAR_BYTES) {
    // Callers lie below their callees.
    const __u64 before = which == COPY_OF_FRAMES ? 3 * PYTHON_NEAR_BYTES : PYTHON_NEAR_BYTES;
    start = address - page > before ? (address - before) & ~63ULL : page;
    if (which != COPY_OF_FRAMES && end + PYTHON_NEAR_BYTES <= page + STACK_PAGE)
      end += PYTHON_NEAR_BYTES;
  }
  range->last = address;
  range->start = start;
  range->places = end - start - PYTHON_OBJECT_BYTES;
  char* copy = copy_of(scratch, which);
  __u64 size = end - start;
  OPAQUE(size);
  if (bpf_probe_read_user(copy, size % STACK_PAGE, (const void*)start) == 0) return true;
  // A small object may end its mapping.
  size = page + STACK_PAGE - start;
  OPAQUE(size);
  if (end > page + STACK_PAGE &&
      bpf_probe_read_user(copy, size % STACK_PAGE, (const void*)start) == 0)
    return true;
  range->places = 0;
  return false;
}

// Null if it cannot be read. Valid until the next object of that copy.
static __always_inline const char* python_object(struct scratch* scratch, enum python_copy which,
                                                 __u64 address) {
  struct copied_range* range = &scratch->script.copies[which];
  if (address - range->start >= range->places &&
      !copy_python_object(scratch->record.scratch, which, address))
    return NULL;
  __u64 offset = address - FRESH(range->start);
  OPAQUE(offset);
  return copy_of(scratch, which) + offset % STACK_PAGE;
}

static __always_inline __u64* known_python_thread(struct scratch* scratch, __u64 id) {
  __u64 index = hash_scatter(id / STACK_PAGE + scratch->record.image) >> 40;
  OPAQUE(index);
  return &scratch->script.python_threads[index % PYTHON_THREADS];
}

// Sets the thread state's frame, if it is that of the present thread.
static __always_inline void try_python_thread(struct scratch* scratch,
                                              const struct python_layout* layout,
                                              const char* state) {
  if (!python_is_state_of(layout, state, scratch->script.thread_pointer)) return;
  __u64 frame = PYTHON_MEMBER(__u64, state, layout->thread_frame);
  if (layout->cframe_frame) frame = user_word(frame + (layout->cframe_frame & ~1));
  scratch->script.python_frame = frame;
}

// The state that the thread used last comes first. Then all are searched: none of their lists
// depends on how the build keeps thread-local data, or on who holds the GIL.
static long search_python_thread(__u32 round, struct scratch** call) {
  struct scratch* scratch = *call;
  struct script_state* script = &scratch->script;
  const struct runtime* runtime = runtime_of(scratch, ROLE_INTERPRETER);
  if (!runtime) return STEP_STOP;
  const struct python_layout* layout = &runtime->python;
  __u64* known = known_python_thread(scratch, script->thread_pointer);
  const __u64 address = round == 0 ? *known : script->python_thread;
  if (round != 0 && !address) {
    const __u64 interpreter = user_word(script->python_link);
    script->python_link = interpreter + layout->interpreter_next;
    script->python_thread = user_word(interpreter + layout->interpreter_threads);
    return !interpreter;
  }
  const char* state = python_object(scratch, COPY_OF_CODE, address);
  script->python_thread =
      state && round != 0 ? PYTHON_MEMBER(__u64, state, layout->thread_next) : 0;
  if (state) try_python_thread(scratch, layout, state);
  if (!script->python_frame) return STEP_ON;
  *known = address;
  return STEP_STOP;
}

// Sends some memory ahead of the record, so that userspace has it even once it is freed.
__noinline int send_piece(__u32 scratch_index, __u64 address, __u64 size) {
  if (!HAS_SCRIPTS) return false;
  struct scratch* scratch = scratch_at(scratch_index);
  void* ring = scratch ? ring_of(scratch) : NULL;
  if (!ring || ring_backlog(ring) > settings.ring_bytes / 2) return false;
  struct memory_piece* piece = (struct memory_piece*)copy_of(scratch, COPY_TO_SEND);
  // Userspace must read the rest, and what is not in memory, while the process lives.
  scratch->wants_wake |= size / STACK_PAGE;
  if (size > STACK_PAGE) size = STACK_PAGE;
  OPAQUE(size);
  if (size > STACK_PAGE) return false;
  *piece = (struct memory_piece){MEMORY_PIECE_MARK, settings.event, scratch_index, 0, address};
  if (bpf_probe_read_user(piece + 1, size, (const void*)address) != 0) {
    scratch->wants_wake = true;
    return true;
  }
  scratch->walk.far_bytes += sizeof(*piece) + size + BPF_RINGBUF_HDR_SZ;
  return bpf_ringbuf_output(ring, piece, sizeof(*piece) + size, BPF_RB_NO_WAKEUP) == 0;
}

static __always_inline bool send_python_text(__u32 scratch_index,
                                             const struct python_layout* layout, __u64 text) {
  enum { KIND_MASK = 7, ASCII = 16 };
  const __u64 state = user_word(text + layout->text_state) >> (layout->text_kind_shift & 31);
  const __u64 header = state & ASCII ? layout->text_ascii : layout->text_compact;
  return send_piece(scratch_index, text,
                    header + user_word(text + layout->text_length) * (state & KIND_MASK));
}

// All that its name and lines are made from. False if the ring is too full.
__noinline int send_python_code(__u32 scratch_index, __u64 code) {
  if (!HAS_SCRIPTS) return false;
  struct scratch* scratch = scratch_at(scratch_index);
  const struct runtime* runtime = scratch ? runtime_of(scratch, ROLE_INTERPRETER) : NULL;
  if (!runtime) return false;
  const struct python_layout* layout = &runtime->python;
  const __u64 lines = user_word(code + layout->code_lines);
  return send_piece(scratch_index, code, layout->code_lines + 8) &
         send_python_text(scratch_index, layout, user_word(code + layout->code_name)) &
         send_python_text(scratch_index, layout, user_word(code + layout->code_file)) &
         send_piece(scratch_index, lines,
                    layout->bytes_data + user_word(lines + layout->bytes_size));
}

__noinline __u64 check_python_text(__u32 scratch_index, __u64 address, __u32 length_at,
                                   __u32 header) {
  if (!HAS_SCRIPTS) return 0;
  struct scratch* scratch = scratch_at(scratch_index);
  const char* text = scratch ? python_object(scratch, COPY_OF_TEXT, address) : NULL;
  if (!text) return 0;
  const __u64 length = PYTHON_MEMBER(__u64, text, length_at);
  const __u64 tail = python_tail_address(address, header, length);
  if (tail - address <= PYTHON_OBJECT_BYTES - PYTHON_TAIL_WORDS * 8) {
    __u64 offset = tail - address;
    OPAQUE(offset);
    text += offset % PYTHON_OBJECT_BYTES;
  } else if (!(text = python_object(scratch, COPY_OF_TEXT, tail))) {
    return 0;
  }
  return python_text_check(length, (const __u64*)text);
}

static __always_inline __u32 check_python_code(struct scratch* scratch,
                                               const struct python_layout* layout,
                                               const char* code) {
  struct script_state* script = &scratch->script;
  const __u32 index = scratch->record.scratch;
  __u64 name = PYTHON_MEMBER(__u32, code, layout->code_version);
  if (!layout->code_version) {
    const __u64 file = PYTHON_MEMBER(__u64, code, layout->code_file);
    if (file != script->python_file)
      script->python_file_check =
          check_python_text(index, file, layout->text_length, layout->text_ascii);
    script->python_file = file;
    name = check_python_text(index, PYTHON_MEMBER(__u64, code, layout->code_name),
                             layout->text_length, layout->text_ascii);
  }
  return python_code_check(PYTHON_MEMBER(__u64, code, layout->code_lines),
                           PYTHON_MEMBER(__u32, code, layout->code_first_line), name,
                           script->python_file_check);
}

// And goes on to its caller.
static __always_inline void push_python_frame(struct scratch* scratch,
                                              const struct python_layout* layout, const char* frame,
                                              __u64 code, __u64 bytecode, __u32 check) {
  push_script_frame(scratch, python_function_of(layout, frame, code),
                    python_position_of(layout, frame, bytecode), check);
  scratch->script.python_frame = python_caller_of(layout, frame);
  ++scratch->script.python_callees;
}

// Such as "<module>", or the "<string>" of exec.
static __always_inline bool is_in_brackets(const struct python_layout* layout, __u64 text) {
  return (char)user_word(text + layout->text_ascii) == '<';
}

// Fills the site, and makes the position count from that copy of the bytecode. False if it cannot.
__noinline int read_python_code(__u32 scratch_index, __u64 address, __u32 copy) {
  if (!HAS_SCRIPTS) return false;
  struct scratch* scratch = scratch_at(scratch_index);
  const struct runtime* runtime = scratch ? runtime_of(scratch, ROLE_INTERPRETER) : NULL;
  const char* code = runtime ? python_object(scratch, COPY_OF_CODE, address) : NULL;
  if (!code) return false;
  const struct python_layout* layout = &runtime->python;
  struct script_state* script = &scratch->script;
  struct script_site* site = &script->jit.site;
  if (copy) script->python_start = user_word(python_copy_slot(layout, code, copy));
  if (script->is_site_new && !is_distrusted(scratch))
    site->is_transient = is_in_brackets(layout, PYTHON_MEMBER(__u64, code, layout->code_name)) ||
                         is_in_brackets(layout, PYTHON_MEMBER(__u64, code, layout->code_file));
  site->function = address;
  site->check = check_python_code(scratch, layout, code);
  remember_site(scratch_index);
  __u32 mark;
  __u32* told = told_function(scratch, address, FRESH(site->check), &mark);
  if (*told != mark && send_python_code(scratch_index, address)) *told = mark;
  return true;
}

// Goes on for as long as the frames have been copied, and their code need not be read again.
__noinline int quick_python_steps(__u32 scratch_index) {
  if (!HAS_SCRIPTS) return 0;
  struct scratch* scratch = scratch_at(scratch_index);
  const struct runtime* runtime = scratch ? runtime_of(scratch, ROLE_INTERPRETER) : NULL;
  if (!runtime ||
      scratch->script.python_callees + QUICK_SCRIPT_FRAMES >= scratch->script.python_limit)
    return 0;
  const struct python_layout* layout = &runtime->python;
  struct script_state* script = &scratch->script;
  const struct copied_range* range = &script->copies[COPY_OF_FRAMES];
#pragma nounroll
  for (__u32 i = 0; i < QUICK_SCRIPT_FRAMES; ++i) {
    __u64 offset = FRESH(script->python_frame) - range->start;
    const __u64 is_outside = (offset | (range->places - 1 - offset)) >> 63;
    OPAQUE(offset);
    const char* frame = copy_of(scratch, COPY_OF_FRAMES) + offset % STACK_PAGE;
    const __u64 address = python_code_of(layout, frame);
    const __u64 tag = site_tag(scratch, address);
    const struct script_site* site = find_site(scratch, tag);
    if (is_outside | must_be_read(scratch, site, tag) | python_copy_in(layout, frame) |
        python_is_mark(layout, frame))
      break;
    push_python_frame(scratch, layout, frame, address, python_own_bytecode(layout, address),
                      site->check);
  }
  return 0;
}

static long walk_python_frame(__u32 round, struct scratch** call) {
  struct scratch* scratch = *call;
  struct script_state* script = &scratch->script;
  const struct runtime* runtime = runtime_of(scratch, ROLE_INTERPRETER);
  if (!runtime || !script->python_frame || scratch->walk.next_word >= scratch->walk.last_word)
    return STEP_STOP;
  const struct python_layout* layout = &runtime->python;
  const char* frame = python_object(scratch, COPY_OF_FRAMES, script->python_frame);
  if (!frame) return STEP_STOP;
  if (python_is_mark(layout, frame)) {
    push_script_frame(scratch, script_tag(SCRIPT_ENTERED), 0, 0);
    script->python_frame = python_caller_of(layout, frame);
    return STEP_ON;
  }
  const __u64 address = python_code_of(layout, frame);
  const __u64 copy = python_copy_in(layout, frame);
  const __u64 is_leaf = ~all_ones_unless_zero(script->python_callees);
  script->python_start = python_own_bytecode(layout, address);
  if (!recall_site(scratch, address, is_leaf | copy)->function &&
      !read_python_code(scratch->record.scratch, address, copy))
    return STEP_STOP;
  push_python_frame(scratch, layout, frame, address, FRESH(script->python_start),
                    FRESH(script->jit.site.check));
  quick_python_steps(scratch->record.scratch);
  return script->python_callees >= script->python_limit;
}

// Appends at most so many frames, innermost first.
__noinline int walk_python(__u32 scratch_index, __u32 frames) {
  if (!HAS_SCRIPTS) return 0;
  struct scratch* scratch = scratch_at(scratch_index);
  const struct runtime* runtime = scratch ? runtime_of(scratch, ROLE_INTERPRETER) : NULL;
  if (!runtime) return 0;
  struct script_state* script = &scratch->script;
  struct walk_state* walk = &scratch->walk;
  for (int i = 0; i < COPY_TO_SEND; ++i) script->copies[i].places = 0;
  script->python_frame = script->python_file = script->python_file_check = script->python_callees =
      0;
  script->python_limit = frames;
  begin_sites(scratch, bpf_ktime_get_ns());
  script->thread_pointer = thread_pointer(bpf_get_current_task_btf());
  script->python_link = runtime_anchor(scratch->record.runtimes[ROLE_INTERPRETER]) +
                        runtime->state + runtime->python.interpreters;
  bpf_loop(MAX_PYTHON_THREADS, search_python_thread, &scratch, 0);

  const __u32 first_word = walk->next_word;
  walk->last_word = FRAME_WORDS - (QUICK_SCRIPT_FRAMES + 1) * sizeof(struct script_frame) / 8;
  bpf_loop(frames, walk_python_frame, &scratch, 0);
  scratch->record.script_words = walk->next_word - first_word;
  scratch->record.flags |=
      RECORD_UNLOCATED | (RECORD_SCRIPT_CUT & all_ones_unless_zero(script->python_frame));
  walk->first.pc = 0;  // Its window is gone.
  return 0;
}
