#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/histogram.h"

// The one result type. Every view and file format is a function of it.
namespace bpfsamp::profile {

inline constexpr std::string_view kNone = "[none]";
inline constexpr std::string_view kOther = "[other]";
inline constexpr std::string_view kTruncated = "[truncated]";
inline constexpr std::string_view kSkid = "[skid]";  // Before it, the frames of a later moment.
inline constexpr std::string_view kStackKey = "stack";
inline constexpr std::string_view kStateKey = "state";
inline constexpr std::string_view kNanoseconds = "nanoseconds";
inline constexpr std::string_view kKernelSuffix = "_[k]";
inline constexpr std::string_view kInlinedSuffix = " [inlined]";  // In tables.
// The values of the key data_access.
inline constexpr std::string_view kReads = "read";
inline constexpr std::string_view kWrites = "write";
inline constexpr std::string_view kReadsAndWrites = "read-write";
inline constexpr std::array<std::string_view, 6> kContainerKeys = {
    "container", "pod", "namespace", "unit", "workload", "image"};
inline constexpr std::string_view kHostKey = "host";

using StringId = uint32_t;  // Into Profile::strings, where 0 is "".
using FrameId = uint32_t;   // Into Profile::frames.

// Equal for the frames of one function.
using FunctionKey = std::array<uint32_t, 6>;

struct Frame {
  StringId function = 0;  // "file+0xoffset" if it has no name. Formats add the "_[k]".
  StringId module = 0;    // The path of the executable file.
  StringId build_id = 0;
  StringId source = 0;
  uint32_t line = 0;
  bool kernel = false;
  bool inlined = false;     // Into the frame before it.
  uint64_t offset = 0;      // Into the module. Of just one of its samples, unless `is_sampled`.
  uint32_t start_line = 0;  // Where the function is declared.
  StringId runtime = 0;     // Of a script's frame, such as "python". Empty for native code.
  bool is_sampled = false;  // It ends its stacks, and all their samples were taken at `offset`.

  // Scripts have one module, in which names such as "<module>" and "(anonymous)" recur.
  [[nodiscard]] FunctionKey function_key() const {
    return {function,
            module,
            build_id,
            kernel,
            runtime != 0 ? source : 0,
            runtime != 0 ? start_line : 0};
  }

  bool operator==(const Frame&) const = default;
};

// The samples of a row in one slice of time and one bucket of its histogram.
struct Slice {
  static constexpr int32_t kNoBucket = INT32_MIN;

  uint64_t start_ns = 0;  // Unix time, and a multiple of Profile::slice_ns.
  uint64_t samples = 0;
  uint64_t total = 0;
  int32_t bucket = kNoBucket;

  bool operator==(const Slice&) const = default;
};

// Rows that differ only in lines, instruction or thread are separate; most views merge them.
struct Row {
  std::vector<StringId> key;   // One per name in EventProfile::keys; 0 in the place of "stack".
  std::vector<FrameId> stack;  // Root first.
  uint64_t samples = 0;
  uint64_t total = 0;  // The sum of periods.
  Histogram hist;
  std::vector<Slice> slices;  // In order. They add up to the row, if the profile has a time axis.
  uint32_t pid = 0;           // These two are kept beside the keys. 0 if they were not.
  uint32_t tid = 0;

  bool operator==(const Row&) const = default;
};

using Reasons = std::map<std::string, uint64_t>;

// seen = filtered + counted + the sum of lost.
struct Accounting {
  uint64_t seen = 0;
  uint64_t filtered = 0;
  uint64_t counted = 0;
  Reasons lost;
  Reasons truncated;  // Counted samples whose stack stops early.
  // What it took to get the answers, such as "unwound_in_userspace", "ring_bytes", "throttled".
  Reasons details;
  // The counter's own value and the periods of all seen samples. A gap between them is time or
  // events for which the kernel never ran the program.
  uint64_t counter_value = 0;
  uint64_t periods_seen = 0;
  // running < enabled means multiplexing. Row::total is already corrected for it.
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;

  void add(const Accounting& other);
  [[nodiscard]] uint64_t lost_total() const;

  bool operator==(const Accounting&) const = default;
};

struct EventProfile {
  std::string name;
  std::string unit = "count";  // Of Row::total; or "nanoseconds" or "bytes".
  uint64_t frequency = 0;      // One of these two is set.
  uint64_t period = 0;
  std::vector<std::string> keys;
  std::string hist;  // The expression, or empty.
  bool hist_is_float = false;
  std::string vector_source;       // Where vector registers came from, if the query names any.
  std::vector<std::string> notes;  // What a reader must know to trust the figures.
  Accounting samples;
  std::vector<Row> rows;
  bool is_count = false;  // It was counted without sampling, so rows have only a total.
  std::string weight;     // What Row::total is the sum of, if not of periods; such as "duration".
  std::string hist_unit;  // "nanoseconds", "bytes" or empty.

  [[nodiscard]] bool has_stack() const;
  // Whether its totals are the time of threads, as those of off-cpu and wall are.
  [[nodiscard]] bool is_of_waits() const { return weight == "time"; }
  // Whether its samples differ so much in weight that their number says little.
  [[nodiscard]] bool is_weighted() const { return !weight.empty() || unit == "bytes"; }
  [[nodiscard]] uint64_t rows_total() const;
  [[nodiscard]] Histogram rows_hist() const;
  // The index of each name in `keys` but "stack".
  [[nodiscard]] std::vector<size_t> plain_keys() const;
  // A copy without the rows.
  [[nodiscard]] EventProfile description() const;

  bool operator==(const EventProfile&) const = default;
};

// A formula's value for each row of the events, whatever the stack.
struct Metric {
  struct Value {
    std::optional<double> number;
    double error = 0;  // The standard error that sampling causes.
    bool has_too_few_samples = false;

    bool operator==(const Value&) const = default;
  };

  std::string name;
  std::string unit;
  std::vector<std::string> events;  // Those that the formula reads.
  std::vector<std::string> keys;
  Value overall;
  std::map<std::vector<std::string>, Value> rows;

  bool operator==(const Metric&) const = default;
};

// Strings come from profiled programs: valid UTF-8, and otherwise anything.
struct Profile {
  uint64_t start_unix_ns = 0;
  uint64_t duration_ns = 0;
  std::string scope;  // For people, such as "xz -k file" or "pid 812".
  std::vector<std::string> strings{""};
  std::vector<Frame> frames;
  std::vector<EventProfile> events;
  std::vector<Metric> metrics;  // They cannot be added up, so sums and regroupings have none.
  uint64_t slice_ns = 0;        // 0 without a time axis.
  // How many runs of a command it holds from start to end. 0 if it covers a span of time instead.
  std::optional<uint64_t> runs;
  uint64_t gaps_ns = 0;          // The part of the duration that lies between merged results.
  bool is_of_processes = false;  // Its scope is a command or -p.

  // A copy without events, metrics and names.
  [[nodiscard]] Profile description() const;
  [[nodiscard]] bool has_metric_of(const EventProfile& event) const;

  bool operator==(const Profile&) const = default;
};

}  // namespace bpfsamp::profile
