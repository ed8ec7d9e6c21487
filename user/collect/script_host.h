#pragma once

#include <array>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "binary/location_table.h"
#include "bpfsamp/records.h"
#include "host/host.h"
#include "kernel/code_maps.h"
#include "kernel/script_program.h"
#include "runtimes/jit_walker.h"

namespace bpfsamp::collect {

// The language runtimes of the host: which process has which, and what its frames are called. All
// queries share it. For the resolver's thread.
class ScriptHost {
 public:
  // For all processes' functions, and for each runtime's table of places.
  static constexpr size_t kFunctionBytes = size_t{12} << 20;
  static constexpr size_t kPlaceBytes = size_t{4} << 20;

  static constexpr uint64_t kHidden = 1;  // In place of a code address.

  // A file that holds a runtime.
  struct Build {
    uint32_t file = 0;
    const runtimes::RuntimeType* type = nullptr;
    runtimes::RuntimeFile description;
    runtimes::RuntimePtr runtime;  // Null until a process has told enough, or if it is not known.
    uint64_t next_look_ns = 0;
    uint32_t index = 0;  // In the kernel.

    // Whether a code address is in the description's code.
    [[nodiscard]] bool holds(uint64_t code) const;
    [[nodiscard]] unwind::JitStop stop() const;
  };

  // A runtime in one process image.
  struct Instance {
    std::shared_ptr<const Build> build;
    uint64_t anchor = 0;
    std::shared_ptr<runtimes::FrameReader> reader;
    absl::flat_hash_map<std::array<uint64_t, 3>, uint64_t> places;  // By captured frame.

    explicit operator bool() const { return build != nullptr; }
  };

  struct Process {
    std::array<Instance, ROLE_COUNT> instances;
    uint64_t used_ns = 0;
    bool was_searched = false;
    bool has_run_jit_code = false;
    uint64_t code_epoch = 0;
    std::shared_ptr<const runtimes::JitCode> code;
  };

  struct JitSteps {
    std::vector<runtimes::Captured> frames;
    std::optional<walk_end> end;
    unwind::Frame next;  // Unless it has ended.
  };

  // Both must outlive it.
  ScriptHost(host::Host& host, kernel::CodeMaps& code) : host_(host), code_(code) {}

  // Some query has script frames. Until then, prepare() does nothing.
  void expect_scripts() { is_expected_ = true; }
  // It is loaded when the first runtime is met, if its query still has it then.
  void defer(std::weak_ptr<kernel::ScriptProgram> program) {
    deferred_.push_back(std::move(program));
  }
  // Before a process is sampled: if the mapping is a runtime's, the kernel is taught that build.
  void prepare(pid_t pid, const binary::CodeMapping& mapping);
  // A record's process has this mapping. If it is a runtime's, the kernel is told.
  void meet(const record& head, const binary::CodeMapping& mapping);
  // Null if it has no runtime. Valid until trim().
  [[nodiscard]] Process* process_of(const record& head);
  // A code address for each frame, or 0 if it has no name, or kHidden. `pieces` came with the
  // record.
  [[nodiscard]] std::vector<uint64_t> name(const record& head, Instance& instance,
                                           std::span<const runtimes::Captured> frames,
                                           std::span<const runtimes::Piece> pieces);
  // Its interpreter's frames. None if it has run since.
  [[nodiscard]] std::vector<runtimes::Captured> frames_of(pid_t pid, const Instance& instance,
                                                          const sleeper& thread);
  // That of a function whose name can no longer be read.
  [[nodiscard]] uint64_t nameless(const Instance& instance);
  // Goes on where a helper has met the JIT's code. `registers` are for the innermost frame.
  [[nodiscard]] JitSteps walk(const record& head, Process& process, const unwind::Frame& start,
                              std::span<const __u64> registers,
                              std::span<const runtimes::Piece> stack, size_t max_frames);
  // Keeps the budgets, and forgets what has not been sampled for long.
  void trim();

 private:
  struct Table {
    std::shared_ptr<binary::LocationTable> places;
    binary::CodeFilePtr file;
  };

  // Gives `read` the process's memory, on a thread that may hang.
  template <typename Read>
  auto with_memory(pid_t pid, std::span<const runtimes::Piece> pieces, Read read);
  [[nodiscard]] Instance instance_in(pid_t pid, const binary::CodeMapping& mapping);
  void tell_kernel(const record& head, const Instance& instance);
  [[nodiscard]] bool meet_runtime(const record& head, const binary::CodeMapping& mapping);
  void load_deferred();
  void open(pid_t pid, Build& build, uint64_t anchor, const std::string& path);
  [[nodiscard]] uint64_t place(const Instance& instance,
                               std::span<const binary::SourceFrame> frames);
  [[nodiscard]] size_t bytes_of(const Process& process) const;

  host::Host& host_;
  kernel::CodeMaps& code_;
  std::map<uint32_t, std::shared_ptr<Build>> builds_;        // By file.
  std::map<uint32_t, std::shared_ptr<const Build>> taught_;  // By index.
  std::vector<std::weak_ptr<kernel::ScriptProgram>> deferred_;
  bool is_expected_ = false;
  uint32_t last_index_ = 0;
  absl::node_hash_map<uint64_t, Process> processes_;  // By image.
  std::map<runtime_kind, Table> tables_;
  size_t added_bytes_ = 0;  // Since the last trim.
  uint64_t trimmed_ns_ = 0;
};

}  // namespace bpfsamp::collect
