#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "events/hook_events.h"
#include "plan/options.h"

namespace bpfsamp::cli {

// The options that run, top, stat and serve share, as typed.
struct SamplingOptions {
  std::vector<std::string> events;
  std::vector<std::string> metrics;
  std::string frequency;
  std::string period;
  std::string event_tables;
  std::vector<std::string> pids;
  bool children = false;
  std::string cgroup;
  containers::Selectors selectors;
  std::string cpus;
  bool all = false;
  std::string host_root;
  std::string host_name;
  std::vector<std::string> filters;
  std::vector<std::string> by;
  bool add_stack = false;
  std::string hist;
  std::string weight;
  std::string max_keys;
  bool source_lines = false;
  bool native = false;
  std::string table_slots;
  std::string ring_kib;

  // The options point into this object.
  [[nodiscard]] std::vector<Option> describe();
  [[nodiscard]] Result<plan::Options> parse(const std::string& default_by) const;
  // With the default keys of run and top.
  [[nodiscard]] Result<plan::Options> parse_for_profile() const;
  // The only event, if that has keys of its own to show. Else null.
  [[nodiscard]] const events::HookEvent* hook_event() const;
  [[nodiscard]] bool names_a_scope() const;
};

// `unset` if the option was not given.
[[nodiscard]] Result<uint64_t> count_option(std::string_view name, std::string_view text,
                                            uint64_t most, uint64_t unset = 0);

}  // namespace bpfsamp::cli
