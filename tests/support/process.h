#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace bpfsamp::test {

using Arguments = std::vector<std::string>;
inline constexpr std::chrono::seconds kPatience{120};

// A sanitizer has an allocator of its own, and needs /proc, descriptors and much memory.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

struct Outcome {
  int status = -1;  // As a shell gives it: 128 + N after signal N.
  std::string out;
  std::string err;
  double cpu_seconds = 0;
  long peak_rss_kib = 0;
};

// A program in a process group of its own, which is killed when this object goes.
class Child {
 public:
  explicit Child(const Arguments& arguments);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  // What it has printed so far.
  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;
  void signal(int number) const;
  // Kills it if it takes longer.
  Outcome wait(std::chrono::seconds limit = kPatience);

 private:
  Fd out_;
  Fd err_;
  pid_t pid_ = 0;
  bool reaped_ = false;
};

Outcome run(const Arguments& arguments);
Outcome shell(const std::string& script);
// Runs the built binary.
Outcome run_bpfsamp(Arguments arguments);
[[nodiscard]] bool has_program(const std::string& name);
// Polls until the condition holds; false if it never did.
[[nodiscard]] bool eventually(const std::function<bool()>& condition,
                              std::chrono::seconds limit = std::chrono::seconds(30));

}  // namespace bpfsamp::test
