#include "uploader/net/transport_options.hpp"

#include <cmath>

#include <curl/curl.h>
#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"

namespace waypost::uploader {
namespace {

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

std::string read_certificates(std::string_view setting, const std::string& file) {
  std::string fault = "it has no certificate in PEM form; `openssl x509 -inform der` converts one";
  try {
    std::string text =
        store::decode_text_file(store::read_file(store::expand_home(file), 16 * store::mebibyte));
    if (text.find("CERTIFICATE-----") != std::string::npos) return text;
  } catch (const Error& error) {
    fault = error.what();
  }
  throw Error(ErrorKind::invalid, concat(setting, " names ", file, ", but ", fault));
}

std::string roots_of_host() {
  // Debian, Red Hat, SUSE and Alpine.
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    std::error_code absent;
    if (std::filesystem::file_size(file, absent) > 0 && !absent) return file;
  }
  return {};
}

}  // namespace

TransportOptions::TransportOptions()
    : ca_file(roots_of_host()), ca_folder(store::get_env("SSL_CERT_DIR")) {
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const std::string chosen = store::get_env(name);
    std::error_code absent;
    if (chosen.empty()) continue;
    if (std::filesystem::is_directory(chosen, absent)) {
      ca_folder = chosen;
    } else {
      ca_text = read_certificates(name, chosen);
    }
    break;
  }
  if (store::get_env("http_proxy").empty()) http_proxy = store::get_env("HTTP_PROXY");
}

TransportOptions::TransportOptions(const store::Settings& settings) : TransportOptions() {
  request_timeout = timeout_of(settings, "http").value_or(request_timeout);
  upload_timeout = timeout_of(settings, "file_upload");
  download_timeout = timeout_of(settings, "file_download");
  checks_certificate = settings.flag("comet_internal", "check_tls_certificate").value_or(true);
  trust_also("COMET_INCLUDE_CUSTOM_CA_BUNDLE", settings.get("comet_include", "custom_ca_bundle"));
}

void TransportOptions::trust_also(std::string_view setting, const std::string& file) {
  if (file.empty()) return;
  if (ca_text.empty() && !ca_file.empty()) ca_text = read_certificates("the host", ca_file);
  ca_text += "\n" + read_certificates(setting, file);
}

}  // namespace waypost::uploader
