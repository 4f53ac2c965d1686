#include "uploader/net/transfer.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "uploader/net/url.hpp"

namespace waypost::uploader {
namespace {

using Method = HttpRequest::Method;
using PermanentFailure = HttpReply::PermanentFailure;

constexpr long proxy_wants_login = 407;

}  // namespace

Transfer::Transfer(const HttpRequest& request, const TransportOptions& options)
    : request_(&request), options_(&options) {
  for (const std::string& line : request.headers) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }
  headers_.reset(curl_slist_append(headers_.release(), "Expect:"));
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_HTTPHEADER, headers_.get());
  set(CURLOPT_USERAGENT, "waypost/" WAYPOST_VERSION);
  set(CURLOPT_ACCEPT_ENCODING, "gzip");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_ERRORBUFFER, error_.data());
  if (!options.http_proxy.empty() && request.url.starts_with("http:")) {
    set(CURLOPT_PROXY, options.http_proxy.c_str());
  }
  if (options.no_proxy.find(':') != std::string::npos)
    set(CURLOPT_NOPROXY, hosts_without_proxy(options.no_proxy, request.url).c_str());
  set(CURLOPT_PREREQFUNCTION, &before_sending);
  set(CURLOPT_PREREQDATA, this);
  set(CURLOPT_WRITEFUNCTION, &receive);
  set(CURLOPT_WRITEDATA, this);
  set_timeouts(options);
  set_trust(options);
  if (request.content) reader_.emplace(*request.content);
  if (request.method != Method::get) set_body();
}

void Transfer::set_timeouts(const TransportOptions& options) {
  set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(options.request_timeout.count()));
  Duration standstill = options.request_timeout;
  if (request_->timeout) {
    standstill = *request_->timeout;
  } else if (!request_->download.empty()) {
    standstill = options.download_timeout.value_or(6 * standstill);
  } else if (request_->moves_file()) {
    // A server may be silent for a while as it stores a large file.
    const std::uint64_t bytes = request_->content ? request_->content->size() : 0;
    const std::chrono::seconds for_its_size(bytes / (10 * store::mebibyte));
    standstill = options.upload_timeout.value_or((6 * standstill) + for_its_size);
  } else if (request_->method == Method::get) {
    standstill = options.read_timeout.value_or(standstill);
  } else if (request_->body.size() < 64 * store::kibibyte) {
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(standstill.count()));
    return;
  }
  // A file or a long series may take any time, as long as it moves.
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, std::max<long>(1, standstill.count() / 1000));
}

void Transfer::set_trust(const TransportOptions& options) {
  if (!options.checks_certificate && !request_->is_third_party) {
    set(CURLOPT_SSL_VERIFYPEER, 0L);
    set(CURLOPT_SSL_VERIFYHOST, 0L);
  }
  if (!options.client_certificate.empty() && !request_->is_third_party)
    set(CURLOPT_SSLCERT, options.client_certificate.c_str());
  if (!options.ca_text.empty()) {
    curl_blob roots{const_cast<char*>(options.ca_text.data()), options.ca_text.size(),
                    CURL_BLOB_NOCOPY};
    for (const CURLoption option : {CURLOPT_CAINFO_BLOB, CURLOPT_PROXY_CAINFO_BLOB})
      set(option, &roots);
  } else if (!options.ca_file.empty()) {
    for (const CURLoption option : {CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO})
      set(option, options.ca_file.c_str());
  }
  if (options.ca_folder.empty()) return;
  for (const CURLoption option : {CURLOPT_CAPATH, CURLOPT_PROXY_CAPATH})
    set(option, options.ca_folder.c_str());
}

void Transfer::set_body() {
  if (reader_) set(CURLOPT_UPLOAD_BUFFERSIZE, static_cast<long>(256 * store::kibibyte));
  if (!request_->form_field.empty()) {
    set_form();
  } else if (reader_) {
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(request_->content->size()));
    set(CURLOPT_READFUNCTION, &supply);
    set(CURLOPT_READDATA, this);
    set(CURLOPT_SEEKFUNCTION, &rewind);
    set(CURLOPT_SEEKDATA, this);
  } else {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_->body.size()));
    set(CURLOPT_POSTFIELDS, request_->body.data());
    if (request_->method == Method::put) set(CURLOPT_CUSTOMREQUEST, "PUT");
    if (request_->method == Method::remove) set(CURLOPT_CUSTOMREQUEST, "DELETE");
  }
}

