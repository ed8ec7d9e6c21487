#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "events/resolver.h"

namespace {

using bpfsamp::events::Machine;

std::vector<Machine> fuzzed_machines() {
  std::vector<Machine> machines;
  for (const char* cpuid : {"GenuineIntel-6-CC-2", "GenuineIntel-6-1C-2", "AuthenticAMD-22-0-1",
                            "0x410fd050", "0x004e1202"}) {
    machines.push_back(Machine::open({cpuid}).value());
  }
  return machines;
}

}  // namespace

// The first byte picks a machine, or none for fast runs of the parser. The rest is an -e argument.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static std::vector<Machine> machines = fuzzed_machines();
  if (size == 0) return 0;
  const auto specs =
      bpfsamp::events::parse_specs({reinterpret_cast<const char*>(data) + 1, size - 1});
  if (!specs) return 0;
  static std::vector<bpfsamp::events::Resolver> resolvers(machines.begin(), machines.end());
  for (const bpfsamp::events::Spec& spec : *specs) {
    const auto again = bpfsamp::events::parse_specs(spec.text);
    if (!again || again->size() != 1 || again->front().head != spec.head) abort();
    // A uprobe would open whatever file it names.
    if (data[0] >= resolvers.size() || bpfsamp::events::split_prefix(spec.head).prefix == "uprobe")
      continue;
    const auto events = resolvers[data[0]].resolve(spec);
    if (events ? events->empty() || events->front().counters.empty()
               : events.error().cause.empty()) {
      abort();
    }
  }
  return 0;
}
