#include <algorithm>

#include <fmt/format.h>

#include "base/time.h"
#include "serve/access.h"
#include "serve/own_cost.h"
#include "serve/service.h"

namespace bpfsamp::serve {
namespace {

constexpr std::chrono::seconds kDefaultProfileTime{30};  // As in Go's own servers.
constexpr size_t kMostWaiters = 64;

}  // namespace

std::optional<Response> Service::handle(const Request& request) {
  if (request.path == "/healthz") return Response{.body = "ok\n"};
  if (std::optional<Response> refused = refuse_access(request, settings_)) return refused;
  if (request.path == "/metrics") return when_fresh(request, nullptr, [this] { return metrics(); });
  if (request.path != "/" && request.path != "/debug/pprof/profile") {
    return refusal(404, "there are /, /metrics, /debug/pprof/profile and /healthz");
  }
  Result<std::optional<Response>> response = profile_or_page(request);
  return response ? std::move(*response) : refusal(response.error());
}

// Waits for the stacks of one query up to now, or else for the totals of all.
std::optional<Response> Service::when_fresh(const Request& request, const LiveQuery* only,
                                            Responder respond) {
  if (waiters_.size() == kMostWaiters) return respond();
  Waiter waiter{request.id, {}, monotonic_ns() + kNamingPatienceNs, std::move(respond)};
  for (const auto& query : queries_) {
    if (only == nullptr || only == query.get())
      waiter.windows.emplace_back(query.get(), query->refresh(only != nullptr));
  }
  waiters_.push_back(std::move(waiter));
  return std::nullopt;
}

// The first that fits: two queries may have sampled the same work, so they are never added up.
Result<LiveQuery*> Service::query_for(const Selection& selection) {
  std::vector<std::string> offered;
  for (const auto& query : queries_) {
    if (query->settings().only_counts) continue;
    const std::string& name = query->settings().name;
    for (const std::string& event : query->events()) {
      if ((selection.query.empty() || selection.query == name) &&
          (selection.event.empty() || selection.event == event)) {
        return query.get();
      }
      offered.push_back(name.empty() ? "event=" + event
                                     : fmt::format("query={}&event={}", name, event));
    }
  }
  if (offered.empty())
    return mistake("no query samples, so there are no profiles", "give a query an event");
  return mistake("that query or event is not being sampled",
                 fmt::format("there is {}", fmt::join(offered, ", ")));
}

Result<std::optional<Response>> Service::profile_or_page(const Request& request) {
  HistoryQuestion question{.is_for_page = request.path == "/",
                           .selection = TRY(Selection::parse(request.parameters)),
                           .base = TRY(Selection::parse_base(request.parameters))};
  if (question.base && !question.is_for_page)
    return mistake("only / compares", "ask for each side, and give one to pprof's -diff_base");
  if (question.is_for_page || question.selection.has_span())
    return ask_history(request, std::move(question));
  return begin_pull(request, std::move(question.selection));
}

Result<std::optional<Response>> Service::begin_pull(const Request& request, Selection selection) {
  if (selection.duration.count() == 0) {
    selection.duration =
        std::min<std::chrono::nanoseconds>(kDefaultProfileTime, settings_.max_profile_time);
  }
  if (selection.duration > settings_.max_profile_time) {
    return mistake(
        fmt::format("seconds is above the limit of {}", settings_.max_profile_time.count() / 1e9),
        "ask for less, or raise --max-seconds");
  }
  LiveQuery& query = *TRY(query_for(selection));
  if (pulls_.size() >= settings_.max_profiles) {
    std::erase_if(pulls_, [this](const Pull& pull) {
      if (!http_->client_left(pull.request())) return false;
      http_->answer(pull.request(), refusal(503, "another request took this one's place"));
      return true;
    });
  }
  if (pulls_.size() >= settings_.max_profiles) {
    Response busy =
        refusal(429, fmt::format("{} profiles are being taken already; try again later, "
                                 "or raise --max-profiles",
                                 pulls_.size()));
    busy.headers.emplace_back("Retry-After", "5");
    return busy;
  }
  pulls_.emplace_back(request.id, query, std::move(selection));
  return std::nullopt;
}

Result<std::optional<Response>> Service::ask_history(const Request& request,
                                                     HistoryQuestion question) {
  const std::chrono::nanoseconds in_memory(History::kInMemoryNs + History::kLongestFileNs);
  if (!history_.has_store() &&
      question.selection.duration > std::chrono::ceil<std::chrono::minutes>(in_memory))
    return mistake("without a store, only the last five to six minutes are kept",
                   "ask for fewer seconds, or start serve with --store DIR");
  const std::string& asked = question.selection.query;
  const Result<LiveQuery*> query = query_for(question.selection);
  // A query that was removed can still be asked for by name.
  const bool is_live = std::ranges::any_of(
      queries_, [&](const auto& each) { return each->settings().name == asked; });
  if (!query && (asked.empty() || is_live || history_.contents({asked}).is_empty()))
    return Unexpected(query.error());
  question.offered = question.queries = {query ? (*query)->settings().name : asked};
  for (bool is_first = true; const auto& each : queries_) {
    if (each->settings().only_counts) continue;
    const std::string& name = each->settings().name;
    if (name != question.offered[0]) question.offered.push_back(name);
    // The first query goes on from the time before queries had names.
    if (std::exchange(is_first, false) && name == question.offered[0] && !name.empty())
      question.queries.insert(question.queries.begin(), "");
  }
  const auto enqueue = [this, id = request.id, question] {
    return history_requests_.add(id, question);
  };
  return query ? when_fresh(request, *query, enqueue) : enqueue();
}

Response Service::metrics() {
  constexpr auto kGauge = prometheus::MetricType::Gauge;
  exporting::MetricsPage page;
  const sampler::Shared::Cost shared = shared_->cost();
  uint64_t kernel_bytes = shared.kernel_bytes;
  size_t series = 0;
  // A series goes only after one scrape has shown its last value, and another shows it as gone
  // before it can start again from zero.
  const uint64_t now = monotonic_ns();
  const uint64_t idle_since_ns =
      std::min(last_scrape_ns_, now - std::min<uint64_t>(now, settings_.series_idle.count()));
  const auto add_state = [&page](const std::string& name, bool only_counts, double state) {
    exporting::MetricLabels labels = {{"kind", only_counts ? "counts" : "samples"}};
    if (!name.empty()) labels.push_back({"query", name});
    page.add({"bpfsamp_query_up", "0 for a query that this host cannot run.", kGauge},
             std::move(labels), state);
  };
  for (const auto& query : queries_) {
    query->series().drop_idle_since(idle_since_ns);
    query->series().write(page);
    query->write_metrics(page);
    add_state(query->settings().name, query->settings().only_counts, 1);
    series += query->series().size();
    kernel_bytes += query->kernel_bytes();
  }
  for (const SkippedQuery& query : skipped_) add_state(query.name, query.only_counts, 0);
  last_scrape_ns_ = monotonic_ns();
  page.add({"bpfsamp_series", "Label sets that count towards --max-series.", kGauge}, {}, series);
  page.add({"bpfsamp_kernel_memory_bytes", "The size of the BPF maps.", kGauge}, {}, kernel_bytes);
  page.add(
      {"bpfsamp_config_last_reload_successful", "0 while an older configuration runs.", kGauge}, {},
      config_is_current_ ? 1 : 0);
  history_.write_metrics(page);
  if (push_queue_) push_queue_->write(page);
  write_process_metrics(page, start_unix_ns_, shared);
  return {.body = page.text(), .type = "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace bpfsamp::serve
