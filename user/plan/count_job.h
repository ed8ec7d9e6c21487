#pragma once

#include <string>
#include <vector>

#include "bpfsamp/counts.h"
#include "metrics/selection.h"
#include "plan/options.h"

namespace bpfsamp::plan {

// The options of a query that counts without sampling, resolved and checked.
struct CountJob {
  struct Key {
    enum class Kind { kCgroup, kProcess, kPid, kTid, kComm, kCpu, kHost };

    std::string_view title;
    Kind kind;
    query::Name name = query::Name::kCgroup;  // Which of a cgroup's names.
  };
  struct Shown {
    std::string name;
    size_t counter;  // Two names may mean the same.
    bool is_clock;
  };

  Options options;
  metrics::Selection metrics;
  std::vector<events::Event> counters;  // The leader of a group comes before its members.
  std::vector<Shown> events;
  std::vector<Key> keys;
  std::vector<std::string> notes;

  [[nodiscard]] static Result<CountJob> make(const Options& options);
  // Fails if the query needs samples.
  [[nodiscard]] static Result<std::vector<Key>> keys_of(const query::Request& query);

  [[nodiscard]] bool has(Key::Kind kind) const;
  [[nodiscard]] bool names_cgroups() const {
    return has(Key::Kind::kCgroup) || !options.scope.selectors.empty();
  }
  // Without what depends on the scope and the machine.
  [[nodiscard]] count_settings settings() const;
};

}  // namespace bpfsamp::plan
