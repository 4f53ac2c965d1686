#pragma once

#include <array>
#include <memory>

#include <curl/curl.h>

#include "uploader/destination.hpp"
#include "uploader/network.hpp"

namespace waypost::uploader {

/// One request as a libcurl easy handle, and the reply as it comes in.
class Transfer {
 public:
  /// `request` must outlive it.
  Transfer(const HttpRequest& request, const Destination& destination);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  [[nodiscard]] CURL* handle() const { return handle_.get(); }
  HttpReply finish(CURLcode result);

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }
  void set_body(const HttpRequest& request);

  static int before_sending(void* self, char* remote_ip, char* local_ip, int remote_port,
                            int local_port);
  static std::size_t receive(char* bytes, std::size_t size, std::size_t count, void* self);

  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<curl_mime, void (*)(curl_mime*)> form_{nullptr, curl_mime_free};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> error_{};
  bool may_repeat_;
  int times_sent_ = 0;
  std::string body_;
};

}  // namespace waypost::uploader