void Transfer::set_form() {
  form_.reset(curl_mime_init(handle_.get()));
  const auto add_part = [&](const char* name, const std::string& text) {
    curl_mimepart* const part = curl_mime_addpart(form_.get());
    curl_mime_name(part, name);
    curl_mime_data(part, text.data(), text.size());
    return part;
  };
  curl_mimepart* const part = add_part(request_->form_field.c_str(), request_->body);
  curl_mime_filename(part, request_->form_field.c_str());
  if (reader_) {
    curl_mime_data_cb(part, static_cast<curl_off_t>(request_->content->size()), &supply, &rewind,
                      nullptr, this);
  }
  if (!request_->metadata.empty()) add_part("metadata", request_->metadata);
  set(CURLOPT_MIMEPOST, form_.get());
}

/// When a reused connection dies, libcurl sends the request again without saying so, which would
/// double a batch whose reply was merely lost. This runs before each try, and allows only one.
int Transfer::before_sending(void* self, char* /*remote_ip*/, char* /*local_ip*/,
                             int /*remote_port*/, int /*local_port*/) {
  auto& transfer = *static_cast<Transfer*>(self);
  return ++transfer.times_sent_ == 1 || transfer.request_->method == Method::get
             ? CURL_PREREQFUNC_OK
             : CURL_PREREQFUNC_ABORT;
}

std::size_t Transfer::supply(char* bytes, std::size_t size, std::size_t count, void* self) {
  auto& transfer = *static_cast<Transfer*>(self);
  try {
    return transfer.reader_->read(bytes, size * count);
  } catch (const Error& error) {
    transfer.disk_failure_ = error.what();
    return CURL_READFUNC_ABORT;
  }
}

int Transfer::rewind(void* self, curl_off_t offset, int origin) {
  auto& transfer = *static_cast<Transfer*>(self);
  if (offset != 0 || origin != SEEK_SET) return CURL_SEEKFUNC_CANTSEEK;
  transfer.reader_.emplace(*transfer.request_->content);
  return CURL_SEEKFUNC_OK;
}

bool Transfer::keep(std::string_view bytes) {
  if (request_->download.empty() || status() != 200) {
    body_ += bytes;
    return body_.size() <= request_->reply_bytes_max;
  }
  if (!download_) {
    store::remove_tree(request_->download);
    download_ = store::File::create(request_->download);
  }
  download_->write_at(downloaded_, bytes);
  downloaded_ += bytes.size();
  return downloaded_ <= request_->download_bytes_max;
}

std::size_t Transfer::receive(char* bytes, std::size_t size, std::size_t count, void* self) {
  auto& transfer = *static_cast<Transfer*>(self);
  try {
    return transfer.keep({bytes, size * count}) ? size * count : 0;
  } catch (const Error& error) {
    transfer.disk_failure_ = error.what();
    return 0;
  }
}

long Transfer::status(CURLINFO which) const {
  long code = 0;
  curl_easy_getinfo(handle_.get(), which, &code);
  return code;
}

void Transfer::read_headers(HttpReply& reply) const {
  for (curl_header* one = nullptr;
       (one = curl_easy_nextheader(handle_.get(), CURLH_HEADER, -1, one)) != nullptr;)
    reply.headers.emplace(store::lower_case(one->name), one->value);
  curl_off_t seconds = 0;
  curl_easy_getinfo(handle_.get(), CURLINFO_RETRY_AFTER, &seconds);
  if (seconds > 0) reply.retry_after = std::chrono::seconds(std::min<curl_off_t>(seconds, 86'400));
}

HttpReply Transfer::finish(CURLcode result) {
  HttpReply reply{.may_have_arrived = times_sent_ > 0};
  if (status() == proxy_wants_login || status(CURLINFO_HTTP_CONNECTCODE) == proxy_wants_login) {
    return {.failure = PermanentFailure::proxy_login};
  }
  if (result == CURLE_OK) {
    const char* location = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &location);
    if (location != nullptr) reply.location = location;
    reply.status = status();
    reply.body = std::move(body_);
    read_headers(reply);
  } else if (!disk_failure_.empty()) {
    reply.failure = PermanentFailure::local;
    reply.body = disk_failure_;
  } else if (result == CURLE_WRITE_ERROR) {
    if (request_->method == Method::get) reply.failure = PermanentFailure::local;
    reply.body = "the reply is larger than it may be";
  } else if (times_sent_ > 1) {
    reply.body = "the connection closed before the reply";
  } else {
    reply.body = error_[0] == '\0' ? curl_easy_strerror(result) : error_.data();
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
      reply.failure = PermanentFailure::certificate;
      reply.body += concat("; set ", options_->ca_setting, " to a PEM file with your site's CA");
    }
  }
  return reply;
}

}  // namespace waypost::uploader
