#include "uploader/net/transport_options.hpp"

#include <waypost/error.hpp>

#include "store/base/environment.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"

namespace waypost::uploader {
namespace {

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

TransportOptions::TransportOptions(std::string_view origin)
    : ca_file(roots_of_host()),
      ca_folder(store::get_env("SSL_CERT_DIR")),
      no_proxy(store::get_env("no_proxy")) {
  for (const std::string_view name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const std::string chosen = store::get_env(std::string(name).c_str());
    std::error_code absent;
    if (chosen.empty()) continue;
    try {
      if (std::filesystem::is_directory(chosen, absent)) {
        ca_folder = chosen;
      } else {
        ca_text = read_certificates(name, chosen);
      }
    } catch (const Error& error) {
      // Python's clients ignore SSL_CERT_FILE, so a stale one goes unnoticed. They obey the others.
      if (name != "SSL_CERT_FILE" && origin.starts_with("https:")) throw;
      warnings.push_back(concat(error.what(), "; the host's certificates are used instead"));
    }
    break;
  }
  if (store::get_env("http_proxy").empty()) http_proxy = store::get_env("HTTP_PROXY");
  if (no_proxy.empty()) no_proxy = store::get_env("NO_PROXY");
}

void TransportOptions::trust_also(std::string_view setting, const std::string& path) {
  if (path.empty()) return;
  if (ca_text.empty() && !ca_file.empty()) ca_text = read_certificates("the host", ca_file);
  const Path folder = store::expand_home(path);
  std::error_code absent;
  if (!is_directory(folder, absent)) {
    ca_text += "\n" + read_certificates(setting, path);
    return;
  }
  const std::size_t size_before = ca_text.size();
  for (const std::string& name : store::list_folder(folder)) {
    try {
      if (is_regular_file(folder / name, absent))
        ca_text += "\n" + read_certificates(setting, folder / name);
    } catch (const Error&) {
      continue;  // Such a folder may also hold keys and notes.
    }
  }
  if (ca_text.size() > size_before) return;
  throw Error(ErrorKind::invalid, concat(setting, " names ", path,
                                         ", but no file in it has a certificate in PEM form"));
}

}  // namespace waypost::uploader
