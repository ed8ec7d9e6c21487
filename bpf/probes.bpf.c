// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Uprobes that need more than their context: calls from entry to return, and static probes.
#include "bpfsamp/probes.h"

#include "open_calls.h"
#include "return_probes.h"

MAPPED_ARRAY(probe_sites, struct probe_site);

enum { REG_RESULT = IS_X86 ? 10 : 0, REG_GOROUTINE = IS_X86 ? 1 : 28, G_STACK_TOP = 8 };

static __always_inline __u64 register_at(const struct registers* context, struct scratch* scratch,
                                         __u8 index) {
  __u64 word = 0;
  if (index != NO_REGISTER) {
    bpf_probe_read_kernel(&word, sizeof(word),
                          (const __u64*)address_of(&scratch->frame, context) + index);
  }
  return word;
}

static __always_inline struct call_key key_of(const volatile struct registers* regs) {
  struct call_key key = {image_of(bpf_get_current_task_btf()), 0, regs->words[REG_SP]};
  if (settings.probes_go) {
    key.goroutine = regs->words[REG_GOROUTINE];
    key.sp = user_word(key.goroutine + G_STACK_TOP) - key.sp;
  }
  return key;
}

static __always_inline __u64 return_address(const volatile struct registers* regs) {
  return HAS_LINK_REGISTER ? regs->words[REG_LINK] & RETURN_ADDRESS_MASK
                           : user_word(regs->words[REG_SP]);
}

// Another tool's return probe may have taken the place of the address since the entry.
static __always_inline bool returns_as_entered(const struct open_call* call, __u64 address) {
  return address == call->return_address ||
         address == return_trampoline(bpf_get_current_task_btf());
}

static __always_inline void give_up_call(struct scratch* scratch, struct open_call* call) {
  lose_calls(scratch, take_ticket(call, call->start_ns));
}

static __always_inline void enter_call(struct registers* context, struct scratch* scratch,
                                       __u32 index, const struct call_key* key, __u64 place) {
  scratch->frame.inputs[INPUT_KERNEL] = false;
  const enum admission admission = admit(context, HOOK_UPROBE, scratch);
  if (admission == OUT_OF_SCOPE) return;
  struct open_call* earlier = bpf_map_lookup_elem(&open_calls, key);
  if (earlier) give_up_call(scratch, earlier);
  // The BPF stack is needed for the walk.
  struct open_call* call = (struct open_call*)scratch->frame.temporaries;
  call->return_address = return_address(context);
  note_thread(call);
  if (place & PROBE_NOTES_STACK) note_stack_top(index, key->sp);
  if (settings.reads_arguments) {
#pragma unroll
    for (int i = 0; i < MAX_ARGUMENTS; ++i)
      call->arguments[i] = register_at(context, scratch, settings.argument_registers[i]);
  }
  const bool is_counted = admission == IN_SCOPE;
  scratch->counts.open_calls += is_counted;
  call->start_ns = bpf_ktime_get_ns();
  call->ticket = is_counted ? call->start_ns : 0;
  if (bpf_map_update_elem(&open_calls, key, call, BPF_ANY) != 0) lose_calls(scratch, is_counted);
}

// Only the function's type tells an int from a long. One from -4095 to -1 is taken for an error.
static __always_inline __u64 result_of(__u64 word) {
  enum { MAX_ERRNO = 4095 };
  return 0xffffffffULL - word < MAX_ERRNO ? extend(word, 4, true) : word;
}

// OUT_OF_SCOPE also if no call ends here: it began before we looked, or in another function.
static __always_inline enum admission leave_call(struct registers* context, struct scratch* scratch,
                                                 const struct call_key* key, __u64 now) {
  struct open_call* call = bpf_map_lookup_elem(&open_calls, key);
  if (!call || scratch->ignores_samples) return OUT_OF_SCOPE;
  enum admission admission = OUT_OF_SCOPE;
  if (returns_as_entered(call, return_address(context))) {
    scratch->counts.open_calls -= take_ticket(call, call->start_ns);
    admission = open_sample(context, HOOK_RETURN, scratch, context->words[REG_IP], settings.every);
    scratch->frame.inputs[INPUT_DURATION] = now > call->start_ns ? now - call->start_ns : 0;
    scratch->frame.inputs[INPUT_RETVAL] = result_of(context->words[REG_RESULT]);
    __builtin_memcpy(&scratch->frame.registers[MAX_REGISTERS], call->arguments,
                     sizeof(call->arguments));
  } else {
    give_up_call(scratch, call);
  }
  bpf_map_delete_elem(&open_calls, key);
  return admission;
}

SEC("uprobe")
int on_call(struct registers* context) {
  if (!may_be_in_scope(context, HOOK_UPROBE)) return LET_OTHERS_SEE;
  const __u64 place = bpf_get_attach_cookie(context);
  const __u64 now = place & PROBE_AT_RETURN ? bpf_ktime_get_ns() : 0;
  __u32 index;
  struct scratch* scratch = claim_scratch(&index);
  if (!scratch) return LET_OTHERS_SEE;
  const struct call_key key = key_of(context);
  if (place & PROBE_AT_ENTRY) enter_call(context, scratch, index, &key, place);
  if (place & PROBE_AT_RETURN)
    close_sample(context, HOOK_RETURN, scratch, index, leave_call(context, scratch, &key, now));
  return release_scratch(scratch);
}

struct operand_reading {
  struct scratch* scratch;
  const struct registers* regs;
  const struct probe_site* site;
};

static long load_operand(__u32 index, struct operand_reading* at) {
  index %= MAX_EVENT_FIELDS;
  const struct probe_operand* operand = &at->site->operands[index];
  __u64 value = operand->offset + register_at(at->regs, at->scratch, operand->base) +
                (register_at(at->regs, at->scratch, operand->index) << (operand->scale & 3));
  const __u64 size = operand->size;
  if (size > sizeof(value)) return STEP_STOP;
  if (size == 0 || (operand->is_in_memory && bpf_probe_read_user(&value, size, (const void*)value)))
    at->scratch->frame.missing |= INPUT_BIT(INPUT_FIRST_FIELD + index);
  at->scratch->frame.inputs[INPUT_FIRST_FIELD + index] =
      extend(value >> (operand->first_bit & 8), size, operand->is_signed);
  return STEP_ON;
}

SEC("uprobe")
int on_static_probe(struct registers* context) {
  const struct probe_site* site = element(&probe_sites, bpf_get_attach_cookie(context));
  __u32 index;
  struct scratch* scratch = site ? claim_scratch(&index) : NULL;
  if (!scratch) return LET_OTHERS_SEE;
  const enum admission admission =
      open_sample(context, HOOK_UPROBE, scratch, context->words[REG_IP], settings.every);
  struct operand_reading reading = {scratch, context, site};
  if (admission == IN_SCOPE && settings.field_count)
    bpf_loop(settings.field_count, load_operand, &reading, 0);
  close_sample(context, HOOK_UPROBE, scratch, index, admission);
  return release_scratch(scratch);
}
