// Builds Comet's HTTP requests as its Python SDK 3.59.1 sends them. Every route is here, except
// those for topics, which are in the table of metadata_encoding.cpp, and those for artifacts, which
// are in comet_registry.cpp.
#pragma once

#include <string>
#include <vector>

#include "uploader/comet/comet_server.hpp"

namespace waypost::uploader {

/// Returns the parameters that describe a file, in an upload and in an archive alike.
Json asset_parameters(const Asset& asset);

/// The requests about one experiment. The server must outlive this object.
class CometRequests {
 public:
  CometRequests(const CometServer& server, std::string key);
  [[nodiscard]] const CometServer& server() const { return *server_; }
  [[nodiscard]] const std::string& key() const { return key_; }

  /// Sends a write that is safe to repeat. Its tries are limited, so that one request on which
  /// Comet chokes aborts no upload.
  Task<RequestResult> send_write(Client& client, HttpRequest request) const {
    return client.send_with_retry_limit(std::move(request), read("metadata"), 5);
  }

  /// Creates the run.
  [[nodiscard]] HttpRequest add_run(const Placement& placement, bool offline) const;
  /// Joins the run.
  [[nodiscard]] HttpRequest get_run() const;
  /// Takes the reply to creating or joining, which has ids that the writing requests need. Returns
  /// false if the reply is not Comet's.
  bool accept_registration(const Json& reply);
  [[nodiscard]] const RemoteRunInfo& info() const { return info_; }

  [[nodiscard]] HttpRequest status(bool is_alive, bool offline) const;
  /// Takes the reply to `status`, which says when the next is wanted.
  void accept_status(const Json& reply);
  [[nodiscard]] HttpRequest mark_not_throttled() const;
  [[nodiscard]] HttpRequest recorded_times(const RunEnd& end) const;
  [[nodiscard]] HttpRequest crash(const std::string& error, bool has_crashed) const;

  /// `values` are JSON objects with commas between.
  [[nodiscard]] HttpRequest metrics(std::string_view values) const;
  [[nodiscard]] HttpRequest output(const std::vector<OutputLine>& lines,
                                   const std::string& context) const;
  /// Takes one item, or any number of parameters.
  [[nodiscard]] HttpRequest metadata(std::span<const MetadataItem> items) const;

  /// The caller adds the `body` or `content`.
  [[nodiscard]] HttpRequest file(const Asset& asset) const;
  [[nodiscard]] HttpRequest link(const Asset& asset, const std::string& uri) const;
  [[nodiscard]] bool takes_in_parts(const OutgoingFile& file) const;
  [[nodiscard]] HttpRequest start_parts(const OutgoingFile& file, std::size_t count) const;
  /// With no `etags`, this gives the upload up.
  [[nodiscard]] HttpRequest finish_parts(const OutgoingFile& file, const Json& request_id,
                                         const std::vector<std::string>& etags) const;

  /// `what` is such as `metadata` or `metrics/summary`.
  [[nodiscard]] HttpRequest read(std::string_view what) const;
  [[nodiscard]] HttpRequest read_metric(std::string_view name) const;
  /// Servers before 3.20.60 refuse this one.
  [[nodiscard]] HttpRequest read_all_metrics() const;
  [[nodiscard]] HttpRequest read_assets() const;
  [[nodiscard]] HttpRequest read_asset(std::string_view id) const;
  /// This read needs no experiment, so it shows whether the API key is good.
  [[nodiscard]] HttpRequest read_workspaces() const;

  /// `route` is below the server's root. The experiment's key is added to the body.
  [[nodiscard]] HttpRequest write(std::string_view route, Json body) const;
  /// `route` is below the root of the REST API. Parameters that are null are left out.
  [[nodiscard]] HttpRequest query(std::string_view route, const Json& parameters) const;

 private:
  [[nodiscard]] HttpRequest get(std::string url) const;
  [[nodiscard]] HttpRequest post(std::string url, std::string body) const;
  /// Posts to the SDK's own API, which wants the API key in the body too.
  [[nodiscard]] HttpRequest post_signed(std::string_view route, Json body) const;
  [[nodiscard]] HttpRequest post_compressed(std::string url, std::string body) const;
  [[nodiscard]] Json upload_parameters(const Asset& asset) const;

  const CometServer* server_;
  std::string key_;
  Json run_id_;
  Json project_id_;
  bool allows_multipart_ = false;
  RemoteRunInfo info_;
};

}  // namespace waypost::uploader
