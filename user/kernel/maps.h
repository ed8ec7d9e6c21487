#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/mapped_memory.h"
#include "bpfsamp/caches.h"
#include "kernel/preemptors.h"
#include "plan/job.h"

namespace bpfsamp::kernel {

// The error of a bpf() call, with the fix for missing privileges.
[[nodiscard]] Unexpected bpf_failure(std::string_view operation, int error_number);

// A BPF array and its memory.
class MappedArray {
 public:
  MappedArray() = default;
  template <typename T>
  [[nodiscard]] static Result<MappedArray> create(const char* name, size_t count) {
    return create(name, sizeof(T), count);
  }

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  template <typename T>
  [[nodiscard]] std::span<T> as() const {
    return {memory_.as<T>(), bytes_ / sizeof(T)};
  }

 private:
  static Result<MappedArray> create(const char* name, size_t value_size, size_t count);

  Fd fd_;
  MappedMemory memory_;
  size_t bytes_ = 0;
};

// Per-CPU sizes shrink as machines grow, so that the total stays moderate.
struct Sizes {
  size_t ring_bytes;   // Per CPU.
  size_t table_slots;  // Per CPU and event.
  size_t spaces;

  explicit Sizes(const plan::Job& job);
};

// The maps that the programs of all events share.
struct SharedMaps {
  Sizes sizes;
  MappedArray caches;
  MappedArray spaces;
  MappedArray members;
  Fd ring_directory;
  std::vector<Fd> rings;  // By CPU.
  std::vector<Fd>
      preemptor_rings;  // Likewise, if an event forces switches. They follow in the directory.
  std::unique_ptr<Preemptors> preemptors;

  [[nodiscard]] static Result<SharedMaps> create(const plan::Job& job, bool with_members);

  [[nodiscard]] ::caches& cache() const { return caches.as<::caches>().front(); }
  void add_member(pid_t pid) const;
  [[nodiscard]] size_t bytes() const;
};

// Accesses to memory that BPF programs use at the same time. They keep their order.
template <typename T>
[[nodiscard]] T shared_load(const T& place) {
  return __atomic_load_n(&place, __ATOMIC_ACQUIRE);
}
template <typename T>
void shared_store(T& place, std::type_identity_t<T> value) {
  __atomic_store_n(&place, value, __ATOMIC_SEQ_CST);
}

}  // namespace bpfsamp::kernel
