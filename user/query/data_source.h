// The mem.* fields, which are decoded from the kernel's perf_mem_data_src.
#pragma once

#include <span>
#include <string_view>

#include "query/graph.h"

namespace bpfsamp::query {

struct DataSourceField {
  struct Decoded {
    Value value;
    Value available;
  };

  std::string_view name;
  Decoded (*decode)(Value data_source);
  std::span<const std::string_view> vocabulary;  // Empty for a number.
};

[[nodiscard]] std::span<const DataSourceField> data_source_fields();

}  // namespace bpfsamp::query
