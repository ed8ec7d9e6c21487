#pragma once

#include <string>

#include "support/paths.h"

namespace bpfsamp::test {

// A tree for --event-tables, whose one table fits every x86 and POWER CPU. Gives its path.
inline std::string write_metric_tree(const TempDir& folder, const std::string& json_entries) {
  folder.write("tree/mapfile.csv", "Family-model,Version,Filename,EventType\n.*,v1,any,core\n");
  folder.write("tree/any/metrics.json", '[' + json_entries + ']');
  return folder / "tree";
}

}  // namespace bpfsamp::test
