#include "serve/http_server.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <poll.h>

#include <algorithm>
#include <map>

#include "base/shared_library.h"

#define MHD(name) LIBRARY_FUNCTION(library, MHD_##name)

namespace bpfsamp::serve {
namespace {

constexpr size_t kMaxClients = 64;
constexpr size_t kMaxUnsentBytes = 32 * kMiB;
constexpr size_t kRequestBytes = size_t{16} << 10;  // For the request line and all headers.
constexpr unsigned kIdleSeconds = 90;               // Keeps a scraper's connection between scrapes.

struct Client {
  int socket = -1;
  uint64_t request = 0;  // Ascends with the time of its latest request, or else of its arrival.
  size_t unsent_bytes = 0;
  bool has_headers = false;
  bool waiting = false;
  bool dismissed = false;
};

}  // namespace

struct HttpServer::State {
  SharedLibrary library;
  Handler handler;
  MHD_Daemon* daemon = nullptr;
  std::map<MHD_Connection*, Client> clients;
  uint64_t last_request = 0;
  bool resumed = false;

  // Hangs up on the stalest clients that have some weight, until the total is within the limit.
  template <typename Weight>
  void make_room(size_t limit, const Client& newcomer, Weight weight) {
    while (true) {
      size_t total = 0;
      Client* stalest = nullptr;
      for (auto& [connection, client] : clients) {
        if (client.dismissed || weight(client) == 0) continue;
        total += weight(client);
        if (client.waiting || &client == &newcomer) continue;
        if (stalest == nullptr || client.request < stalest->request) stalest = &client;
      }
      if (total <= limit || stalest == nullptr) return;
      stalest->dismissed = true;
      shutdown(stalest->socket, SHUT_RDWR);
    }
  }

  MHD_Result send(MHD_Connection* connection, Response response) {
    Client& client = clients.at(connection);
    client.unsent_bytes = response.body.size();
    make_room(kMaxUnsentBytes, client, [](const Client& each) { return each.unsent_bytes; });
    MHD_Response* message = MHD(create_response_from_buffer)(
        response.body.size(), response.body.data(), MHD_RESPMEM_MUST_COPY);
    if (message == nullptr) return MHD_NO;
    response.headers.insert(response.headers.end(), {{"Content-Type", response.type},
                                                     {"X-Content-Type-Options", "nosniff"},
                                                     {"Cache-Control", "no-store"}});
    for (const auto& [name, value] : response.headers) {
      MHD(add_response_header)(message, name.c_str(), value.c_str());
    }
    const MHD_Result queued = MHD(queue_response)(connection, response.status, message);
    MHD(destroy_response)(message);
    return queued;
  }

  std::string header(MHD_Connection* connection, const char* name) const {
    const char* value = MHD(lookup_connection_value)(connection, MHD_HEADER_KIND, name);
    return value != nullptr ? value : "";
  }

  MHD_Result check_headers(MHD_Connection* connection, std::string_view method) {
    if (method != "GET" && method != "HEAD") {
      return send(connection, {.status = MHD_HTTP_METHOD_NOT_ALLOWED,
                               .body = "only GET and HEAD are served\n",
                               .headers = {{"Allow", "GET, HEAD"}}});
    }
    if (!header(connection, "Transfer-Encoding").empty() ||
        header(connection, "Content-Length").find_first_not_of('0') != std::string::npos) {
      return send(connection, {413, "a request cannot have a body\n"});
    }
    return MHD_YES;
  }

  // Called when the headers are in, and again when the request is complete.
  MHD_Result handle(MHD_Connection* connection, const char* path, const char* method) {
    Client& client = clients.at(connection);
    if (!std::exchange(client.has_headers, true)) return check_headers(connection, method);
    if (client.unsent_bytes > 0) return MHD_YES;
    client.request = ++last_request;
    Request request{
        client.request, path, {}, header(connection, "Host"), header(connection, "Authorization")};
    const auto add_parameter = [](void* list, MHD_ValueKind, const char* name, const char* value) {
      static_cast<NamedValues*>(list)->emplace_back(name, value != nullptr ? value : "");
      return MHD_YES;
    };
    MHD(get_connection_values)(connection, MHD_GET_ARGUMENT_KIND, add_parameter,
                               &request.parameters);
    if (std::optional<Response> response = handler(request)) {
      return send(connection, std::move(*response));
    }
    client.waiting = true;
    MHD(suspend_connection)(connection);
    return MHD_YES;
  }

  void resume(MHD_Connection* connection, Response response) {
    clients.at(connection).waiting = false;
    send(connection, std::move(response));
    MHD(resume_connection)(connection);
    resumed = true;
  }

  auto find_waiting(uint64_t request) {
    return std::ranges::find_if(clients, [request](const auto& entry) {
      return entry.second.waiting && entry.second.request == request;
    });
  }

  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* /*body*/,
                               size_t* /*body_size*/, void** context) {
    *context = self;
    return static_cast<State*>(self)->handle(connection, path, method);
  }

