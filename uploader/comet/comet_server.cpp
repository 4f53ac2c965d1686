#include "uploader/comet/comet_server.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <openssl/evp.h>
#include <waypost/error.hpp>

#include "store/base/hash.hpp"
#include "store/base/json.hpp"
#include "store/base/text.hpp"
#include "uploader/comet/folder_settings.hpp"
#include "uploader/comet/metadata_encoding.hpp"
#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {
namespace {

// Values of `sdk_error_code`.
constexpr std::int64_t unknown_api_key = 90212;
constexpr std::int64_t key_exists = 90999;
constexpr std::int64_t asset_exists = 7000005;
constexpr std::int64_t image_exists = 7000006;
/// The run has all the images, texts, histograms, models, curves, notebooks, embeddings or videos
/// that it may have.
constexpr std::array<std::int64_t, 8> limit_codes{7000001, 7000012, 7000013, 7000014,
                                                  7000015, 7000016, 7000017, 7000018};
/// The run or its workspace is gone or full, the key may not write to it, or the client is too old.
constexpr std::array<std::int64_t, 8> run_codes{90210,   90211,   90219,   90501,
                                                7000008, 7000011, 7000020, 7000023};

std::optional<Duration> timeout_of(const store::Settings& settings, std::string_view key) {
  const std::string text = settings.get("comet_timeout", key);
  if (text.empty()) return std::nullopt;
  const auto seconds = store::parse_number<double>(text);
  if (!seconds || std::isnan(*seconds) || *seconds <= 0 || *seconds > 86'400) {
    throw Error(ErrorKind::invalid,
                concat(store::variable_name("comet_timeout", key), " is ", store::in_quotes(text),
                       "; give a number of seconds up to a day"));
  }
  return Duration(static_cast<std::int64_t>(std::ceil(*seconds * 1000)));
}

/// Comet's own header has fractions of a second, and outranks the standard one.
std::optional<Duration> wait_asked_in(const HttpReply& reply) {
  const double seconds =
      store::parse_number<double>(reply.header("retry-after-custom")).value_or(0);
  if (seconds > 0) return Duration(std::llround(std::ceil(std::min(seconds, 86'400.0) * 1000)));
  // Comet counts its rates by the minute.
  return reply.status == 429 ? reply.retry_after.value_or(std::chrono::minutes(1))
                             : reply.retry_after;
}

[[noreturn]] void refuse_key(std::string_view reason) {
  throw Error(ErrorKind::invalid, concat("the API key ", reason, "; copy it from Comet again"));
}

std::string checked_api_key(const store::Settings& settings, CometServer::Key need) {
  std::string key = settings.get("comet", "api_key");
  if (key.empty() && need == CometServer::Key::optional) return key;
  if (key.empty()) {
    throw Error(ErrorKind::invalid,
                "there is no API key; run `waypost login`, or set COMET_API_KEY");
  }
  if (!std::ranges::all_of(key,
                           [](char character) { return character > ' ' && character < 0x7F; })) {
    refuse_key("has a space or another character that API keys never have");
  }
  if (std::ranges::count(key, '*') > 1) refuse_key("has more than one '*'");
  if (key.ends_with('*')) key.pop_back();
  if (key.empty() || key.starts_with('*')) refuse_key("lacks its first part");
  return key;
}

/// A key of a self-hosted Comet ends in `*` and its address, as base64 of JSON.
std::string address_in(const std::string& key) {
  const std::size_t star = key.find('*');
  if (star == std::string::npos) return {};
  std::string encoded = key.substr(star + 1);
  encoded.append((4 - (encoded.size() % 4)) % 4, '=');
  std::string decoded(encoded.size(), '\0');
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(decoded.data()),
                  reinterpret_cast<const unsigned char*>(encoded.data()),
                  static_cast<int>(encoded.size()));
  try {
    return store::parse_json(decoded.substr(0, decoded.find('\0'))).value("baseUrl", "");
  } catch (const std::exception&) {
    refuse_key("has a part after '*' that cannot be read");
  }
}

Address split_address(const std::string& address) {
  if (const std::optional<Address> parts = parse_address(address)) return *parts;
  throw Error(ErrorKind::invalid,
              "Comet's address, from COMET_URL_OVERRIDE or the API key, is "
              "not a URL; write it like https://HOST/clientlib/");
}

std::string origin_or_empty(const std::string& url) {
  return parse_address(url).value_or(Address()).origin;
}

ServerLimits limits_of(const store::Settings& settings) {
  ServerLimits limits;
  limits.batch_points = std::min<std::uint64_t>(
      limits.batch_points,
      settings.count("comet_message_batch", "metric_max_size").value_or(limits.batch_points));
  if (const std::string rate = store::get_env("WAYPOST_LIVE_RATE"); !rate.empty()) {
    const auto number = store::parse_number<std::uint64_t>(rate);
    if (!number) {
      throw Error(ErrorKind::invalid,
                  concat("WAYPOST_LIVE_RATE is ", store::in_quotes(rate),
                         "; give a number of points a minute, or 0 for no limit"));
    }
    limits.live_items_a_minute = *number;
  }
  return limits;
}

/// Returns the header that the settings add, as for a gateway in front of Comet, or an empty
/// string.
std::string extra_header(const std::string& name, const std::string& value) {
  if (name.empty() || value.empty()) return {};
  const auto is_control = [](char character) {
    return static_cast<unsigned char>(character) < ' ';
  };
  if (std::ranges::any_of(name + value, is_control) ||
      name.find_first_of(": ") != std::string::npos) {
    throw Error(
        ErrorKind::invalid,
        "COMET_ALLOW_HEADER_NAME or _VALUE cannot go into a header; give one word, and one line");
  }
  return concat(name, ": ", value);
}

}  // namespace

ServerTraits comet_traits() {
  return {.name = "Comet",
          .keeps_patch_apart = true,
          .joined_type = "histogram3d",
          .files_max = {{"curve", 1000}, {"image", 100'000}, {"text-sample", 500}, {"video", 5000}},
          .marks_throttled = true,
          .offline_flag = "offline_experiment",
          .metadata_items = comet_metadata_items};
}

std::int64_t error_code_in(const Json& body) {
  const Json& code = field_of(body, "sdk_error_code");
  return code.is_number_integer() ? code.get<std::int64_t>() : 0;
}

Address address_of(const store::Settings& settings) {
  if (const std::string chosen = settings.get("comet", "url_override"); !chosen.empty())
    return split_address(chosen);
  const std::string own_server = address_in(checked_api_key(settings, CometServer::Key::optional));
  return split_address(
      (own_server.empty() ? "https://www.comet.com" : split_address(own_server).root) +
      "/clientlib/");
}

CometServer::CometServer(const store::Settings& settings, Key need)
    : TrackingServer(comet_traits()),
      api_key(checked_api_key(settings, need)),
      key_source(settings.source("comet", "api_key")),
      headers{"Authorization: " + api_key},
      compresses(settings.flag("comet_message_batch", "use_compression").value_or(true)),
      multipart_bytes(
          settings.count("comet_s3_multipart", "size_threshold").value_or(50 * store::mebibyte)),
      multipart_seconds(settings.count("comet_s3_multipart", "expires_in")),
      secrets_{api_key, api_key.substr(0, api_key.find('*')),
               settings.get("comet_allow_header", "value")} {
  limits = limits_of(settings);
  default_placement = {settings.get("comet", "workspace"), settings.get("comet", "project_name")};
  refuse_redirection(settings);
  const Address parts = address_of(settings);
  origin = parts.origin;
  root_url = parts.root;
  client_url = parts.root + parts.path;
  id = store::content_hash(origin).substr(0, 12);
  const std::string header =
      extra_header(settings.get("comet_allow_header", "name"), secrets_.back());
  if (!header.empty()) headers.push_back(header);
  std::erase(secrets_, "");
}

TransportOptions CometServer::configure_transport(const store::Settings& settings) {
  TransportOptions options(origin);
  options.request_timeout = timeout_of(settings, "http").value_or(options.request_timeout);
  options.read_timeout = timeout_of(settings, "api");
  options.upload_timeout = timeout_of(settings, "file_upload");
  options.download_timeout = timeout_of(settings, "file_download");
  options.checks_certificate =
      settings.flag("comet_internal", "check_tls_certificate").value_or(true);
  options.ca_setting = "COMET_INCLUDE_CUSTOM_CA_BUNDLE";
  options.trust_also(options.ca_setting, settings.get("comet_include", "custom_ca_bundle"));

  list_timeout = std::max(list_timeout, options.read_timeout.value_or(list_timeout));
  completion_timeout = options.upload_timeout.value_or(completion_timeout);
  if (const auto give_up = store::seconds_variable("WAYPOST_GIVE_UP_TIMEOUT"))
    completion_patience = 5 * *give_up;
  return options;
}

Host CometServer::host() const {
  return {origin, [this](const HttpReply& reply) { return interpret(reply, Sender::comet); }};
}

Client CometServer::storage_client(const Client& api) const {
  const auto read = [this](const HttpReply& reply) { return interpret(reply, Sender::storage); };
  Client storage(api.network(), {"Comet's storage", read},
                 std::min<Duration>(api.retry_timeout(), std::chrono::seconds(30)));
  storage.on_notice = api.on_notice;
  return storage;
}

RequestResult CometServer::interpret(const HttpReply& reply, Sender sender) const {
  RequestResult result = classify_reply(reply);
  if (reply.status == 0) {
    if (!result.is_final()) result.reason = sanitize(result.reason);
    return result;
  }
  const std::int64_t code = error_code_in(result.body);
  std::string message = text_field(result.body, "msg");
  result.already_exists = code == key_exists || code == asset_exists || code == image_exists;
  result.has_reached_limit = std::ranges::count(limit_codes, code) > 0;
  result.blames_run = std::ranges::count(run_codes, code) > 0;
  // Comet reports some refusals with the status 200, and a hard limit with any, even 429.
  if ((result.is_accepted() && code != 0) || result.has_reached_limit)
    result.outcome = RequestResult::Outcome::refused;
  if (sender == Sender::comet && result.is_accepted() && store::trim(reply.body).starts_with('<')) {
    result.outcome = RequestResult::Outcome::unknown;
    message = "a web page came instead of Comet's reply; is a proxy asking for a login?";
  }
  if (reply.status >= 300 && reply.status < 400)
    message =
        "the server answered with a redirect, which is not followed; set COMET_URL_OVERRIDE to "
        "where it leads";
  result.reason = concat("HTTP ", reply.status, code == 0 ? "" : concat(", code ", code),
                         message.empty() ? "" : ": ", sanitize(message));
  if (sender == Sender::comet) result.retry_after = wait_asked_in(reply);
  // S3 asks to slow down with a 503, and drops a part that has stood still with a 400.
  if (sender == Sender::storage && reply.body.find(">RequestTimeout<") != std::string::npos)
    result.outcome = RequestResult::Outcome::not_delivered;
  if (sender == Sender::storage && reply.status == 503)
    result.retry_after = result.retry_after.value_or(Duration(0));
  if (sender == Sender::comet && (reply.status == 401 || code == unknown_api_key)) {
    result.outcome = RequestResult::Outcome::not_delivered;
    result.retry_after.reset();
    result.abort_reason = concat(origin, " does not accept the API key",
                                 key_source.empty() ? "; copy it from Comet again"
                                                    : " in " + key_source + "; correct it there");
  }
  return result;
}

bool CometServer::is_own(const std::string& url) const { return origin_or_empty(url) == origin; }

bool CometServer::may_visit(const std::string& url) const {
  const std::string theirs = origin_or_empty(url);
  return theirs.starts_with("https:") ||
         (theirs.starts_with("http:") && origin.starts_with("http:"));
}

std::string CometServer::sanitize(std::string text) const {
  constexpr std::string_view mask = "[API key]";
  for (const std::string& secret : secrets_) {
    for (std::size_t at = text.find(secret); at != std::string::npos;
         at = text.find(secret, at + mask.size())) {
      text.replace(at, secret.size(), mask);
    }
  }
  return store::escape_controls(store::trim(text).substr(0, 300));
}

}  // namespace waypost::uploader
