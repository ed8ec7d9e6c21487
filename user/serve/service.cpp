#include "serve/service.h"

#include <malloc.h>
#include <poll.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/log.h"
#include "base/socket_address.h"
#include "base/time.h"
#include "serve/access.h"

namespace bpfsamp::serve {
namespace {

constexpr uint64_t kMillisecondNs = 1'000'000;
constexpr uint64_t kLongestSleepNs = 5000 * kMillisecondNs;
constexpr uint64_t kTrimEveryNs = 59'000 * kMillisecondNs;
constexpr uint64_t kPullStartNs = 1000 * kMillisecondNs;
constexpr uint64_t kFarewellNs = 2000 * kMillisecondNs;
constexpr uint64_t kFarewellStepNs = 100 * kMillisecondNs;

void wait_for(const std::vector<int>& fds, uint64_t until_ns) {
  const uint64_t wait_ns = until_ns - std::min(until_ns, monotonic_ns());
  std::vector<pollfd> sources;
  sources.reserve(fds.size());
  for (const int fd : fds) sources.push_back({fd, POLLIN});
  poll(sources.data(), sources.size(),
       static_cast<int>((wait_ns + kMillisecondNs - 1) / kMillisecondNs));
}

// One configuration serves hosts of many kinds, so a query that this one cannot run is skipped.
// Gives those, with the reason; fails for any other error, and if none is left.
Result<std::vector<SkippedQuery>> try_each(
    std::vector<QuerySettings>& queries,
    const std::function<Status(const QuerySettings&)>& attempt) {
  std::vector<SkippedQuery> skipped;
  std::vector<QuerySettings> kept;
  for (QuerySettings& query : queries) {
    if (const Status status = attempt(query); status) {
      kept.push_back(std::move(query));
    } else if (status.error().is_unsupported) {
      skipped.push_back({query.name, query.only_counts, about_query(query.name, status.error())});
    } else {
      return Unexpected(about_query(query.name, status.error()));
    }
  }
  if (kept.empty()) return Unexpected(skipped.front().why);
  queries = std::move(kept);
  return skipped;
}

}  // namespace

void SkippedQuery::warn() const {
  log::warning(
      fmt::format("skipping {}{}", name.empty() && only_counts ? "the counts: " : "", why.cause));
}

Result<std::vector<SkippedQuery>> Service::check(Settings settings) {
  TRY(check_exposure(settings));
  std::vector<SkippedQuery> skipped = TRY(try_each(settings.queries, LiveQuery::check));
  TRY(HttpServer::start(Fd(), settings.listen, nullptr));
  if (!settings.push.url.empty())
    TRY(exporting::PushClient::create(settings.push, settings.insecure));
  return skipped;
}

Status Service::apply(Settings settings) {
  TRY(check(settings));
  std::unique_ptr<exporting::PushClient> push_client;
  if (!settings.push.url.empty())
    push_client = TRY(exporting::PushClient::create(settings.push, settings.insecure));
  Fd listener;
  if (!http_ || settings.listen.address != settings_.listen.address) {
    const SocketAddress address = TRY(SocketAddress::parse(settings.listen.address));
    listener = TRY(address.listen());
  }
  std::unique_ptr<HttpServer> http;
  if (!http_ || settings.listen != settings_.listen) {
    http = TRY(HttpServer::start(listener.valid() ? listener : listener_, settings.listen,
                                 [this](const Request& request) { return handle(request); }));
  }
  if (!shared_) return Unexpected(shared_.error());
  std::unique_ptr<StoreThread> store = TRY(history_.prepare(settings.store));
  std::vector<std::unique_ptr<LiveQuery>> prepared;
  skipped_ = TRY(try_each(settings.queries, [&](const QuerySettings& wanted) -> Status {
    prepared.push_back(TRY(prepare_query(wanted)));
    return {};
  }));

  // Nothing fails from here on.
  for (const SkippedQuery& query : skipped_) query.warn();
  if (push_queue_) catch_up();
  for (const auto& query : queries_) push(*query);
  answer_waiters(UINT64_MAX);
  history_.configure(settings.store, std::move(store));
  replace_queries(settings.queries, std::move(prepared));
  if (http && http_) {
    refuse_pulls(nullptr, "the address or the certificate changed");
    finish_sending();
  }
  settings_ = std::move(settings);
  if (push_client) {
    if (!push_queue_) push_queue_.emplace();
    push_queue_->configure(std::move(push_client), settings_.push.queue_bytes,
                           settings_.store.folder);
  } else {
    push_queue_.reset();
  }
  next_push_ns_ = monotonic_ns() + settings_.push.interval.count();
  for (const auto& query : queries_) {
    query->series().set_max_series(settings_.max_series);
    query->windows().end_window();  // For its notes.
  }
  if (start_unix_ns_ == 0) start_unix_ns_ = unix_ns();
  if (listener.valid()) listener_ = std::move(listener);
  if (http) {
    http_ = std::move(http);
    log::note(fmt::format("serving on {}://{}", settings_.listen.key.empty() ? "http" : "https",
                          SocketAddress::of(listener_).text()));
  }
  return {};
}

// Null if the running query of that name stays.
Result<std::unique_ptr<LiveQuery>> Service::prepare_query(const QuerySettings& wanted) {
  const bool unchanged = std::ranges::any_of(queries_, [&wanted](const auto& query) {
    return query->settings().is_version_of(wanted) && query->settings().as_typed == wanted.as_typed;
  });
  if (unchanged) return nullptr;
  return LiveQuery::prepare(wanted, *shared_, std::bind_front(&Service::on_window, this));
}

void Service::replace_queries(const std::vector<QuerySettings>& wanted,
                              std::vector<std::unique_ptr<LiveQuery>> prepared) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto earlier = std::ranges::find_if(queries_, [&](const auto& query) {
      return query && query->settings().is_version_of(wanted[i]);
    });
    if (earlier == queries_.end()) {
      prepared[i]->begin(nullptr);
    } else if (std::unique_ptr<LiveQuery> query = std::move(*earlier); !prepared[i]) {
      prepared[i] = std::move(query);
    } else {
      prepared[i]->begin(query.get());
      push(*query);
      if (!prepared[i]->has_form_of(*query))
        refuse_pulls(query.get(), "the query's events, keys or hist changed");
    }
  }
  for (const auto& removed : std::exchange(queries_, std::move(prepared))) {
    if (removed) retire(*removed);
  }
}

