#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bpfsamp/settings.h"
#include "events/event.h"
#include "events/resolve.h"
#include "query/plan.h"
#include "sources/vector_source.h"

// A source is a kind of event. It says how its program is attached, which fields its samples have
// and what they weigh, as data in a Sampling. The other stages read that data and know no kinds.
namespace bpfsamp::sources {

// What the user asked of every event.
struct Request {
  const query::Plan& plan;
  const events::MachineOptions& machine;
  uint64_t frequency = 0;  // At most one of these two.
  uint64_t period = 0;
  bool continuous = false;
  uint64_t max_rate = 0;  // The kernel's limit in Hz.
};

enum class Attachment {
  kOnScope,      // Counters are on the scope's cgroup or its CPUs, or else on its threads.
  kEverywhere,   // One counter runs the program for every task, and BPF checks the scope.
  kOnHooks,      // There is no counter. Its hooks run for every task.
  kOnProcesses,  // As kEverywhere, but with -p there is a counter for each of those processes.
};

enum class Object { kSampler, kNative, kProbes, kSystemCalls, kWaits };  // Each is a file of bpf/.

// A program that needs no counter.
struct Hook {
  const char* program;
  const char* tracepoint = nullptr;  // Unless its section names one.
};

// A map of the object that only this source uses.
struct OwnMap {
  const char* name;
  size_t entries;
  std::string content;  // Of all entries of an array, or empty.
};

// How one event is sampled for one query. Its counters' attributes are ready to open.
struct Sampling {
  events::Event event;

  Object object = Object::kSampler;
  const char* program = nullptr;  // The entry point for its counters.
  std::vector<Hook> hooks;
  const char* at_window_end = nullptr;  // A program that userspace runs.
  std::vector<OwnMap> maps;
  bool has_cookies = false;  // The program asks for that of its counter.
  Attachment attachment = Attachment::kOnScope;
  bool prefers_threads = false;  // On a CPU, it would trap other programs at the same address.
  // The source's part of them. Programs that can be preempted need several scratches for a CPU.
  settings fixed{.scratches_per_cpu = 1};
  std::shared_ptr<const std::string> probe_path;  // The attributes point to it.

  uint64_t frequency = 0;  // One of these two is set.
  uint64_t period = 0;
  const char* unit = "count";      // Of a sample's weight.
  bool has_counter_value = false;  // The counter's own value should equal the sum of the weights.
  std::string weight;              // What the totals add up, unless that is the period.
  bool is_incessant = false;       // Every switch or system call is a sample.
  bool sweeps_scripts = false;     // Their long waits may be credited before a window ends.
  bool comes_in_bursts = true;     // The kernel does not limit its rate.

  VectorSampling vectors;
  std::vector<std::string> notes;

  // On a cgroup its clock would restart at each switch, which is slow and starves short runs.
  [[nodiscard]] bool needs_whole_cpus() const { return !hooks.empty(); }
  [[nodiscard]] bool follows_scope() const { return attachment == Attachment::kOnScope; }
};

// The INPUT_BITs that a query needs, with the subjects of its name tests.
struct NeededInputs {
  uint64_t early = 0;  // For the filters.
  uint64_t late = 0;

  explicit NeededInputs(const query::Plan& plan);
  [[nodiscard]] uint64_t all() const { return early | late; }
};

// The fields that these events bring along, for compiling a query.
[[nodiscard]] std::vector<query::EventField> event_fields(std::span<const events::Event> events);

[[nodiscard]] bool is_clock_counter(const perf_event_attr& attr);
[[nodiscard]] bool counts_on(const events::Counter& counter, int cpu);
// The INPUT_BITs that this counter's samples never have.
[[nodiscard]] uint64_t unsupplied_inputs(const events::Counter& counter);

// Refuses a field that the event cannot supply.
[[nodiscard]] Result<Sampling> plan_sampling(events::Event event, const Request& request);

}  // namespace bpfsamp::sources
