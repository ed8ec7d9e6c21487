#pragma once

#include <optional>
#include <string>

#include <gmock/gmock.h>

#include "http.h"
#include "support/cgroup.h"
#include "support/paths.h"
#include "support/process.h"

#define REQUIRE_PROGRAM(name) \
  if (!has_program(name)) GTEST_SKIP() << (name) << " is not installed"

namespace bpfsamp::test {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

inline const std::string kSamples = "bpfsamp_samples_total";
// Options with which each page that `burn fault` touches is exactly one sample.
inline const Arguments kCountFaults = {"-e", "page-faults", "-c",
                                       "1",  "--filter",    "sym ~ \"hot_*\""};

[[nodiscard]] Arguments operator+(Arguments first, const Arguments& second);
// "alpha" or "beta", whose hot function is hot_alpha or hot_beta.
[[nodiscard]] std::string burn(const std::string& which = "alpha");
// What `promtool check metrics` objects to.
[[nodiscard]] std::string lint_metrics(const std::string& page);
// `go tool pprof` with these arguments.
[[nodiscard]] std::string pprof(const Arguments& arguments);

// A made-up host: its own cgroups and runtime files, which is all that bpfsamp is shown.
class ServeTest : public ::testing::Test {
 protected:
  void SetUp() override;

  [[nodiscard]] Arguments command(const std::string& verb) const;
  // Starts `serve` behind `wrapper`, and waits until it listens.
  void serve(const Arguments& options, const Arguments& wrapper = {});
  // Sends SIGHUP, and gives what the server said about it.
  std::string reload();

  // Makes a Docker container's files and cgroup, with a new ID each time. Gives the cgroup.
  std::string container(const std::string& name);
  // Likewise for the container "app" of a new pod in the namespace "shop", under containerd.
  std::string pod(const std::string& name, const std::string& image);
  static void fault(const std::string& cgroup, int pages, const std::string& which = "alpha");
  // Writes NAME.crt and NAME.key for 127.0.0.1.
  void make_certificate(const std::string& name);

  [[nodiscard]] std::string url(const std::string& path = {}) const;
  [[nodiscard]] Fd ask(const std::string& path, const std::string& headers = {}) const;
  [[nodiscard]] Reply get(const std::string& path, const std::string& headers = {}) const;
  // Returns once the server has taken up every request sent before.
  void sync() const;
  // With all that has happened so far.
  [[nodiscard]] Metrics scrape() const;

  TempDir files_;
  std::optional<TestCgroup> top_;
  std::optional<Child> server_;
  int port_ = 0;
  int containers_made_ = 0;
};

}  // namespace bpfsamp::test
