// Events that no counter of perf's stands for: BPF makes them from the kernel's own hooks.
#pragma once

#include <span>
#include <string_view>

#include "events/event.h"

namespace bpfsamp::events {

struct HookEvent {
  std::string_view name;
  Kind kind;
  Supplies supplies;
  std::string_view description;
  // What `run` shows unless it is told otherwise. The first key is also one of `serve`'s.
  std::string_view usual_keys;
  std::string_view usual_hist;

  // Its attributes are those of the clock that samples running time, or else of no event.
  [[nodiscard]] Counter counter() const;
};

[[nodiscard]] std::span<const HookEvent> hook_events();
// By a name in lower case, or null.
[[nodiscard]] const HookEvent* find_hook_event(std::string_view name);

}  // namespace bpfsamp::events
