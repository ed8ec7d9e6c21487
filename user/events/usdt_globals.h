#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "binary/elf_file.h"

namespace bpfsamp::events {

// By symbol, where the linker put each variable of a file. Empty for a name that several have.
using GlobalAddresses = std::map<std::string, std::optional<uint64_t>, std::less<>>;

// From the file's symbols, and those of its debug file.
[[nodiscard]] GlobalAddresses read_global_addresses(const std::string& path,
                                                    const binary::ElfFile& elf);

}  // namespace bpfsamp::events
