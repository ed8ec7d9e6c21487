#pragma once

#include <memory>

#include "bpfsamp/settings.h"
#include "sources/source.h"

struct bpf_map;
struct bpf_object_skeleton;
struct bpf_program;

namespace bpfsamp::kernel {

// One of the BPF objects that have the sampling pipeline, before or after it is loaded.
class SamplingObject {
 public:
  // Else the first open() does that. Thread-safe.
  static void read_kernel_types(sources::Object which);
  [[nodiscard]] static Result<SamplingObject> open(sources::Object which, const settings& chosen);

  [[nodiscard]] bpf_object_skeleton& skeleton() const { return *skeleton_; }
  // It must have these.
  [[nodiscard]] bpf_map& map(const char* name) const;
  [[nodiscard]] bpf_program& program(const char* name) const;

 private:
  std::shared_ptr<bpf_object_skeleton> skeleton_;
};

}  // namespace bpfsamp::kernel
