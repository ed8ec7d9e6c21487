#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/mapped_memory.h"
#include "bpfsamp/caches.h"

namespace bpfsamp::kernel {

// The error of a bpf() call, with the fix for missing privileges.
[[nodiscard]] Unexpected bpf_failure(std::string_view operation, int error_number);

// A BPF array and its memory.
class MappedArray {
 public:
  [[nodiscard]] static Result<MappedArray> create(const char* name, size_t value_size,
                                                  size_t count = 1);

  [[nodiscard]] int fd() const { return fd_.get(); }
  // The memory alone keeps the map.
  void close_fd() { fd_ = {}; }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  template <typename T>
  [[nodiscard]] T* at(size_t offset = 0) const {
    return reinterpret_cast<T*>(memory_.as<char>() + offset);
  }

 private:
  Fd fd_;
  MappedMemory memory_;
  size_t bytes_ = 0;
};

[[nodiscard]] Result<Fd> create_ring(const char* name, size_t bytes);

// An array of maps of one shape. A change waits for all programs that are running to end.
class MapOfMaps {
 public:
  struct Entry {
    uint32_t index;
    int fd;
  };

  [[nodiscard]] static Result<MapOfMaps> create(const char* name, size_t count, int example_fd);

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] Status set(std::span<const Entry> entries) const;
  void erase(uint32_t index) const;

 private:
  Fd fd_;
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

// The way of a set that has the tag, or null.
[[nodiscard]] __u64* find_way(cache_set& set, uint64_t tag, int value_bits);
// That way, or else an empty one, or else any.
[[nodiscard]] __u64& choose_way(cache_set& set, uint64_t tag, int value_bits);

}  // namespace bpfsamp::kernel
