#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "base/warnings.h"
#include "symbols/kernel_lookup.h"

namespace bpfsamp::symbols {

struct KernelLocation {
  std::string function;
  std::string module;  // "[kernel]", "[MODULE]" or "[bpf]".
  std::string build_id;
  uint64_t offset = 0;  // Into the module: never a run-time address.
};

// Names in the kernel, its modules and BPF programs. Thread-safe.
class KernelNames {
 public:
  // `root` is the folder that holds proc/ and sys/.
  explicit KernelNames(Warnings& warnings, std::string root = "")
      : warnings_(warnings), root_(std::move(root)) {}

  // What was there at a monotonic time.
  [[nodiscard]] KernelLocation locate(uint64_t address, uint64_t time_ns = UINT64_MAX);
  [[nodiscard]] std::string symoff(uint64_t address);
  [[nodiscard]] std::string variable(uint64_t address);
  // Keeps a BPF program's name for samples that are named after it was unloaded.
  void announce(uint64_t address, uint32_t size, std::string name, uint64_t time_ns);

 private:
  struct Announced {
    uint64_t start;
    uint32_t size;
    uint64_t time_ns;
    std::string name;
  };
  struct Module {
    uint64_t start = 0;
    std::string build_id;
    uint64_t read_ns = 0;
  };

  [[nodiscard]] Status start();
  [[nodiscard]] std::optional<KernelSymbol> find(uint64_t address);
  [[nodiscard]] const Module& module_named(const std::string& name);

  Warnings& warnings_;
  const std::string root_;
  std::mutex mutex_;
  bool started_ = false;
  bool usable_ = false;
  // Loaded at once: later it could take the place, and so the samples, of an unloaded program.
  const Result<KernelLookup> lookup_ = KernelLookup::load();
  Module kernel_;
  absl::flat_hash_map<uint64_t, std::string> in_image_;  // These never change.
  std::map<std::string, Module> modules_;
  std::deque<Announced> announced_;  // The latest first.
};

}  // namespace bpfsamp::symbols
