#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "output/destinations.h"

namespace bpfsamp::cli {

// The options that say where a report goes, as typed.
struct OutputOptions {
  std::vector<std::string> files;
  std::string format;

  [[nodiscard]] std::vector<Option> describe() {
    return {
        {"-o,--output", "FILE",
         "Write .json, .pb.gz, .html, .folded, .speedscope.json, .prom or .txt; repeatable",
         "Output", &files},
        {"--format", "FORMAT", "For stdout: table, json, pprof, html, folded, speedscope or prom",
         "Output", &format}};
  }
  [[nodiscard]] Result<output::Destinations> open() const {
    return output::Destinations::open(files, format);
  }
};

}  // namespace bpfsamp::cli
