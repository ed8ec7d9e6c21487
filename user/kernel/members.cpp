#include "kernel/members.h"

#include <bit>
#include <span>

namespace bpfsamp::kernel {

Result<Members> Members::create(bool is_used) {
  Members members;
  members.bits_ =
      TRY(MappedArray::create("bpfsamp_members", sizeof(__u64), is_used ? MAX_PIDS / 64 : 1));
  return members;
}

bool Members::contains(pid_t pid) const {
  return (shared_load(bits_.at<__u64>()[pid / 64]) >> (pid % 64) & 1) != 0;
}

size_t Members::count() const {
  size_t count = 0;
  for (const __u64& word : std::span(bits_.at<__u64>(), bytes() / sizeof(__u64)))
    count += std::popcount(shared_load(word));
  return count;
}

// One may start another before it is a member, so this goes on until none is new.
void Members::add(const plan::ScopePlan& scope) const {
  for (bool is_any_new = true; std::exchange(is_any_new, false);) {
    for (const pid_t pid : scope.list_processes()) {
      is_any_new |= !contains(pid);
      __atomic_fetch_or(bits_.at<__u64>() + (pid / 64), 1ULL << (pid % 64), __ATOMIC_RELAXED);
    }
  }
}

}  // namespace bpfsamp::kernel
