// The input is a formula, which may name itself and two others.
#include <cstdint>
#include <cstdlib>

#include "metrics/binder.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace bpfsamp;
  static events::Machine machine = events::Machine::open({"GenuineIntel-6-1C-2"}).value();
  const std::vector<metrics::Definition> definitions = {
      {{.name = "m", .formula = {reinterpret_cast<const char*>(data), size}}},
      {{.name = "a", .formula = "cycles / duration_time"}},
      {{.name = "b", .formula = "m + a"}}};
  metrics::Binder binder(machine, definitions, size % 2 == 0);
  const auto bound = binder.bind_any(definitions[0]);
  if (!bound) return 0;
  std::vector<double> values;
  binder.formulas.evaluate(std::vector<double>(binder.inputs.size(), 3), values);
  if (bound->node >= values.size()) std::abort();
  return 0;
}
