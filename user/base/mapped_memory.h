#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

#include "base/result.h"

namespace bpfsamp {

// Owns a shared, writable mapping of a descriptor, or with -1 of new memory.
class MappedMemory {
 public:
  MappedMemory() = default;

  [[nodiscard]] static Result<MappedMemory> map(int fd, size_t size, std::string_view what) {
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    if (start == MAP_FAILED) return system_failure("cannot map " + std::string(what));
    MappedMemory memory;
    memory.start_ = {start, Unmap{size}};
    return memory;
  }

  template <typename T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(start_.get());
  }

 private:
  struct Unmap {
    size_t size;
    void operator()(void* start) const { munmap(start, size); }
  };
  std::unique_ptr<void, Unmap> start_{nullptr, Unmap{0}};
};

}  // namespace bpfsamp
