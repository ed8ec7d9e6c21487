#include "cli/serve_command.h"

#include <sys/stat.h>

#include <climits>
#include <deque>
#include <memory>

#include <fmt/format.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/time.h"
#include "base/token.h"
#include "cli/config_file.h"
#include "cli/sampling_options.h"
#include "plan/count_job.h"
#include "serve/daemon.h"
#include "serve/service.h"
#include "serve/service_manager.h"

namespace bpfsamp::cli {
namespace {

constexpr size_t kMaxQueries = 32;
constexpr size_t kMaxPushLabels = 16;  // Pyroscope admits 30, and up to 14 are ours.
constexpr size_t kKeysPerWindow = 50'000;

// The options that are not part of a query, as typed.
struct ServiceOptions {
  std::string listen;
  std::string tls_cert;
  std::string tls_key;
  std::string token_file;
  bool insecure = false;
  std::string max_series;
  std::string series_idle;
  std::string max_seconds;
  std::string max_profiles;
  std::string store_folder;
  std::string store_age;
  std::string store_size;
  std::string push;
  std::string push_interval;
  std::string push_timeout;
  std::string push_token_file;
  std::string push_user;
  std::string push_tenant;
  std::string push_ca;
  std::vector<std::string> push_labels;
  std::string push_queue_kib;

  std::vector<Option> describe() {
    const std::string http = "Serving";
    const std::string history = "History";
    const std::string store = "Pushing to Pyroscope";
    return {
        {"--listen", "HOST:PORT", "Where to serve (default: 127.0.0.1:9747)", http, &listen},
        {"--tls-cert", "FILE", "Serve HTTPS with this PEM certificate", http, &tls_cert},
        {"--tls-key", "FILE", "The certificate's key", http, &tls_key},
        {"--token-file", "FILE", "Answer only requests with this bearer token", http, &token_file},
        {"--insecure", "", "Allow plain text and no token beyond loopback", http, &insecure},
        {"--max-series", "N", "Label sets per query before [other] (default: 5000)", http,
         &max_series},
        {"--series-idle", "TIME", "Drop a series without samples (default: 10m)", http,
         &series_idle},
        {"--max-seconds", "TIME", "The longest profile to give (default: 300)", http, &max_seconds},
        {"--max-profiles", "N", "Profiles to take at one time (default: 8)", http, &max_profiles},
        {"--store", "DIR", "Keep profiles in this folder", history, &store_folder},
        {"--store-age", "TIME", "For how long (default: 7d)", history, &store_age},
        {"--store-size", "SIZE", "In how much room (default: 1GiB)", history, &store_size},
        {"--push", "URL", "Send profiles to this server", store, &push},
        {"--push-interval", "TIME", "How often (default: 15s)", store, &push_interval},
        {"--push-timeout", "TIME", "How long a request may take (default: 10s)", store,
         &push_timeout},
        {"--push-token-file", "FILE", "Send this bearer token", store, &push_token_file},
        {"--push-user", "NAME", "Send the token as this user's password", store, &push_user},
        {"--push-tenant", "NAME", "The value of X-Scope-OrgID", store, &push_tenant},
        {"--push-ca", "FILE", "Trust the certificates in this PEM file", store, &push_ca},
        {"--push-label", "NAME=VALUE", "Add a label; repeatable", store, &push_labels},
        {"--push-queue-kib", "KIB", "Unsent data to keep (default: 8192)", store, &push_queue_kib},
    };
  }
};

struct QueryOptions {
  SamplingOptions sampling;
  std::vector<std::string> counted;

  std::vector<Option> describe() {
    std::vector<Option> options = sampling.describe();
    options.insert(options.begin() + 1,
                   {"--count", "EVENT", "Event to count exactly, without sampling; repeatable",
                    options[0].group, &counted});
    return options;
  }
};

struct ServeOptions {
  QueryOptions query;
  ServiceOptions service;

