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
    return {{"-o,--output", "FILE",
             "Write .json, .folded, .pb.gz, .html, .prom or .txt; repeatable", "Output", &files},
            {"--format", "FORMAT", "For stdout: table, json, folded, pprof, html or prom", "Output",
             &format}};
  }
  [[nodiscard]] Result<output::Destinations> open() const {
    return output::Destinations::open(files, format);
  }
};

}  // namespace bpfsamp::cli
