#include "uploader/comet/comet_server.hpp"

#include <algorithm>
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
      multipart_seconds(settings.count("comet_s3_multipart", "expires_in").value_or(10'800)),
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

Host CometServer::host() const {
  return {origin, [this](const HttpReply& reply) { return interpret(reply, Sender::comet); }};
}

Client CometServer::storage_client(const Client& api) const {
  const auto read = [this](const HttpReply& reply) { return interpret(reply, Sender::storage); };
  return {api.network(),
          {"Comet's storage", read},
          std::min<Duration>(api.retry_timeout(), std::chrono::seconds(30))};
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
  // Comet reports some refusals with the status 200.
  if (result.is_accepted() && code != 0) result.outcome = RequestResult::Outcome::refused;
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
  // Comet's own header has fractions of a second, and outranks the standard one.
  const double seconds =
      store::parse_number<double>(reply.header("retry-after-custom")).value_or(0);
  if (seconds > 0)
    result.retry_after = Duration(std::llround(std::ceil(std::min(seconds, 86'400.0) * 1000)));
  if (sender == Sender::comet && (reply.status == 401 || code == unknown_api_key)) {
    result.outcome = RequestResult::Outcome::not_delivered;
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
