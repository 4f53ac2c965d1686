#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/experiment.hpp"
#include "uploader/destination.hpp"
#include "uploader/network.hpp"

// Comet's requests, as its Python SDK 3.59.1 sends them. docs/comet.md lists them.
namespace waypost::uploader {

inline constexpr std::size_t batch_points_max = 1000;
/// Comet thins a series past this, so reading it back proves nothing about what is absent.
inline constexpr std::size_t points_kept_a_series = 15'000;

inline constexpr std::int64_t key_exists_code = 90999;
inline constexpr std::int64_t no_access_code = 90210;
inline constexpr std::int64_t asset_exists_code = 7000005;

/// The name on Comet: with `rankN/` before it for any rank but 0, and within 100 characters.
std::string metric_name_of(const store::SeriesKey& key);

/// Appends a point to the `values` of a metric batch.
class PointEncoder {
 public:
  explicit PointEncoder(const store::SeriesKey& key);
  void append(std::string& values, const store::Point& point) const;

 private:
  std::string opening_;
};

store::Json parameter_entry(std::span<const std::string> path, const store::Json& value,
                            std::int64_t time_ms);

struct Asset {
  /// 32 hex digits, which stay the same for life.
  std::string id{};
  std::string file_name;
  std::optional<std::int64_t> step{};
  /// The model that the file is part of, or empty.
  std::string model{};
};

/// The requests about one experiment.
class Protocol {
 public:
  Protocol(const Destination& destination, std::string key);

  [[nodiscard]] HttpRequest add_run(const std::string& project, const std::string& workspace,
                                    bool offline) const;
  [[nodiscard]] HttpRequest get_run() const;
  /// Takes the reply to either of those, which the requests below need. Returns the experiment's
  /// web address, or nothing if the reply is not Comet's.
  std::optional<std::string> accept_handshake(const store::Json& reply);

  [[nodiscard]] HttpRequest status(bool is_alive, bool offline) const;
  [[nodiscard]] HttpRequest recorded_times(std::optional<std::int64_t> start_ms,
                                           std::int64_t end_ms) const;
  [[nodiscard]] HttpRequest crash(const std::string& error, bool has_crashed) const;

  [[nodiscard]] HttpRequest metrics(std::string_view values) const;
  [[nodiscard]] HttpRequest parameters(const store::Json& entries) const;
  [[nodiscard]] HttpRequest other(const std::string& name, const store::Json& value) const;
  [[nodiscard]] HttpRequest tags(const store::Json& names) const;
  /// The caller adds the `body` or `file`.
  [[nodiscard]] HttpRequest asset(const Asset& asset) const;

  [[nodiscard]] HttpRequest read_metadata() const;
  [[nodiscard]] HttpRequest read_others() const;
  [[nodiscard]] HttpRequest read_metric(std::string_view name) const;

 private:
  [[nodiscard]] HttpRequest get(std::string url) const;
  [[nodiscard]] HttpRequest post(std::string url, std::string body) const;
  [[nodiscard]] HttpRequest post_batch(std::string_view kind, std::string_view values) const;

  const Destination* destination_;
  std::string key_;
  store::Json run_id_;
  store::Json project_id_;
};

}  // namespace waypost::uploader
