#include "uploader/mlflow/mlflow_server.hpp"

#include <algorithm>
#include <limits>

#include <openssl/evp.h>

#include "store/base/hash.hpp"
#include "store/config/destination.hpp"
#include "uploader/mlflow/mlflow_metadata.hpp"
#include "uploader/net/json_fields.hpp"
#include "uploader/net/url.hpp"

namespace waypost::uploader {
namespace {

std::string to_base64(const std::string& text) {
  std::string coded((4 * ((text.size() + 2) / 3)) + 1, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(coded.data()),
                  reinterpret_cast<const unsigned char*>(text.data()),
                  static_cast<int>(text.size()));
  coded.pop_back();
  return coded;
}

/// Reads a variable whose value goes into a header.
std::string header_variable(const char* name) {
  std::string value(store::trim(store::get_env(name)));
  if (store::escape_controls(value) == value) return value;
  throw Error(ErrorKind::invalid, concat(name, " has a control character; give one line of text"));
}

bool flag_variable(const char* name) {
  return store::parse_flag(name, store::get_env(name)).value_or(false);
}

}  // namespace

ServerTraits mlflow_traits() {
  return {.name = "MLflow",
          .limits = {.batch_parameters = 100,
                     .points_kept = std::numeric_limits<std::size_t>::max() / 2,
                     .live_items_a_minute = 0},
          .takes_text_points = false,
          .metadata_items = mlflow_metadata_items};
}

TransportOptions MlflowServer::configure_transport(const store::Settings& /*settings*/) {
  if (flag_variable("MLFLOW_TRACKING_AWS_SIGV4") ||
      !store::get_env("MLFLOW_TRACKING_AUTH").empty()) {
    throw Error(ErrorKind::invalid,
                "Waypost cannot log in as MLFLOW_TRACKING_AWS_SIGV4 or MLFLOW_TRACKING_AUTH asks; "
                "unset it, and give a token or a password");
  }
  TransportOptions options(origin);
  options.request_timeout =
      store::seconds_variable("MLFLOW_HTTP_REQUEST_TIMEOUT").value_or(std::chrono::seconds(30));
  options.checks_certificate = !flag_variable("MLFLOW_TRACKING_INSECURE_TLS");
  options.ca_setting = "MLFLOW_TRACKING_SERVER_CERT_PATH";
  options.trust_also(options.ca_setting, store::get_env(options.ca_setting.c_str()));
  options.client_certificate = store::get_env("MLFLOW_TRACKING_CLIENT_CERT_PATH");
  return options;
}

MlflowServer::MlflowServer(const std::string& uri)
    : TrackingServer(mlflow_traits()),
      workspace(header_variable("MLFLOW_WORKSPACE")),
      default_experiment_id(store::get_env("MLFLOW_EXPERIMENT_ID")) {
  const std::optional<Address> address = parse_address(std::string(store::trim(uri)));
  if (!address && !uri.empty()) {
    throw Error(ErrorKind::invalid,
                "MLFLOW_TRACKING_URI is not the address of a server; write it like "
                "http://HOST:5000, and for a folder or a database start `mlflow server` on it");
  }
  origin = address ? address->origin : name;
  if (address) base_url = origin + address->path;
  // One host may serve several MLflows under different paths, each with several workspaces.
  id = store::content_hash(concat("mlflow ", base_url, " ", workspace)).substr(0, 12);
  default_placement.project = store::get_env("MLFLOW_EXPERIMENT_NAME");
  if (default_experiment_id.empty()) default_experiment_id = "0";
  if (!workspace.empty()) headers_.push_back("X-MLFLOW-WORKSPACE: " + workspace);
  const std::string root = address ? address->root : "";
  const std::size_t start = root.find("//") + 2;
  const std::size_t end = root.rfind('@');
  add_credentials(end == std::string::npos ? "" : percent_decode(root.substr(start, end - start)));
}

void MlflowServer::add_credentials(std::string login) {
  const std::string user = store::mlflow_credential("MLFLOW_TRACKING_USERNAME");
  const std::string password = store::mlflow_credential("MLFLOW_TRACKING_PASSWORD");
  const std::string token = header_variable("MLFLOW_TRACKING_TOKEN");
  if (login.empty() && !user.empty() && !password.empty()) login = concat(user, ":", password);
  if (!login.empty()) {
    headers_.push_back("Authorization: Basic " + to_base64(login));
  } else if (!token.empty()) {
    headers_.push_back("Authorization: Bearer " + token);
  }
  secrets_ = {to_base64(login), token, login.substr(login.find(':') + 1)};
  std::erase(secrets_, "");
}

Host MlflowServer::host() const {
  return {origin, [this](const HttpReply& reply) { return interpret(reply); }};
}

HttpRequest MlflowServer::get(std::string_view route) const {
  return {.url = concat(base_url, "api/", route), .headers = headers_};
}

HttpRequest MlflowServer::post(std::string_view call, std::string json) const {
  HttpRequest request = get(concat("2.0/mlflow/", call));
  request.method = HttpRequest::Method::post;
  request.headers.emplace_back("Content-Type: application/json");
  request.body = std::move(json);
  return request;
}

Task<RequestResult> MlflowServer::send(Client& client, HttpRequest request) const {
  return client.send_with_retry_limit(std::move(request),
                                      post("experiments/search", R"({"max_results":1})"), 10);
}

RequestResult MlflowServer::interpret(const HttpReply& reply) const {
  using Outcome = RequestResult::Outcome;
  RequestResult result = classify_reply(reply);
  if (reply.status == 0) {
    result.reason = sanitize(result.reason);
    return result;
  }
  const std::string type = reply.header("content-type");
  const std::string code = text_field(result.body, "error_code");
  std::string message = text_field(result.body, "message") + text_field(result.body, "detail");
  if (result.is_accepted() && type.starts_with("text/html")) {
    result.outcome = Outcome::unknown;
    message = "a web page came instead of MLflow's reply; is a proxy asking for a login?";
  } else if (result.is_accepted()) {
    // An artifact's text is not to be parsed, even if it happens to be JSON.
    if (!type.starts_with("application/json")) result.body = reply.body;
    return result;
  }
  if (reply.status >= 300 && reply.status < 400)
    message = "a redirect, which is not followed; set MLFLOW_TRACKING_URI to where it leads";
  result.reason = concat("HTTP ", reply.status, message.empty() ? "" : ": ", sanitize(message));
  result.already_exists = code == "RESOURCE_ALREADY_EXISTS";
  // MLflow answers 400 also where the request's content is not at fault: with this code for a
  // failure of its database, and with these words for a run that has been deleted.
  if (code == "BAD_REQUEST") result.outcome = Outcome::unknown;
  result.blames_run = message.find("must be in") != std::string::npos &&
                      message.find("'active'") != std::string::npos;
  if (reply.status == 401) {
    result.abort_reason = concat(origin, " does not accept the credentials; check ",
                                 "MLFLOW_TRACKING_USERNAME and _PASSWORD, or _TOKEN");
  } else if (reply.status == 403 && reply.body.starts_with("Invalid Host header")) {
    result.abort_reason = concat(origin, " does not answer to that host name; start it with the ",
                                 "name in MLFLOW_SERVER_ALLOWED_HOSTS");
  }
  if (!result.abort_reason.empty()) result.outcome = Outcome::not_delivered;
  return result;
}

std::string MlflowServer::sanitize(std::string text) const {
  for (const std::string& secret : secrets_) {
    for (std::size_t at = text.find(secret); at != std::string::npos;
         at = text.find(secret, at + 3))
      text.replace(at, secret.size(), "***");
  }
  return store::escape_controls(store::trim(text).substr(0, 300));
}

}  // namespace waypost::uploader
