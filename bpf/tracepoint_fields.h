// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A tracepoint's args.NAME.
#pragma once

#include "arch.h"
#include "maps.h"

static __always_inline void load_tracepoint_fields(void* context, struct scratch* scratch) {
  const __u64 record = address_of(&scratch->frame, context);
#pragma nounroll
  for (__u32 i = 0; i < settings.field_count && i < MAX_EVENT_FIELDS; ++i) {
    const __u64 address = record + settings.fields[i].offset;
    const __u8 kind = settings.fields[i].kind;
    __u64 value = 0;
    if (kind == FIELD_CHARACTERS) {
      value = address;
    } else {
      const __u32 size = settings.fields[i].size;
      if (size <= sizeof(value)) bpf_probe_read_kernel(&value, size, (const void*)address);
      if (kind == FIELD_SIGNED) value = extend(value, size, true);
      if (kind == FIELD_DATA_LOC) value = record + (__u16)value;
      if (kind == FIELD_REL_LOC) value = address + size + (__u16)value;
    }
    scratch->frame.inputs[INPUT_FIRST_FIELD + i] = value;
  }
}