  static void on_request_end(void* self, MHD_Connection* connection, void** /*context*/,
                             MHD_RequestTerminationCode /*why*/) {
    Client& client = static_cast<State*>(self)->clients.at(connection);
    client.has_headers = false;
    client.unsent_bytes = 0;
  }

  static void on_connection(void* self, MHD_Connection* connection, void** /*context*/,
                            MHD_ConnectionNotificationCode what) {
    State& state = *static_cast<State*>(self);
    if (what == MHD_CONNECTION_NOTIFY_CLOSED) {
      state.clients.erase(connection);
      return;
    }
    const SharedLibrary& library = state.library;
    Client& client = state.clients[connection] = {
        MHD(get_connection_info)(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        ++state.last_request};
    state.make_room(kMaxClients, client, [](const Client& each) { return each.waiting ? 0 : 1; });
  }
};

HttpServer::HttpServer(std::unique_ptr<State> state) : state_(std::move(state)) {}

Result<std::unique_ptr<HttpServer>> HttpServer::start(const Fd& listener,
                                                      const ListenSettings& settings,
                                                      Handler handler) {
  const SharedLibrary library = TRY(SharedLibrary::open("libmicrohttpd.so.12", "libmicrohttpd12"));
  auto state = std::make_unique<State>(library, std::move(handler));
  unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME;
  std::vector<MHD_OptionItem> options = {{MHD_OPTION_CONNECTION_MEMORY_LIMIT, kRequestBytes},
                                         {MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds}};
  Fd own_listener(fcntl(listener.get(), F_DUPFD_CLOEXEC, 0));
  if (own_listener.valid()) options.push_back({MHD_OPTION_LISTEN_SOCKET, own_listener.get()});
  if (listener.valid() && !own_listener.valid()) return system_failure("cannot serve HTTP");
  if (!listener.valid()) flags |= MHD_USE_NO_LISTEN_SOCKET;
  const bool uses_tls = !settings.certificate.empty();
  if (uses_tls) {
    flags |= MHD_USE_TLS;
    const auto add_text = [&options](MHD_OPTION option, const char* text) {
      options.push_back({option, 0, const_cast<char*>(text)});
    };
    add_text(MHD_OPTION_HTTPS_MEM_CERT, settings.certificate.c_str());
    add_text(MHD_OPTION_HTTPS_MEM_KEY, settings.key.c_str());
    add_text(MHD_OPTION_HTTPS_PRIORITIES, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2");
  }
  options.push_back({MHD_OPTION_END});
  state->daemon = MHD(start_daemon)(
      flags, 0, nullptr, nullptr, &State::on_request, state.get(), MHD_OPTION_NOTIFY_CONNECTION,
      &State::on_connection, state.get(), MHD_OPTION_NOTIFY_COMPLETED, &State::on_request_end,
      state.get(), MHD_OPTION_ARRAY, options.data(), MHD_OPTION_END);
  // The library closes it from here on, even if it did not start.
  std::ignore = own_listener.release();
  if (state->daemon != nullptr)
    return std::unique_ptr<HttpServer>(new HttpServer(std::move(state)));
  if (!uses_tls) return system_failure("cannot serve HTTP");
  return mistake("TLS does not start with --tls-cert and --tls-key",
                 "give a certificate and its own key, both in PEM form and without a password");
}

HttpServer::~HttpServer() {
  for (const auto& [connection, client] : state_->clients) {
    if (client.waiting) state_->resume(connection, {MHD_HTTP_SERVICE_UNAVAILABLE, "stopping\n"});
  }
  const SharedLibrary& library = state_->library;
  MHD(stop_daemon)(state_->daemon);
}

int HttpServer::poll_fd() const {
  const SharedLibrary& library = state_->library;
  return MHD(get_daemon_info)(state_->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

uint64_t HttpServer::patience_ns() const {
  if (state_->resumed) return 0;
  const SharedLibrary& library = state_->library;
  MHD_UNSIGNED_LONG_LONG milliseconds = 1000ULL * kIdleSeconds;
  MHD(get_timeout)(state_->daemon, &milliseconds);
  return milliseconds * 1'000'000;
}

void HttpServer::run() {
  const SharedLibrary& library = state_->library;
  state_->resumed = false;
  MHD(run)(state_->daemon);
}

void HttpServer::answer(uint64_t request, Response response) {
  const auto entry = state_->find_waiting(request);
  if (entry != state_->clients.end()) state_->resume(entry->first, std::move(response));
}

bool HttpServer::client_left(uint64_t request) const {
  const auto entry = state_->find_waiting(request);
  if (entry == state_->clients.end()) return true;
  pollfd hang_up{entry->second.socket, POLLRDHUP};
  return poll(&hang_up, 1, 0) > 0;
}

bool HttpServer::is_sending() const {
  return std::ranges::any_of(state_->clients,
                             [](const auto& entry) { return entry.second.unsent_bytes > 0; });
}

}  // namespace bpfsamp::serve

#undef MHD
