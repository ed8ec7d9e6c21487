#pragma once

#include <string>

#include "measure.h"

// bpfsamp and its peers, each sampling cpu-clock with stacks.
namespace bpfsamp::benchmark {

inline const std::string kFastRate = "9999";

// A tool whose call is `prefix` followed by the command.
[[nodiscard]] Tool plain(const std::string& name, const Arguments& prefix);
[[nodiscard]] Tool ours(const std::string& name, const Arguments& options = {},
                        const std::string& hertz = kFastRate);
[[nodiscard]] Tool empty_program();
// `mode` is "fp" or "dwarf".
[[nodiscard]] Tool perf(const std::string& mode, const std::string& data_file,
                        const std::string& hertz = kFastRate);
[[nodiscard]] Tool bpftrace();
// `root` is where Debian 13's libbpf-tools are unpacked. It can only profile the spinner.
[[nodiscard]] Tool bcc_profile(const std::string& root);

}  // namespace bpfsamp::benchmark
