#pragma once

#include <array>
#include <memory>

#include <curl/curl.h>

#include "uploader/net/network.hpp"
#include "uploader/net/transport_options.hpp"

namespace waypost::uploader {

/// One request as a libcurl easy handle, and the reply as it comes in.
class Transfer {
 public:
  /// `request` and `route` must outlive it.
  Transfer(const HttpRequest& request, const TransportOptions& route);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  [[nodiscard]] CURL* handle() const { return handle_.get(); }
  HttpReply finish(CURLcode result);

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }
  void set_timeouts(const TransportOptions& route);
  void set_trust(const TransportOptions& route);
  void set_body();
  void set_form();
  [[nodiscard]] long status(CURLINFO which = CURLINFO_RESPONSE_CODE) const;
  [[nodiscard]] std::string header(const char* name) const;
  [[nodiscard]] std::optional<Duration> retry_after() const;
  /// Returns false for more than the reply may have.
  bool keep(std::string_view bytes);

  static int before_sending(void* self, char* remote_ip, char* local_ip, int remote_port,
                            int local_port);
  static std::size_t supply(char* bytes, std::size_t size, std::size_t count, void* self);
  static int rewind(void* self, curl_off_t offset, int origin);
  static std::size_t receive(char* bytes, std::size_t size, std::size_t count, void* self);

  const HttpRequest* request_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<curl_mime, void (*)(curl_mime*)> form_{nullptr, curl_mime_free};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> error_{};
  int times_sent_ = 0;
  std::optional<store::FileExtentsReader> reader_;
  std::optional<store::File> download_;
  std::uint64_t downloaded_ = 0;
  std::string disk_failure_;
  std::string body_;
};

}  // namespace waypost::uploader
