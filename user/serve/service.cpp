#include "serve/service.h"

#include <malloc.h>
#include <poll.h>

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/log.h"
#include "base/socket_address.h"
#include "base/time.h"
#include "formats/pprof.h"
#include "serve/access.h"

namespace bpfsamp::serve {
namespace {

constexpr uint64_t kMillisecondNs = 1'000'000;
constexpr uint64_t kLongestSleepNs = 5000 * kMillisecondNs;
constexpr uint64_t kLongestWindowNs = 30'000 * kMillisecondNs;
constexpr uint64_t kShortestScrapeWindowNs = 100 * kMillisecondNs;
constexpr uint64_t kTrimEveryNs = 10'000 * kMillisecondNs;
constexpr uint64_t kFarewellNs = 2000 * kMillisecondNs;

void wait_for(const HttpServer& http, int wake, uint64_t until_ns) {
  const uint64_t wait_ns =
      std::min(http.patience_ns(), until_ns - std::min(until_ns, monotonic_ns()));
  std::array<pollfd, 2> sources = {{{http.poll_fd(), POLLIN}, {wake, POLLIN}}};
  poll(sources.data(), sources.size(),
       static_cast<int>((wait_ns + kMillisecondNs - 1) / kMillisecondNs));
}

template <typename T>
Result<T> for_query(const QuerySettings& query, Result<T> result) {
  if (!result) result.error() = about_query(query.name, result.error());
  return result;
}

}  // namespace

Status Service::check(const Settings& settings) {
  TRY(check_exposure(settings));
  for (const QuerySettings& query : settings.queries)
    TRY(for_query(query, LiveQuery::check(query)));
  TRY(HttpServer::start(Fd(), settings.listen, nullptr));
  if (!settings.push.url.empty())
    TRY(exporting::PushClient::create(settings.push, settings.insecure));
  return {};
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
  std::vector<std::unique_ptr<LiveQuery>> started;
  for (const QuerySettings& query : settings.queries) {
    const bool unchanged = std::ranges::any_of(feeds_, [&query](const Feed& feed) {
      const QuerySettings& running = feed.query->settings();
      return running.name == query.name && running.as_typed == query.as_typed;
    });
    started.push_back(unchanged ? nullptr : TRY(for_query(query, LiveQuery::start(query))));
  }

  // Nothing fails from here on.
  if (http && http_) {
    for (Feed& feed : feeds_) take(feed);
    answer_pulls(nullptr, UINT64_MAX);
    finish_sending();
  }
  for (Feed& feed : feeds_) push(feed);
  replace_queries(settings.queries, std::move(started));
  settings_ = std::move(settings);
  if (push_client) {
    if (!push_queue_) push_queue_.emplace();
    push_queue_->configure(std::move(push_client), settings_.push.queue_bytes);
  } else {
    push_queue_.reset();
  }
  next_push_ns_ = monotonic_ns() + settings_.push.interval.count();
  for (Feed& feed : feeds_) {
    feed.query->series().set_max_series(settings_.max_series);
    take(feed);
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

// `started` is null where the running query of that name stays.
void Service::replace_queries(const std::vector<QuerySettings>& wanted,
                              std::vector<std::unique_ptr<LiveQuery>> started) {
  for (Feed& feed : feeds_) {
    const auto heir = std::ranges::find(wanted, feed.query->settings().name, &QuerySettings::name);
    if (heir == wanted.end()) {
      retire(feed);
    } else if (std::unique_ptr<LiveQuery>& query = started[heir - wanted.begin()]; query) {
      query->take_over_from(*feed.query);
      retire(feed);
      query->inherit(*feed.query);
    } else {
      query = std::move(feed.query);
    }
  }
  feeds_.clear();
  for (std::unique_ptr<LiveQuery>& query : started) feeds_.push_back({std::move(query)});
}

void Service::retire(Feed& feed) {
  feed.query->sampler().stop();
  push(feed);
  answer_pulls(feed.query.get(), UINT64_MAX);
}

void Service::take(Feed& feed) {
  const profile::Profile window = feed.query->take();
  for (Pull& pull : pulls_) {
    if (pull.query == feed.query.get()) pull.sum.merge(pull.selection.apply(window));
  }
  if (push_queue_) {
    if (!feed.unpushed) feed.unpushed.emplace(feed.query->settings().options.max_keys);
    feed.unpushed->merge(window);
  }
}

// However often clients ask, the cost of taking windows stays bounded.
void Service::refresh(Feed& feed) {
  if (monotonic_ns() - feed.query->last_take_ns() > kShortestScrapeWindowNs) take(feed);
}

void Service::push(Feed& feed) {
  take(feed);
  if (!feed.unpushed) return;
  std::map<std::string, std::string> labels = settings_.push.labels;
  labels.emplace("instance", this_host_name());
  labels.emplace("query", feed.query->settings().name);
  const profile::Profile sum = (*std::exchange(feed.unpushed, std::nullopt)).finish();
  for (exporting::PushRequest& request : exporting::encode_push(sum, labels))
    push_queue_->add(std::move(request));
}

// Those of `query`, or of all if it is null.
void Service::answer_pulls(const LiveQuery* query, uint64_t due_ns) {
  std::erase_if(pulls_, [&](Pull& pull) {
    if ((query != nullptr && pull.query != query) || pull.end_ns > due_ns) return false;
    http_->answer(pull.request,
                  {.body = formats::to_pprof(std::move(pull.sum).finish()),
                   .type = "application/octet-stream",
                   .headers = {{"Content-Disposition", "attachment; filename=\"profile.pb.gz\""}}});
    return true;
  });
}

void Service::step(int wake) {
  http_->run();
  const uint64_t now = monotonic_ns();
  const bool push_is_due = push_queue_ && now >= next_push_ns_;
  if (push_is_due) next_push_ns_ = now + settings_.push.interval.count();
  for (Feed& feed : feeds_) {
    LiveQuery& query = *feed.query;
    if (query.cgroup_is_new()) {
      take(feed);
      query.follow_cgroup();
    }
    const bool pull_is_due = std::ranges::any_of(
        pulls_, [&](const Pull& pull) { return pull.query == &query && pull.end_ns <= now; });
    if (push_is_due) {
      push(feed);
    } else if (pull_is_due || now - query.last_take_ns() > kLongestWindowNs ||
               query.sampler().progress().wants_take) {
      take(feed);
    }
  }
  answer_pulls(nullptr, now);
  if (now >= next_trim_ns_) {
    malloc_trim(0);
    next_trim_ns_ = now + kTrimEveryNs;
  }
  uint64_t until_ns = std::min(now + kLongestSleepNs, push_queue_ ? next_push_ns_ : UINT64_MAX);
  for (const Pull& pull : pulls_) until_ns = std::min(until_ns, pull.end_ns);
  wait_for(*http_, wake, until_ns);
}

void Service::flush() {
  for (Feed& feed : feeds_) retire(feed);
  finish_sending();
}

void Service::finish_sending() {
  const uint64_t until_ns = monotonic_ns() + kFarewellNs;
  while (http_->is_sending() && monotonic_ns() < until_ns) {
    wait_for(*http_, -1, until_ns);
    http_->run();
  }
  // These came in meanwhile. The server turns them away as it ends.
  pulls_.clear();
}

bool Service::names_containers() const {
  return std::ranges::any_of(feeds_,
                             [](const Feed& feed) { return feed.query->names_containers(); });
}

}  // namespace bpfsamp::serve
