#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/cpus.h"
#include "bpfsamp/probes.h"

namespace bpfsamp::events {

// Each has its file in sources/.
enum class Kind { kCounter, kTracepoint, kUprobe, kUsdt, kOffCpu, kWall, kSystemCalls };

// Whose arguments are in the registers where an event fires.
enum class Convention { kNone, kC, kGo, kSystemCall };

// What an event's samples hold beyond the task, the code and the registers.
struct Supplies {
  bool address = false;
  bool memory = false;  // latency and mem.*
  bool insn_latency = false;
  bool retire_latency = false;
  bool transaction = false;
  bool precise = false;  // The hardware names the instruction.
  bool waits = false;    // state, duration and waker
  bool calls = false;    // duration and retval
  bool syscall = false;

  bool operator==(const Supplies&) const = default;
};

// One event on one PMU.
struct Counter {
  enum class Driver { kOther, kIntel, kIbs, kPower };
  enum class Only { kAll, kLoads, kStores };

  std::string pmu;
  Driver driver = Driver::kOther;
  // Only what selects the event: type, configs, exclude_*, precise_ip, breakpoint fields.
  perf_event_attr attr{};
  CpuList cpus;                           // Empty for all.
  bool highest_precision = false;         // Lower precise_ip until the open succeeds.
  bool needs_precision = false;           // But not to 0.
  bool chooses_guests = false;            // By the modifiers G and H.
  std::optional<perf_event_attr> leader;  // A counting event that the PMU demands in its group.
  uint32_t mem_op = 0;                    // PERF_MEM_OP_*, if the event has only one.
  uint64_t default_period = 0;            // From the tables, or 0.
  Supplies supplies;
  uint64_t cookie = 0;     // Tells the program which of a probe's places it is at.
  Only only = Only::kAll;  // IBS samples every op, so the sampler has to drop the others.
};

// A tracepoint's args.NAME, or a static probe's argN.
struct Field {
  enum class Type { kUnsigned, kSigned, kAddress, kCharacters, kDataLoc, kRelLoc };

  std::string name;
  Type type = Type::kUnsigned;
  uint32_t offset = 0;  // In a tracepoint's record. Of a static probe, the operand's number.
  uint32_t size = 0;

  [[nodiscard]] bool is_text() const { return type >= Type::kCharacters; }
  bool operator==(const Field&) const = default;
};

struct Event {
  std::string name;  // As typed, unless a name= term gives another.
  Kind kind = Kind::kCounter;
  std::vector<Counter> counters;  // Several on hybrid machines.
  uint64_t period = 0;            // From a period= term, which overrides -c and -F.
  uint64_t frequency = 0;         // Likewise from freq=.
  int group = -1;                 // Events of one {group} share a number and are adjacent.
  std::string uprobe_path;        // Belongs in config1; the file offset is in config2.
  Convention arguments = Convention::kNone;
  std::string spec;  // As typed.
  std::vector<Field> fields;
  std::vector<std::vector<probe_operand>> operands;  // Of a static probe, for each counter.
};

}  // namespace bpfsamp::events
