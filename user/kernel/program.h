#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "kernel/objects.h"
#include "kernel/query_maps.h"
#include "kernel/script_program.h"
#include "kernel/table.h"
#include "kernel/waits.h"
#include "plan/scope.h"

namespace bpfsamp::kernel {

// The BPF program of one event, specialized for the job, with its scratches and tables.
class Program {
 public:
  // All of these must outlive it.
  struct Parts {
    const plan::Job& job;
    const plan::ScopePlan& scope;
    const QueryMaps& maps;
    int code_fd;  // These two are -1 if the job has no use for them.
    int rules_fd;
    uint64_t file_seed;
  };

  // It ignores all samples until it is told to take them.
  [[nodiscard]] static Result<std::unique_ptr<Program>> load(const Parts& parts, size_t event);
  // For CPUs that were plugged in since.
  [[nodiscard]] Status add_cpus(const CpuList& cpus);
  // On a CPU that is in scope.
  void take_samples(int cpu, bool takes) const;
  [[nodiscard]] Status end_window() const;
  // When this returns, none of the source's own hooks is running any more.
  void detach();

  // Of the program for its counters, or -1.
  [[nodiscard]] int fd() const { return fd_; }
  // Null unless the event is one of waits.
  [[nodiscard]] Waits* waits() { return waits_ ? &*waits_ : nullptr; }
  // Null unless the job's script frames are left for later.
  [[nodiscard]] std::shared_ptr<ScriptProgram> script_program() const { return script_program_; }
  [[nodiscard]] std::vector<Table> tables(int cpu) const;
  [[nodiscard]] size_t bytes() const;

 private:
  Program(const Parts& parts, size_t event);
  [[nodiscard]] size_t slot_count() const { return (settings_.bucket_mask + size_t{1}) * 2; }
  [[nodiscard]] size_t stride() const;
  [[nodiscard]] Status create_scratches(const CpuList& cpus);
  [[nodiscard]] Status publish_scratches();
  [[nodiscard]] Status set_up_maps();
  [[nodiscard]] Status load_object();

  const Parts parts_;
  const sources::Sampling& sampling_;
  settings settings_;
  SamplingObject object_;
  std::optional<Waits> waits_;
  std::shared_ptr<ScriptProgram> script_program_;
  MapOfMaps directory_;
  std::map<int, MappedArray> scratches_;  // By CPU.
  std::vector<Fd> hooks_;
  std::vector<Fd> own_hooks_;
  int fd_ = -1;
};

}  // namespace bpfsamp::kernel