void Service::retire(LiveQuery& query) {
  query.finish();
  if (!query.settings().only_counts) history_.close_file(query.settings().name);
  push(query);
  std::erase_if(pulls_, [&](Pull& pull) {
    if (pull.is_of(query)) http_->answer(pull.request(), pull.finish());
    return pull.is_of(query);
  });
}

void Service::on_window(LiveQuery& query, const LiveQuery::Window& window) {
  history_.add(query.settings().name, window.profile);
  std::erase_if(pulls_, [&](Pull& pull) {
    const bool is_whole = pull.is_of(query) && pull.add(window);
    if (is_whole) http_->answer(pull.request(), pull.finish());
    return is_whole;
  });
  if (!push_queue_) return;
  Unpushed& unpushed = unpushed_of(query);
  unpushed.sum.merge(window.profile);
  if (window.number >= unpushed.last_window) push(query);
}

Service::Unpushed& Service::unpushed_of(const LiveQuery& query) {
  const QuerySettings& settings = query.settings();
  return unpushed_.try_emplace(settings.name, Unpushed{profile::Builder(settings.options.max_keys)})
      .first->second;
}

void Service::push(const LiveQuery& query) {
  if (query.settings().only_counts) return;
  auto unpushed = unpushed_.extract(query.settings().name);
  if (!unpushed) return;
  std::map<std::string, std::string> labels = settings_.push.labels;
  labels.emplace("instance", query.settings().options.query.host);
  labels.emplace("query", query.settings().name);
  const profile::Profile sum = std::move(unpushed.mapped().sum).finish();
  for (exporting::PushRequest& request : exporting::encode_push(sum, labels))
    push_queue_->add(std::move(request));
}

// Those of `query`, or of all if it is null. A shorter profile would pass for the one asked for.
void Service::refuse_pulls(const LiveQuery* query, const std::string& why) {
  std::erase_if(pulls_, [&](const Pull& pull) {
    if (query != nullptr && !pull.is_of(*query)) return false;
    http_->answer(pull.request(),
                  refusal(503, why + " while this profile was being taken; ask again"));
    return true;
  });
}

