#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

#include "base/fd.h"
#include "support/process.h"

namespace bpfsamp::test {

// The series that tools/fetch-guests provides by default.
inline const std::vector<std::string> kGuestKernels = {"6.1", "6.12"};

struct GuestOptions {
  std::string kernel;
  std::string pmu;  // A model of tests/guest/emulator, such as "icelake". Empty for no PMU.
  // Files and folders, which keep their paths. Programs bring their libraries and are put on the
  // PATH, where bpfsamp and busybox already are.
  std::vector<std::string> files;
  Arguments more;  // Other options of tools/guest, such as {"--cpus", "3"}.

  bool operator==(const GuestOptions&) const = default;
};

// A running QEMU guest. A boot takes seconds, so use one for many commands:
//   Guest guest({.kernel = "6.1", .files = {program}});
//   if (!guest.unavailable().empty()) GTEST_SKIP() << guest.unavailable();
//   const Outcome outcome = guest.shell("bpfsamp run ...");
// A guest that crashes or hangs throws an exception that holds its console.
class Guest {
 public:
  explicit Guest(const GuestOptions& options);
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  ~Guest();

  // Why this machine cannot run the guest; empty if it is up.
  [[nodiscard]] const std::string& unavailable() const { return unavailable_; }

  // Runs as root in /tmp. Files, mounts and background jobs stay for later commands.
  Outcome shell(const std::string& script);
  Outcome run(const Arguments& arguments);
  void write(const std::string& path, const std::string& lines);

 private:
  bool receive();
  std::string take(size_t size);
  // Drops the console's text up to the marker, and returns the rest of that line.
  std::string line_after(const std::string& marker);

  Fd console_;
  pid_t pid_ = 0;
  std::string received_;
  std::string unavailable_;
  std::chrono::steady_clock::time_point deadline_;
};

// One word for the shell.
[[nodiscard]] std::string shell_word(const std::string& text);

}  // namespace bpfsamp::test
