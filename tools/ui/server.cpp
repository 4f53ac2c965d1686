#include "tools/ui/server.hpp"

#include <thread>
#include <utility>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>

#include "store/base/text.hpp"

namespace waypost::ui {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using Tcp = asio::ip::tcp;

constexpr std::uint16_t first_port = 7433;
constexpr std::uint16_t ports_tried = 100;
constexpr std::size_t thread_count = 3;
/// A request for a chart names the keys of up to 2,000 experiments.
constexpr std::uint32_t header_bytes_max = 256 * 1024;
/// How long a connection may take for a request's header, and for each piece of a reply.
constexpr std::chrono::seconds io_timeout{30};

/// One client. Each pending operation holds a reference, so the connection closes when none is
/// left.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Tcp::socket socket, const Handler& handler)
      : stream_(std::move(socket)), handler_(&handler) {}

  void read() {
    parser_.emplace();
    parser_->header_limit(header_bytes_max);
    stream_.expires_after(io_timeout);
    http::async_read_header(stream_, buffer_, *parser_,
                            [self = shared_from_this()](beast::error_code error, std::size_t) {
                              if (!error) self->answer();
                            });
  }

 private:
  template <typename Body>
  struct Reply {
    http::response<Body> message;
    /// The serializer is made once the message is complete, since it notes the body's size.
    std::optional<http::response_serializer<Body>> serializer;
  };

  void answer() {
    Request request{
        std::string(parser_->get().method_string()), std::string(parser_->get().target()), {}};
    for (const auto& field : parser_->get()) {
      std::string& value = request.headers[store::lower_case(std::string(field.name_string()))];
      value += (value.empty() ? "" : ", ") + std::string(field.value());
    }
    Response response = (*handler_)(request);
    if (response.file.empty()) {
      const auto reply = std::make_shared<Reply<http::string_body>>();
      reply->message.body() = std::move(response.body);
      send(reply, response);
      return;
    }
    const auto reply = std::make_shared<Reply<http::file_body>>();
    beast::error_code error;
    reply->message.body().open(response.file.c_str(), beast::file_mode::scan, error);
    if (!error) send(reply, response);
  }

  template <typename Body>
  void send(const std::shared_ptr<Reply<Body>>& reply, const Response& response) {
    http::response<Body>& message = reply->message;
    message.result(response.status);
    message.set(http::field::content_type, response.type);
    for (const auto& [name, value] : response.headers) message.set(name, value);
    // A request's body is never read, so a connection that sent one cannot be used again.
    message.keep_alive(parser_->get().keep_alive() && parser_->is_done() && response.status == 200);
    message.prepare_payload();
    reply->serializer.emplace(message);
    write(reply);
  }

  template <typename Body>
  void write(const std::shared_ptr<Reply<Body>>& reply) {
    stream_.expires_after(io_timeout);
    http::async_write_some(
        stream_, *reply->serializer,
        [self = shared_from_this(), reply](beast::error_code error, std::size_t) {
          if (error) return;
          if (!reply->serializer->is_done()) {
            self->write(reply);
          } else if (reply->message.keep_alive()) {
            self->read();
          }
        });
  }

  beast::tcp_stream stream_;
  const Handler* handler_;
  beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::empty_body>> parser_;
};

Tcp::acceptor listen_on(asio::io_context& context, std::optional<std::uint16_t> chosen) {
  for (std::uint16_t tried = 0;; ++tried) {
    // The last try is port 0, which lets the system choose.
    const auto next = static_cast<std::uint16_t>(tried < ports_tried ? first_port + tried : 0);
    try {
      return {context, {asio::ip::address_v4::loopback(), chosen.value_or(next)}};
    } catch (const boost::system::system_error& error) {
      if (!chosen && next != 0) continue;
      throw Error(ErrorKind::io, concat("cannot listen on port ", chosen.value_or(first_port), ": ",
                                        error.code().message(), "; choose another with --port"));
    }
  }
}

}  // namespace

void serve(std::optional<std::uint16_t> port, const Handler& handler,
           const std::function<void(std::uint16_t)>& on_listening) {
  asio::io_context context;
  Tcp::acceptor acceptor = listen_on(context, port);
  asio::signal_set signals(context, SIGINT, SIGTERM);
  signals.async_wait([&](beast::error_code, int) { context.stop(); });
  asio::steady_timer pause(context);
  const std::function<void()> accept = [&] {
    acceptor.async_accept(asio::make_strand(context),
                          [&](beast::error_code error, Tcp::socket socket) {
                            if (error) {
                              // The process is most likely out of descriptors, until some
                              // connections end.
                              pause.expires_after(std::chrono::milliseconds(100));
                              pause.async_wait([&](beast::error_code) { accept(); });
                              return;
                            }
                            std::ignore = socket.set_option(Tcp::no_delay(true), error);
                            std::make_shared<Connection>(std::move(socket), handler)->read();
                            accept();
                          });
  };
  accept();
  on_listening(acceptor.local_endpoint().port());
  std::vector<std::jthread> workers;
  while (workers.size() + 1 < thread_count) workers.emplace_back([&] { context.run(); });
  context.run();
}

}  // namespace waypost::ui
