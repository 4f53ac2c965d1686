#include "uploader/servers/servers.hpp"

#include <algorithm>

#include "uploader/comet/comet_server.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/mlflow/mlflow_server.hpp"

namespace waypost::uploader {

using store::ServerKind;

std::unique_ptr<TrackingServer> configured_server(ServerKind kind, const store::Settings& settings,
                                                  ServerUse use) {
  if (kind == ServerKind::comet) {
    return std::make_unique<CometServer>(settings, use == ServerUse::requests
                                                       ? CometServer::Key::required
                                                       : CometServer::Key::optional);
  }
  auto server = std::make_unique<MlflowServer>();
  if (use == ServerUse::requests && server->base_url.empty()) {
    throw Error(ErrorKind::invalid,
                "MLflow's address is not set; give it as in MLFLOW_TRACKING_URI=http://HOST:5000");
  }
  return server;
}

ServerKind kind_of(const LedgerState& ledger) {
  return ledger.value(ledger_key::server_name) == name_of(ServerKind::mlflow) ? ServerKind::mlflow
                                                                              : ServerKind::comet;
}

ServerTraits traits_of(const LedgerState& ledger) {
  return kind_of(ledger) == ServerKind::mlflow ? mlflow_traits() : comet_traits();
}

LedgerChoice LedgerChoice::configured(const std::string& kind) {
  const store::Settings settings;
  std::optional<ServerKind> chosen = store::chosen_server_kind(kind);
  if (!chosen && !settings.get("comet", "api_key").empty()) chosen = ServerKind::comet;
  return {chosen,
          configured_server(chosen.value_or(ServerKind::comet), settings, ServerUse::planning)->id,
          chosen == ServerKind::mlflow && !store::get_env("MLFLOW_TRACKING_URI").empty()};
}

std::string LedgerChoice::stamp() const {
  return concat(id, kind ? name_of(*kind) : "", is_exact ? "!" : "");
}

std::vector<std::string> LedgerChoice::candidates(const store::Experiment& experiment) const {
  std::vector<std::string> ids = servers_of(experiment);
  if (std::ranges::count(ids, id) > 0) return {id};
  if (is_exact) return {};
  std::erase_if(ids, [&](const std::string& other) {
    return kind && kind_of(read_ledger(experiment, other)) != kind;
  });
  return ids;
}

}  // namespace waypost::uploader
