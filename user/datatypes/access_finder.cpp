#include "datatypes/access_finder.h"

#include <algorithm>

#include "base/time.h"
#include "datatypes/bits_used.h"
#include "datatypes/field_name.h"
#include "datatypes/pointer_flow.h"

namespace bpfsamp::datatypes {
namespace {

constexpr double kMaxCpuSeconds = 60;           // For all functions of a file.
constexpr uint64_t kLayoutSteps = 400'000'000;  // For one.

// An instruction that accesses memory.
struct Site {
  uint64_t address;
  uint8_t length;
  bool precedes_repeat;
  Direction direction;
  Value accessed;
  Use use;
};

std::vector<Site> sites_of(const FlowGraph& graph, const Flow& flow) {
  std::vector<Site> sites;
  const std::vector<Operation>& all = graph.operations();
  for (const FlowGraph::Block& block : graph.blocks()) {
    const std::span<const Operation> near = graph.operations_of(block);
    for (size_t i = 0; i < near.size(); ++i) {
      const Operation& operation = near[i];
      const size_t index = block.first + i;
      if (operation.direction == kNoAccess) continue;
      const bool is_update = operation.direction == kRead && is_stored_back(near, i);
      sites.push_back(
          {operation.address,
           operation.step.length,
           index + 1 < all.size() && all[index + 1].kind == Operation::Kind::kRepeat,
           is_update ? kReadWrite : operation.direction,
           flow.accessed[index],
           {operation.access_size, bits_used(near, std::span(flow.masks).subspan(block.first), i),
            operation.is_float}});
    }
  }
  sites.shrink_to_fit();
  return sites;
}

}  // namespace

struct AccessFinder::State {
  Program program;
  absl::flat_hash_map<const void*, std::vector<Site>> functions;  // By entry; sites by address.
  size_t bytes = 0;
  double cpu_seconds = 0;
  std::string problem;

  std::vector<Site> analyse(const EntryIndex::Function& function) {
    constexpr size_t kLibdwBytesPerFact = 256;
    program.layout.allow(kLayoutSteps);
    const FunctionFacts facts =
        FunctionFacts::read(function, program.index.lowest_code(), program.types, program.layout);
    const FlowGraph graph(program.image, facts.code, [&](const Operation& call) {
      return program.callee_of(call, facts).returns;
    });
    const std::optional<Flow> flow = follow_pointers(program, facts, graph);
    if (!flow) problem = "one of its functions is too large to follow";
    std::vector<Site> sites = flow ? sites_of(graph, *flow) : std::vector<Site>();
    bytes += sizeof(*functions.begin()) + (sites.size() * sizeof(Site)) +
             (facts.facts.size() * kLibdwBytesPerFact);
    return sites;
  }
};

AccessFinder::AccessFinder(const binary::ElfFile& elf, std::unique_ptr<binary::DwarfUnits> units)
    : state_(new State{{elf, std::move(units)}}) {}

AccessFinder::~AccessFinder() = default;

size_t AccessFinder::memory() const {
  const Program& program = state_->program;
  return state_->bytes + program.image.memory() + program.index.memory() + program.types.memory();
}

std::string AccessFinder::take_problem() {
  std::string problem = state_->program.index.take_problem();
  return problem.empty() ? std::exchange(state_->problem, {}) : problem;
}

Access AccessFinder::find(const binary::CodeFile& file, uint64_t address, size_t memory_limit) {
  State& state = *state_;
  EntryIndex& index = state.program.index;
  index.begin(file, memory_limit - std::min(memory_limit, memory() - index.memory()));
  const std::optional<EntryIndex::Function> function = index.function_at(address);
  if (!function) return {};
  auto known = state.functions.find(function->entry.addr);
  if (known == state.functions.end()) {
    if (memory() >= memory_limit || state.cpu_seconds > kMaxCpuSeconds) {
      state.problem = "its DWARF takes too much memory or time";
      return {};
    }
    const double start = thread_cpu_seconds();
    known = state.functions.emplace(function->entry.addr, state.analyse(*function)).first;
    state.cpu_seconds += thread_cpu_seconds() - start;
  }
  const auto after = std::ranges::upper_bound(known->second, address, {}, &Site::address);
  if (after == known->second.begin()) return {};
  const Site& site = after[-1];
  // A trap amid the repeats of a string instruction looks like one of the instruction before.
  if (address - site.address >= site.length || (address != site.address && site.precedes_repeat))
    return {};
  state.program.layout.allow(kLayoutSteps);
  Access access = name_access(state.program.types, state.program.layout, site.accessed, site.use);
  access.direction = site.direction;
  return access;
}

}  // namespace bpfsamp::datatypes