void Service::answer_waiters(uint64_t now) {
  std::erase_if(waiters_, [&](const Waiter& waiter) {
    const bool is_ready =
        now >= waiter.deadline_ns || std::ranges::all_of(waiter.windows, [](const auto& window) {
          return window.first->has_delivered(window.second);
        });
    if (!is_ready) return false;
    if (std::optional<Response> response = waiter.respond())
      http_->answer(waiter.request, std::move(*response));
    return true;
  });
}

void Service::deliver_until(const std::function<bool()>& is_done, uint64_t patience_ns) {
  std::vector<int> fds;
  for (const auto& query : queries_) fds.push_back(query->windows().poll_fd());
  for (const uint64_t until_ns = monotonic_ns() + patience_ns;
       !is_done() && monotonic_ns() < until_ns;) {
    wait_for(fds, until_ns);
    for (const auto& query : queries_) query->windows().deliver();
  }
}

// Waits for the windows that end now.
void Service::catch_up() {
  for (const auto& query : queries_) {
    const uint64_t number = query->windows().end_window();
    deliver_until([&] { return query->has_delivered(number); }, kNamingPatienceNs);
  }
}

void Service::step(int wake) {
  for (const auto& query : queries_) query->windows().deliver();
  const size_t earlier_pulls = pulls_.size();
  http_->run();
  // So that a profile has all that its client does once the server has answered another request.
  if (pulls_.size() > earlier_pulls) {
    deliver_until([this] { return std::ranges::none_of(pulls_, &Pull::is_starting); },
                  kPullStartNs);
  }
  const uint64_t now = monotonic_ns();
  const bool push_is_due = push_queue_ && now >= next_push_ns_;
  if (push_is_due) next_push_ns_ = now + settings_.push.interval.count();
  std::vector<int> fds = {http_->poll_fd(), wake};
  uint64_t until_ns = now + kLongestSleepNs;
  for (const auto& query : queries_) {
    query->follow_cgroup();
    if (!query->settings().only_counts) {
      const uint64_t room_ns = History::kLongestFileNs - history_.open_ns(query->settings().name);
      until_ns = std::min(until_ns, query->end_window_after(room_ns));
    }
    if (push_is_due && !query->settings().only_counts) {
      uint64_t& last = unpushed_of(*query).last_window;
      last = std::min(last, query->windows().end_window());
    }
    for (Pull& pull : pulls_) {
      if (pull.is_of(*query)) pull.end_if_due(*query);
    }
    fds.push_back(query->windows().poll_fd());
  }
  answer_waiters(now);
  history_.step();
  history_requests_.step(history_, *http_);
  fds.push_back(history_requests_.poll_fd());
  if (now >= next_trim_ns_) {
    malloc_trim(0);
    next_trim_ns_ = now + kTrimEveryNs;
  }
  until_ns = std::min(until_ns, now + std::min(kLongestSleepNs, http_->patience_ns()));
  if (push_queue_) until_ns = std::min(until_ns, next_push_ns_);
  for (const Pull& pull : pulls_) until_ns = std::min(until_ns, pull.due_ns());
  for (const Waiter& waiter : waiters_) until_ns = std::min(until_ns, waiter.deadline_ns);
  wait_for(fds, until_ns);
}

void Service::flush() {
  for (const auto& query : queries_) retire(*query);
  answer_waiters(UINT64_MAX);
  finish_sending();
}

void Service::finish_sending() {
  const uint64_t until_ns = monotonic_ns() + kFarewellNs;
  while ((http_->is_sending() || !history_requests_.empty()) && monotonic_ns() < until_ns) {
    history_requests_.step(history_, *http_);
    wait_for({http_->poll_fd(), history_requests_.poll_fd()},
             std::min(until_ns, monotonic_ns() + std::min(kFarewellStepNs, http_->patience_ns())));
    http_->run();
  }
  history_requests_.refuse_all(*http_, "the server is going away; ask again");
  // These came in meanwhile. The server turns them away as it ends.
  pulls_.clear();
  waiters_.clear();
}

bool Service::names_containers() const {
  return std::ranges::any_of(queries_, [](const auto& query) { return query->names_containers(); });
}

}  // namespace bpfsamp::serve
