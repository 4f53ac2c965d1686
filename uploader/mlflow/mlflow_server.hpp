// An MLflow tracking server as MLflow's own variables describe it: its address, the credentials,
// its limits, and what its replies mean. Start here for anything that is true of the server as a
// whole. What concerns one experiment is in mlflow_destination.cpp.
//
// No settings file in the current folder counts here, so a cloned repository cannot send the
// credentials elsewhere.
#pragma once

#include "store/base/environment.hpp"
#include "uploader/destination/destination.hpp"

namespace waypost::uploader {

/// The traits that hold for every MLflow server, without an id.
ServerTraits mlflow_traits();

struct MlflowServer : TrackingServer {
  /// `uri` may be empty for an object that makes no request. Throws `invalid` for a malformed
  /// address or credential, and the message shows neither.
  explicit MlflowServer(const std::string& uri = store::get_env("MLFLOW_TRACKING_URI"));

  [[nodiscard]] std::unique_ptr<Destination> destination(Client& client,
                                                         std::string key) const override;
  [[nodiscard]] Host host() const override;
  /// Reads MLflow's variables, and none of Comet's settings.
  TransportOptions configure_transport(const store::Settings& settings) override;

  /// `route` follows `api/`, as in `2.0/mlflow/runs/get?run_id=1`, and is already percent-coded.
  [[nodiscard]] HttpRequest get(std::string_view route) const;
  /// `call` follows `api/2.0/mlflow/`, as in `runs/update`.
  [[nodiscard]] HttpRequest post(std::string_view call, std::string json) const;
  /// Sends a request that is safe to repeat. One on which the server keeps failing while it answers
  /// others is given up, and aborts no upload.
  Task<RequestResult> send(Client& client, HttpRequest request) const;

  /// The address without a login. It ends in a slash.
  std::string base_url;
  /// `MLFLOW_WORKSPACE`, or empty.
  std::string workspace;
  /// The MLflow experiment for runs that name no project.
  std::string default_experiment_id;
  /// `SqlStore` or `FileStore` once the server has been asked, or empty if it does not say.
  mutable std::optional<std::string> store_type;

 private:
  /// `login` is the `USER:PASSWORD` in the address, or empty.
  void add_credentials(std::string login);
  [[nodiscard]] RequestResult interpret(const HttpReply& reply) const;
  /// Makes text from the server or from libcurl fit for a message: short, and without credentials.
  [[nodiscard]] std::string sanitize(std::string text) const;

  std::vector<std::string> headers_;
  std::vector<std::string> secrets_;
};

}  // namespace waypost::uploader
