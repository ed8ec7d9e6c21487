#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/command.h"

namespace bpfsamp::cli {

// Fills options from a TOML file whose keys are their long names. Each [SECTION.NAME] table fills
// the options that `open_table` gives for NAME, in the file's order. An unknown key is an error.
[[nodiscard]] Status read_config_file(
    const std::string& path, const std::vector<Option>& top_level, const std::string& section,
    const std::function<std::vector<Option>(const std::string& name)>& open_table);

// Sets in `lower` whatever is set in `upper`: the same options, bound to another object.
void overlay_options(const std::vector<Option>& lower, const std::vector<Option>& upper);
// A text that is equal for equal values.
[[nodiscard]] std::string spell_options(const std::vector<Option>& options);

}  // namespace bpfsamp::cli
