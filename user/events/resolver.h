#pragma once

#include <optional>
#include <vector>

#include "base/result.h"
#include "events/hook_events.h"
#include "events/lookup.h"
#include "events/machine.h"
#include "events/spec.h"
#include "events/tracefs.h"

namespace bpfsamp::events {

// Decides what kind of event a spec is, and completes it with its terms and modifiers.
class Resolver {
 public:
  explicit Resolver(Machine& machine) : machine_(machine) {}

  // Several events only for a tracepoint glob.
  [[nodiscard]] Result<std::vector<Event>> resolve(Spec spec);

 private:
  Result<Candidates> find_unqualified(const Spec& spec);
  Result<Candidates> find_on_pmus(Spec& spec, const PmuList& pmus);
  Result<Candidates> find_generic(const GenericEvent& event);
  Result<Candidates> find_in_libpfm_syntax(const Spec& spec);
  Result<std::vector<Event>> resolve_tracepoints(const Spec& spec);
  Result<Event> resolve_uprobe(const Spec& spec);
  Result<Event> resolve_usdt(const Spec& spec);
  Result<Event> resolve_hook_event(const Spec& spec, const HookEvent& hook);
  Result<Event> complete_probes(const Spec& spec, const std::string& path,
                                const std::vector<uint64_t>& offsets);
  Result<Event> complete(const Spec& spec, Candidates candidates);
  Unexpected explain_unknown(const Spec& spec);
  const Result<Tracefs>& tracefs();
  bool tracefs_lacks(const std::string& system);

  Machine& machine_;
  std::optional<Result<Tracefs>> tracefs_;
};

}  // namespace bpfsamp::events
