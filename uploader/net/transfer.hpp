// One request as a libcurl easy handle: its timeouts, certificates and body, and the reply as it
// comes in. Only curl_network.cpp uses it. To set another libcurl option for every request, edit
// the constructor.
#pragma once

#include <array>
#include <memory>

#include <curl/curl.h>

#include "uploader/net/network.hpp"
#include "uploader/net/transport_options.hpp"

namespace waypost::uploader {

class Transfer {
 public:
  /// `request` and `options` must outlive the transfer.
  Transfer(const HttpRequest& request, const TransportOptions& options);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  [[nodiscard]] CURL* handle() const { return handle_.get(); }
  /// Turns libcurl's result into a reply. Call it once, when the handle is no longer in the multi
  /// handle.
  HttpReply finish(CURLcode result);

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }
  void set_timeouts(const TransportOptions& options);
  void set_trust(const TransportOptions& options);
  void set_body();
  void set_form();
  [[nodiscard]] long status(CURLINFO which = CURLINFO_RESPONSE_CODE) const;
  void read_headers(HttpReply& reply) const;
  /// Stores bytes of the reply. Returns false once the reply is longer than it may be.
  bool keep(std::string_view bytes);

  static int before_sending(void* self, char* remote_ip, char* local_ip, int remote_port,
                            int local_port);
  static std::size_t supply(char* bytes, std::size_t size, std::size_t count, void* self);
  static int rewind(void* self, curl_off_t offset, int origin);
  static std::size_t receive(char* bytes, std::size_t size, std::size_t count, void* self);

  const HttpRequest* request_;
  const TransportOptions* options_;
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
