#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace bpfsamp {

// Problems to tell the user, each once and a bounded number in all. Thread-safe.
class Warnings {
 public:
  void add(std::string text) {
    constexpr size_t kMaxTold = 1000;
    constexpr size_t kMaxPending = 10;
    const std::lock_guard lock(mutex_);
    if (told_.size() == kMaxTold || !told_.insert(std::hash<std::string>()(text)).second) return;
    if (pending_.size() < kMaxPending) {
      pending_.push_back(std::move(text));
    } else {
      ++left_out_;
    }
  }

  [[nodiscard]] std::vector<std::string> take() {
    const std::lock_guard lock(mutex_);
    if (const size_t count = std::exchange(left_out_, 0); count > 0) {
      pending_.push_back("names or lines are missing for " + std::to_string(count) + " more files");
    }
    return std::exchange(pending_, {});
  }

 private:
  std::mutex mutex_;
  std::set<size_t> told_;
  std::vector<std::string> pending_;
  size_t left_out_ = 0;
};

}  // namespace bpfsamp
