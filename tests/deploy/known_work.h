#pragma once

#include <functional>
#include <string>

#include "serve/http.h"

// The programs and queries that every way of running the server is checked with.
namespace bpfsamp::test {

// Its content belongs in a guest's /opt/known_work.
[[nodiscard]] std::string known_work_folder();
inline const std::string kKnownQueries = "/opt/known_work/queries.toml";

// The page that `fetch` gives, with all that has happened so far.
[[nodiscard]] Metrics whole_metrics(const std::function<std::string()>& fetch);

// Runs the work through the guest's shell, beside a server with those queries. Each kind of event
// must have its true count, and each kind of code its name.
void expect_known_work(const std::function<std::string(const std::string&)>& shell,
                       const std::function<Metrics()>& scrape);

// The work must still be on this page after the server has been restarted.
inline const std::string kKeptWork = "/?query=clock&seconds=3600&host=node-1";
void expect_kept_work(const std::string& html);

// The pages that the programs' own code touched, of 20 a run, under these labels.
[[nodiscard]] double touched_pages(const Metrics& page, Labels labels);

}  // namespace bpfsamp::test
