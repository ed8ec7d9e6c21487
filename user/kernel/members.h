#pragma once

#include "kernel/maps.h"
#include "plan/scope.h"

namespace bpfsamp::kernel {

// The processes in scope. BPF adds their children.
class Members {
 public:
  [[nodiscard]] static Result<Members> create(bool is_used);

  [[nodiscard]] int fd() const { return bits_.fd(); }
  [[nodiscard]] size_t bytes() const { return bits_.bytes(); }
  [[nodiscard]] bool contains(pid_t pid) const;
  // With those that have ended.
  [[nodiscard]] size_t count() const;
  // Those of -p, with their descendants if those are wanted. Call it once BPF follows forks.
  void add(const plan::ScopePlan& scope) const;

 private:
  MappedArray bits_;
};

}  // namespace bpfsamp::kernel
