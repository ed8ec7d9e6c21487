#pragma once

#include <string>

namespace bpfsamp::test {

// Copies an ELF file, so that it still runs but no unwinder finds its tables.
void copy_without_tables(const std::string& from, const std::string& to);

}  // namespace bpfsamp::test
