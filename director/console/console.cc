// There are no cookies: each call carries its pass in a header, which another site can neither read nor have a
// browser add. Names that are not ours are refused besides, against DNS rebinding.
#include "director/console/console.h"

#include <absl/strings/match.h>
#include <absl/time/clock.h>
#include <google/protobuf/util/json_util.h>
#include <httplib.h>

#include <thread>

#include "director/console/calls.h"
#include "director/console/metrics.h"
#include "director/console/web_files.h"
#include "enterprise/console_pass.h"
#include "platform/system.h"
#include "platform/text.h"
#include "rpc/gate.h"

namespace dbe {
namespace {

using httplib::Request;
using httplib::Response;

constexpr size_t kMaxRequestBytes = 1 << 20;
constexpr char kPolicy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'";

void Tell(int status, const std::string& message, Response& response) {
  response.status = status;
  response.set_content(message + "\n", "text/plain; charset=utf-8");
}

void Answer(const StatusOr<std::string>& body, const char* type, Response& response) {
  if (body.ok()) return response.set_content(*body, type);
  Tell(absl::IsAborted(body.status())       ? 409
       : absl::IsUnavailable(body.status()) ? 503
                                            : 400,
       Message(body.status()), response);
}

class HttpConsole final : public Console {
 public:
  HttpConsole(const ConfigKeeper& keeper, OrderedCaching& caching, Secret owner_token)
      : keeper_(keeper), config_(keeper.current()), owner_token_(std::move(owner_token)), calls_(keeper, caching) {}

  ~HttpConsole() override {
    if (!thread_.joinable()) return;
    server_->stop();
  }

  Status Listen(const Endpoint& endpoint) {
    const ListenConfig& listen = config_->director.listen;
    const std::string client_ca = listen.client_ca.value_or("").string();
    server_ = listen.tls ? std::make_unique<httplib::SSLServer>(listen.tls->certificate.string().c_str(),
                                                                listen.tls->key.string().c_str(),
                                                                listen.client_ca ? client_ca.c_str() : nullptr)
                         : std::make_unique<httplib::Server>();
    server_->set_socket_options(AllowRebinding)
        .set_keep_alive_max_count(1)
        .set_keep_alive_timeout(2)
        .set_payload_max_length(kMaxRequestBytes);
    server_->set_default_headers({{"Content-Security-Policy", kPolicy},
                                  {"X-Content-Type-Options", "nosniff"},
                                  {"Cache-Control", "no-store"},
                                  {"Referrer-Policy", "same-origin"}});
    // Before any body is read.
    server_->set_pre_routing_handler([this](const Request& request, Response& response) {
      using Outcome = httplib::Server::HandlerResponse;
      return Admit(request, response) ? Outcome::Unhandled : Outcome::Handled;
    });
    AddRoutes();
    if (!server_->bind_to_port(endpoint.host, endpoint.port))
      return Refused("the console cannot listen on {}; is another program there?", endpoint.ToString());
    thread_ = std::jthread([this] { server_->listen_after_bind(); });
    // Until then it would miss an order to stop.
    while (!server_->is_running()) absl::SleepFor(absl::Milliseconds(1));
    return Ok();
  }

 private:
  // With TLS, the certificate vouches for the name.
  bool IsOurName(const std::string& authority) const {
    const StatusOr<Endpoint> with_port = Endpoint::Parse(authority);
    const std::string name = Lower(with_port.ok() ? with_port->host : authority);
    return config_->director.listen.tls || Network::Parse(name).ok() || name == "localhost" ||
           name == Lower(HostName()) || name == Lower(config_->director.console.value_or(Endpoint()).host);
  }

  bool Admit(const Request& request, Response& response) const {
    if (request.method == "GET" && request.path == "/healthz") return true;
    const std::string host = request.get_header_value("Host");
    const std::string origin = request.get_header_value("Origin");
    const std::string authorization = request.get_header_value("Authorization");
    Caller caller;
    caller.key =
        absl::StartsWithIgnoreCase(authorization, "Bearer ") ? authorization.substr(authorization.find(' ') + 1) : "";
    const bool is_metrics = request.path == "/metrics";
    const auto opens = [&] {
      if (caller.Presents(owner_token_) || (is_metrics && caller.Presents(config_->director.metrics_key))) return true;
      return IsValidPass(owner_token_, request.path == "/api/sign-in" ? PassKind::kLink : PassKind::kSession,
                         caller.key);
    };
    if (!(is_metrics || IsOurName(host)) ||
        !(origin.empty() || origin == "http://" + host || origin == "https://" + host)) {
      Tell(403, "open the console by its address, or by the name in `console`", response);
    } else if ((is_metrics || request.method != "GET") && !opens()) {
      response.set_header("WWW-Authenticate", "Bearer");
      Tell(401,
           is_metrics ? "give `metrics_key` or the owner token as a bearer token"
                      : "sign in with the link that `dbenterprise console` prints",
           response);
    } else if (request.has_header("Transfer-Encoding") || request.has_header("Content-Encoding")) {
      Tell(411, "a request must give its plain length", response);
    } else {
      return true;
    }
    LogWarning("console: refused {} with status {}", request.remote_addr, response.status);
    return false;
  }

  StatusOr<std::string> Call(const std::string& name, const std::string& body) {
    if (name == "sign-in") {
      DBE_ASSIGN(const std::string pass, IssuePass(owner_token_, PassKind::kSession));
      return fmt::format(R"({{"pass":"{}"}})", pass);
    }
    pb::ConsoleRequest request;
    if (!google::protobuf::util::JsonStringToMessage(body, &request).ok()) return Invalid("the request is malformed");
    return calls_.Answer(name, request);
  }

  void AddRoutes() {
    server_->Get("/healthz", [this](const Request&, Response& response) {
      const bool healthy = RunFolder(*config_).AllAreHealthy();
      Tell(healthy ? 200 : 503, healthy ? "ok" : "unhealthy; see `dbenterprise status`", response);
    });
    server_->Get("/metrics", [this](const Request&, Response& response) {
      Answer(Metrics(*keeper_.current()), "text/plain; version=0.0.4; charset=utf-8", response);
    });
    server_->Post("/api/([a-z-]{1,20})", [this](const Request& request, Response& response) {
      Answer(Call(request.matches[1], request.body), "application/json", response);
    });
    static const std::map<std::string, std::string> kTypes = {{".html", "text/html; charset=utf-8"},
                                                              {".css", "text/css"},
                                                              {".js", "text/javascript"},
                                                              {".svg", "image/svg+xml"}};
    for (const WebFile& file : WebFiles()) {
      server_->Get(file.name == "index.html" ? "/" : "/" + file.name, [file](const Request&, Response& response) {
        response.set_content(file.text, kTypes.at(Path(file.name).extension().string()));
      });
    }
  }

  const ConfigKeeper& keeper_;
  const std::shared_ptr<const Config> config_;  // For what cannot change while the director runs.
  const Secret owner_token_;
  ConsoleCalls calls_;
  std::unique_ptr<httplib::Server> server_;
  std::jthread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<Console>> Console::Start(const ConfigKeeper& keeper, OrderedCaching& caching) {
  const std::shared_ptr<const Config> config = keeper.current();
  DBE_ASSIGN(Secret owner_token, RunFolder(*config).OwnerToken());
  auto console = std::make_unique<HttpConsole>(keeper, caching, std::move(owner_token));
  DBE_TRY(console->Listen(config->director.console.value_or(Endpoint())));
  return console;
}

}  // namespace dbe
