#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "kernel/maps.h"
#include "kernel/members.h"
#include "plan/count_job.h"

struct counting_bpf;
struct ring_buffer;

namespace bpfsamp::kernel {

// Each CPU's counters, and the programs and tables of bpf/counting.bpf.c. A map holds the counters,
// so they take no descriptors. For one thread at a time.
class CountTables {
 public:
  // The values are by counter.
  using Visit =
      std::function<void(int cpu, const count_owner& owner, std::span<const count_value> values)>;

  // Both must outlive it.
  [[nodiscard]] static Result<std::unique_ptr<CountTables>> load(const plan::CountJob& job,
                                                                 const plan::ScopePlan& scope);

  // Hands over what has been counted since the last call.
  void flush(const Visit& visit);
  // For a CPU that has come online. Flush before and after.
  [[nodiscard]] Status open_cpu(int cpu);
  // Readable when a flush is due.
  [[nodiscard]] int poll_fd() const;
  [[nodiscard]] size_t bytes() const { return members_.bytes() + (cpus_.size() * cpu_bytes()); }

 private:
  struct Destroy {
    void operator()(counting_bpf* object) const;
    void operator()(ring_buffer* ring) const;
  };

  struct Group {
    Fd leader;
    Fd clock;  // See count_settings::first_clock.
  };

  CountTables(const plan::CountJob& job, const plan::ScopePlan& scope) : job_(job), scope_(scope) {}
  [[nodiscard]] size_t cpu_bytes() const;
  [[nodiscard]] Status add_cpus(const CpuList& cpus, size_t cpu_limit);
  [[nodiscard]] Status load_object(size_t cpu_limit);
  [[nodiscard]] Status open_counter(int cpu, size_t number, Group& group);
  [[nodiscard]] Status hand_over(uint32_t index, const Fd& counter) const;
  [[nodiscard]] bool turn_tables(int cpu, cpu_counts& counts) const;

  const plan::CountJob& job_;
  const plan::ScopePlan& scope_;
  count_settings settings_{};
  Members members_;
  MapOfMaps directory_;
  std::map<int, MappedArray> cpus_;
  std::unique_ptr<counting_bpf, Destroy> object_;
  std::unique_ptr<ring_buffer, Destroy> wakes_;
  std::vector<Fd> hooks_;
};

}  // namespace bpfsamp::kernel