  std::vector<Option> describe() {
    std::vector<Option> options = query.describe();
    for (Option& option : service.describe()) options.push_back(std::move(option));
    return options;
  }
};

Status set_time(std::chrono::nanoseconds& time, std::string_view name, const std::string& text) {
  if (text.empty()) return {};
  const Result<std::chrono::nanoseconds> parsed = parse_duration(text);
  if (!parsed)
    return mistake(fmt::format("{}: {}", name, parsed.error().cause), parsed.error().fix);
  time = *parsed;
  return {};
}

Result<exporting::PushSettings> parse_push(const ServiceOptions& typed) {
  exporting::PushSettings push{typed.push, typed.push_token_file, typed.push_user,
                               typed.push_tenant, typed.push_ca};
  if (!push.user.empty() && push.token_file.empty()) {
    return mistake("--push-user needs a password", "put it in --push-token-file");
  }
  TRY(set_time(push.interval, "--push-interval", typed.push_interval));
  TRY(set_time(push.timeout, "--push-timeout", typed.push_timeout));
  push.queue_bytes = TRY(count_option("--push-queue-kib", typed.push_queue_kib, 1 << 20,
                                      push.queue_bytes / 1024)) *
                     1024;
  for (const std::string_view label : typed.push_labels) {
    const size_t equals = label.find('=');
    const std::string name(trim(label.substr(0, equals)));
    if (equals == std::string_view::npos || exporting::label_name(name) != lower_case(name)) {
      return mistake(fmt::format("--push-label '{}' is not NAME=VALUE", label),
                     "a name has letters, digits and underscores, as in region=eu-west");
    }
    push.labels[name] = trim(label.substr(equals + 1));
  }
  if (push.labels.size() > kMaxPushLabels) {
    return mistake(fmt::format("--push-label is given more than {} times", kMaxPushLabels));
  }
  return push;
}

Result<serve::Settings> parse_service(const ServiceOptions& typed) {
  serve::Settings settings{.insecure = typed.insecure, .push = TRY(parse_push(typed))};
  if (!typed.listen.empty()) settings.listen.address = typed.listen;
  if (typed.tls_cert.empty() != typed.tls_key.empty()) {
    return mistake("TLS needs both --tls-cert and --tls-key");
  }
  if (!typed.tls_cert.empty()) {
    settings.listen.certificate = TRY(read_file(typed.tls_cert, kMiB));
    settings.listen.key = TRY(read_file(typed.tls_key, kMiB));
    if (settings.listen.certificate.empty()) return mistake(typed.tls_cert + " is empty");
  }
  if (!typed.token_file.empty()) settings.token = TRY(read_token(typed.token_file));
  settings.max_series =
      TRY(count_option("--max-series", typed.max_series, INT_MAX, settings.max_series));
  settings.max_profiles =
      TRY(count_option("--max-profiles", typed.max_profiles, 256, settings.max_profiles));
  settings.store.folder = typed.store_folder;
  if (typed.store_folder.empty() && !(typed.store_age + typed.store_size).empty())
    return mistake("--store-age and --store-size limit a store", "add --store DIR");
  TRY(set_time(settings.store.max_age, "--store-age", typed.store_age));
  if (!typed.store_size.empty())
    settings.store.max_bytes = TRY(serve::parse_store_size(typed.store_size));
  TRY(set_time(settings.series_idle, "--series-idle", typed.series_idle));
  TRY(set_time(settings.max_profile_time, "--max-seconds", typed.max_seconds));
  return settings;
}

// Later layers win. A rate replaces the one below it, whether that is a frequency or a period.
QueryOptions overlay(std::vector<QueryOptions> layers) {
  QueryOptions sum;
  for (QueryOptions& layer : layers) {
    if (!layer.sampling.frequency.empty() || !layer.sampling.period.empty())
      sum.sampling.frequency = sum.sampling.period = {};
    overlay_options(sum.describe(), layer.describe());
  }
  return sum;
}

// Metrics come from counts, unless the query needs samples.
Status add_query(const std::string& name, QueryOptions typed, bool may_only_count,
                 std::vector<serve::QuerySettings>& queries) {
  std::vector<std::string_view> keys(profile::kContainerKeys.begin(),
                                     profile::kContainerKeys.end());
  if (const events::HookEvent* event = typed.sampling.hook_event(); event && typed.counted.empty())
    keys.push_back(split(event->usual_keys, ',').front());
  Result<plan::Options> options = typed.sampling.parse(fmt::format("{}", fmt::join(keys, ",")));
  if (!options) return Unexpected(serve::about_query(name, options.error()));
  if (typed.sampling.max_keys.empty()) options->max_keys = kKeysPerWindow;
  options->continuous = true;
  serve::QuerySettings samples{valid_utf8(name), *options, spell_options(typed.describe())};
  const bool counts = !typed.counted.empty() ||
                      (!options->metrics.empty() && plan::CountJob::keys_of(options->query));
  if (counts) samples.options.metrics.clear();
  if (!counts || !may_only_count || !options->events.empty()) queries.push_back(samples);
  options->events = typed.counted;
  if (counts) queries.push_back({samples.name, std::move(*options), samples.as_typed, true});
  return {};
}

// The command line wins over a query's table, and that over the top of the file.
Result<serve::Settings> load_settings(ServeOptions& command_line, const std::string& config,
                                      serve::WatchedFiles& files) {
  ServeOptions file;
  std::deque<std::pair<std::string, QueryOptions>> queries;
  if (!config.empty()) {
    TRY(read_config_file(config, file.describe(), "query", [&queries](const std::string& name) {
      return queries.emplace_back(name, QueryOptions{}).second.describe();
    }));
  }
  if (queries.empty()) queries.emplace_back();
  if (queries.size() > kMaxQueries) {
    return mistake(fmt::format("{} has more than the limit of {} queries", config, kMaxQueries));
  }
  overlay_options(file.service.describe(), command_line.service.describe());
  for (const std::string& path :
       {file.service.tls_cert, file.service.tls_key, file.service.token_file, file.service.push_ca})
    files.add(path);
  serve::Settings settings = TRY(parse_service(file.service));
  for (const auto& [name, table] : queries) {
    const bool may_only_count = !table.counted.empty() || !table.sampling.metrics.empty();
    TRY(add_query(name, overlay({file.query, table, command_line.query}), may_only_count,
                  settings.queries));
  }
  return settings;
}

struct ServeCall {
  ServeOptions options;
  std::string config;
  std::string optional_config;
  std::string reload;
  bool check = false;

