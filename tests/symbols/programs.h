#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <string>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "base/text.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/results.h"

// What programs/build has made, and what the sources say about it.
namespace bpfsamp::test {

inline std::string program(const std::string& name) {
  return build_path("tests/symbols/programs/" + name);
}

inline std::string program_source(const std::string& name) {
  return source_path("tests/symbols/programs/" + name);
}

inline std::string copy_program(const std::string& name, const TempDir& folder,
                                const std::string& to) {
  const std::string path = folder.write(to, must(read_file(program(name))));
  chmod(path.c_str(), 0755);
  return path;
}

// The number of the line that ends in "LINE:mark".
inline uint32_t marked_line(const std::string& source, const std::string& mark) {
  const std::string text = must(read_file(program_source(source)));
  const std::string before = text.substr(0, text.find("LINE:" + mark + '\n'));
  return 1 + std::ranges::count(before, '\n');
}

inline std::string output_of(const std::string& script) {
  const Outcome outcome = shell(script);
  if (outcome.status != 0) throw std::runtime_error(script + ": " + outcome.err);
  return std::string(trim(outcome.out));
}

// A copy, as sstrip would leave it.
inline std::string without_sections(const std::string& path) {
  output_of(fmt::format("llvm-objcopy --strip-sections {0} {0}.bare", path));
  return path + ".bare";
}

inline bool go_has_pgo() { return shell("go help build | grep -q -e -pgo").status == 0; }

inline std::string build_go(const TempDir& folder, const std::string& name,
                            const std::string& options) {
  output_of(fmt::format("GOCACHE={} GOPROXY=off go build {} -o {} {}",
                        build_path("tests/symbols/go-cache"), options, folder / name,
                        program_source("spin.go")));
  return folder / name;
}

}  // namespace bpfsamp::test
