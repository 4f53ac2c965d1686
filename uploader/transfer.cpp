#include "uploader/transfer.hpp"

#include <algorithm>
#include <cmath>

#include "store/limits.hpp"
#include "store/text.hpp"

namespace waypost::uploader {
namespace {

constexpr std::size_t reply_bytes_max = 256 * store::mebibyte;

std::optional<Duration> retry_after_of(CURL* handle) {
  constexpr double seconds_max = 3600;
  curl_header* header = nullptr;
  double seconds = 0;
  if (curl_easy_header(handle, "Retry-After-Custom", 0, CURLH_HEADER, -1, &header) == CURLHE_OK) {
    seconds = store::parse_number<double>(header->value).value_or(0);
  }
  if (!(seconds > 0)) {
    curl_off_t standard = 0;
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &standard);
    seconds = static_cast<double>(standard);
  }
  if (seconds <= 0) return std::nullopt;
  return Duration(std::llround(std::min(seconds, seconds_max) * 1000));
}

}  // namespace

Transfer::Transfer(const HttpRequest& request, const Destination& destination)
    : may_repeat_(request.kind == HttpRequest::Kind::get) {
  for (const std::string& header : request.headers) {
    headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
  }
  headers_.reset(curl_slist_append(headers_.release(), "Expect:"));
  const long timeout_ms = destination.request_timeout.count();
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_HTTPHEADER, headers_.get());
  set(CURLOPT_USERAGENT, "waypost/" WAYPOST_VERSION);
  set(CURLOPT_ACCEPT_ENCODING, "gzip");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_ERRORBUFFER, error_.data());
  set(CURLOPT_CONNECTTIMEOUT_MS, timeout_ms);
  if (request.kind == HttpRequest::Kind::post && request.body.size() < 64 * store::kibibyte) {
    set(CURLOPT_TIMEOUT_MS, timeout_ms);
  } else {
    // A file or a long series may take any time, as long as it moves.
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, std::max(1L, timeout_ms / 1000) * (request.file.empty() ? 1 : 6));
  }
  if (!destination.checks_certificate) {
    set(CURLOPT_SSL_VERIFYPEER, 0L);
    set(CURLOPT_SSL_VERIFYHOST, 0L);
  }
  if (!destination.ca_file.empty()) set(CURLOPT_CAINFO, destination.ca_file.c_str());
  set(CURLOPT_PREREQFUNCTION, &before_sending);
  set(CURLOPT_PREREQDATA, this);
  set(CURLOPT_WRITEFUNCTION, &receive);
  set(CURLOPT_WRITEDATA, this);
  set_body(request);
}

void Transfer::set_body(const HttpRequest& request) {
  if (request.kind == HttpRequest::Kind::post) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.data());
  } else if (request.kind == HttpRequest::Kind::post_file) {
    form_.reset(curl_mime_init(handle_.get()));
    curl_mimepart* const part = curl_mime_addpart(form_.get());
    if (request.file.empty()) {
      curl_mime_data(part, request.body.data(), request.body.size());
    } else {
      curl_mime_filedata(part, request.file.c_str());
    }
    curl_mime_name(part, "file");
    curl_mime_filename(part, "file");
    set(CURLOPT_MIMEPOST, form_.get());
  }
}

/// When a reused connection dies, libcurl sends the request again without saying so, which would
/// double a batch whose reply was merely lost. This runs before each try, and allows only one.
int Transfer::before_sending(void* self, char* /*remote_ip*/, char* /*local_ip*/,
                             int /*remote_port*/, int /*local_port*/) {
  auto& transfer = *static_cast<Transfer*>(self);
  return ++transfer.times_sent_ == 1 || transfer.may_repeat_ ? CURL_PREREQFUNC_OK
                                                             : CURL_PREREQFUNC_ABORT;
}

std::size_t Transfer::receive(char* bytes, std::size_t size, std::size_t count, void* self) {
  std::string& body = static_cast<Transfer*>(self)->body_;
  if (body.size() + (size * count) > reply_bytes_max) return 0;
  body.append(bytes, size * count);
  return size * count;
}

HttpReply Transfer::finish(CURLcode result) {
  HttpReply reply{.may_have_arrived = times_sent_ > 0};
  if (result == CURLE_OK) {
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &reply.status);
    reply.body = std::move(body_);
    reply.retry_after = retry_after_of(handle_.get());
  } else if (times_sent_ > 1) {
    reply.body = "the connection closed before the reply";
  } else {
    reply.body = error_[0] == '\0' ? curl_easy_strerror(result) : error_.data();
  }
  return reply;
}

}  // namespace waypost::uploader
