#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/read/logged_files.hpp"
#include "uploader/comet/comet_server.hpp"
#include "uploader/net/network.hpp"

// Comet's requests, as its Python SDK 3.59.1 sends them.
namespace waypost::uploader {

inline constexpr std::int64_t key_exists_code = 90999;

inline constexpr std::string_view image_type = "image";
using store::git_patch_type;

struct Asset {
  /// With its id, which stays the same for life.
  store::FileAttributes label;
  /// Counts an experiment's images.
  std::size_t figure = 0;
};

/// The parameters that describe a file, in an upload and in an archive alike.
store::Json asset_parameters(const Asset& asset);

/// What the server said when the experiment was registered or joined.
struct RemoteRunInfo {
  std::string web_address;
  bool allows_multipart = false;
  std::uint64_t image_bytes_max = 0;
  std::uint64_t asset_bytes_max = 0;
  std::int64_t last_output_offset = 0;
};

/// The requests about one experiment.
class CometRequests {
 public:
  CometRequests(const CometServer& destination, std::string key);

  [[nodiscard]] HttpRequest add_run(const std::string& project, const std::string& workspace,
                                    bool offline) const;
  [[nodiscard]] HttpRequest get_run() const;
  /// Takes the reply to either of those, which the writing requests need. False if the reply is
  /// not Comet's.
  bool accept_handshake(const store::Json& reply);
  [[nodiscard]] const RemoteRunInfo& terms() const { return terms_; }

  [[nodiscard]] HttpRequest status(bool is_alive, bool offline) const;
  [[nodiscard]] HttpRequest recorded_times(std::optional<std::int64_t> start_ms,
                                           std::int64_t end_ms) const;
  [[nodiscard]] HttpRequest crash(const std::string& error, bool has_crashed) const;

  /// `values` are JSON objects with commas between.
  [[nodiscard]] HttpRequest metrics(std::string_view values) const;
  [[nodiscard]] HttpRequest parameters(const store::Json& entries) const;
  [[nodiscard]] HttpRequest output(const store::Json& lines, const std::string& context) const;
  [[nodiscard]] HttpRequest other(const std::string& name, const store::Json& value) const;
  [[nodiscard]] HttpRequest tags(const store::Json& names) const;
  /// `route` is below the server's root. The key is added to the body.
  [[nodiscard]] HttpRequest write(std::string_view route, store::Json body) const;

  /// The caller adds the `body` or `content`.
  [[nodiscard]] HttpRequest file(const Asset& asset) const;
  [[nodiscard]] HttpRequest link(const Asset& asset, const std::string& uri) const;
  [[nodiscard]] HttpRequest start_parts(const Asset& asset, std::size_t count) const;
  /// With no `etags`, it gives the upload up.
  [[nodiscard]] HttpRequest finish_parts(const Asset& asset, const store::Json& request_id,
                                         const std::vector<std::string>& etags,
                                         std::uint64_t bytes) const;

  /// `what` is such as `metadata` or `metrics/summary`.
  [[nodiscard]] HttpRequest read(std::string_view what) const;
  [[nodiscard]] HttpRequest read_metric(std::string_view name) const;
  [[nodiscard]] HttpRequest read_asset(std::string_view id) const;
  /// Needs no experiment, so it shows whether the API key is good.
  [[nodiscard]] HttpRequest read_workspaces() const;

 private:
  [[nodiscard]] HttpRequest get(std::string url) const;
  [[nodiscard]] HttpRequest post(std::string url, std::string body) const;
  /// To the client API, with the API key in the body too.
  [[nodiscard]] HttpRequest post_signed(std::string_view route, store::Json body) const;
  [[nodiscard]] HttpRequest post_compressed(std::string url, std::string body) const;
  [[nodiscard]] store::Json upload_parameters(const Asset& asset) const;

  const CometServer* destination_;
  std::string key_;
  store::Json run_id_;
  store::Json project_id_;
  RemoteRunInfo terms_;
};

}  // namespace waypost::uploader