  Result<serve::Settings> load(serve::WatchedFiles& files) {
    const std::string& path = config.empty() ? optional_config : config;
    files.add(path);
    // A link that leads nowhere, or a folder that cannot be searched, is still an error.
    struct stat status{};
    const bool is_absent = config.empty() && lstat(path.c_str(), &status) != 0 && errno == ENOENT;
    return load_settings(options, is_absent ? "" : path, files);
  }

  Result<int> run() {
    if (!config.empty() && !optional_config.empty())
      return mistake("there is one configuration file", "give --config or --optional-config");
    if (!reload.empty()) {
      if (check) return mistake("--reload does not go with --check", "check first, then reload");
      TRY(serve::request_reload(TRY(count_option("--reload", reload, INT_MAX, 0))));
      return 0;
    }
    if (!check) {
      TRY(serve::run_daemon(std::bind_front(&ServeCall::load, this)));
      return 0;
    }
    serve::WatchedFiles files;
    for (const serve::SkippedQuery& query : TRY(serve::Service::check(TRY(load(files)))))
      query.warn();
    log::note("the configuration is valid");
    return 0;
  }
};

}  // namespace

Command serve_command() {
  const auto call = std::make_shared<ServeCall>();
  std::vector<Option> options = call->options.describe();
  const std::string group = "Configuration";
  options.push_back({"--config", "FILE", "Read options and named queries from a TOML file", group,
                     &call->config});
  options.push_back({"--optional-config", "FILE", "The same, but the file need not exist yet",
                     group, &call->optional_config});
  options.push_back(
      {"--reload", "PID", "Have that server reload; fail if it cannot", group, &call->reload});
  options.push_back({"--check", "", "Check the configuration and exit", group, &call->check});
  return {.name = "serve",
          .summary = "Sample for ever; export to Prometheus and to profile stores",
          .options = std::move(options),
          .examples = {"bpfsamp serve", "bpfsamp serve --pod 'shop/*' --by container,sym",
                       "bpfsamp serve -M ipc,topdown", "bpfsamp serve --push http://localhost:4040",
                       "bpfsamp serve --config /etc/bpfsamp/bpfsamp.toml --check"},
          .run = [call] { return call->run(); }};
}

}  // namespace bpfsamp::cli
