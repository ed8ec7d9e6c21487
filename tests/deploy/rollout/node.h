#pragma once

#include <chrono>
#include <string>

#include <gmock/gmock.h>

#include "deploy/known_work.h"
#include "support/paths.h"
#include "support/process.h"

// The guest of tools/deploy-guest, and what is shipped to it.
namespace bpfsamp::test {

inline constexpr std::chrono::seconds kNodePatience{600};

// The script's stdout, on this machine. It must succeed.
std::string here(const std::string& script);
// Likewise, as root in the guest.
std::string on_node(const std::string& script);
// `input` is a command on this machine that gives the script's stdin.
std::string pipe_to_node(const std::string& script, const std::string& input);
[[nodiscard]] bool succeeds_on_node(const std::string& script);
// The start of a command line, to which options and then "guest" are added.
[[nodiscard]] std::string ssh();
// Slowly, since each try takes time from the guest.
[[nodiscard]] bool in_time(const std::function<bool()>& condition);

// Of tools/fetch-deploy.
[[nodiscard]] std::string cached(const std::string& relative);
// A folder with the package and the tarball of this build.
[[nodiscard]] std::string packages();
// A command that runs the script in a fresh Debian, with those in /tmp.
[[nodiscard]] std::string in_release(const std::string& suite, const std::string& script);
// A command that writes an image of the known work. Its debug file is left to the host.
[[nodiscard]] std::string known_work_image(const std::string& name);
void copy_known_work();

}  // namespace bpfsamp::test
