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
constexpr std::uint32_t header_bytes_max = 32 * 1024;
/// For a request, and for each piece of a reply.
constexpr std::chrono::seconds patience{30};

template <typename Text>
std::string text_of(const Text& text) {
  return {text.data(), text.size()};
}

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Tcp::socket socket, const Server::Handler& handler)
      : stream_(std::move(socket)), handler_(&handler) {}

  void read() {
    parser_.emplace();
    parser_->header_limit(header_bytes_max);
    stream_.expires_after(patience);
    http::async_read_header(stream_, buffer_, *parser_,
                            [self = shared_from_this()](beast::error_code error, std::size_t) {
                              if (!error) self->answer();
                            });
  }

 private:
  template <typename Body>
  struct Reply {
    http::response<Body> message;
    /// Made once the message is whole, since it notes the body's size.
    std::optional<http::response_serializer<Body>> serializer;
  };

  void answer() {
    Request request{text_of(parser_->get().method_string()), text_of(parser_->get().target()), {}};
    for (const auto& field : parser_->get()) {
      std::string& value = request.headers[store::lower_case(text_of(field.name_string()))];
      value += (value.empty() ? "" : ", ") + text_of(field.value());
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
    // A request's body is never read, so nothing can follow one.
    message.keep_alive(parser_->get().keep_alive() && parser_->is_done() && response.status == 200);
    message.prepare_payload();
    reply->serializer.emplace(message);
    write(reply);
  }

  template <typename Body>
  void write(const std::shared_ptr<Reply<Body>>& reply) {
    stream_.expires_after(patience);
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
  const Server::Handler* handler_;
  beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::empty_body>> parser_;
};

}  // namespace

class Server::Listener {
 public:
  Listener(std::optional<std::uint16_t> port, Handler handler) : handler_(std::move(handler)) {
    beast::error_code error = listen(port.value_or(first_port));
    for (std::uint16_t next = 1; error && !port && next <= ports_tried; ++next)
      error = listen(next < ports_tried ? static_cast<std::uint16_t>(first_port + next) : 0);
    if (error) {
      throw Error(ErrorKind::io,
                  store::concat("cannot listen on port ", port.value_or(first_port), ": ",
                                error.message(), "; choose another with --port"));
    }
    signals_.async_wait([this](beast::error_code, int) { context_.stop(); });
    accept();
  }

  [[nodiscard]] std::uint16_t port() const { return acceptor_.local_endpoint().port(); }

  void run() {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < thread_count) helpers.emplace_back([this] { context_.run(); });
    context_.run();
  }

 private:
  beast::error_code listen(std::uint16_t port) {
    try {
      acceptor_ = Tcp::acceptor(context_, {asio::ip::address_v4::loopback(), port});
      return {};
    } catch (const boost::system::system_error& error) {
      return error.code();
    }
  }

  void accept() {
    acceptor_.async_accept(asio::make_strand(context_),
                           [this](beast::error_code error, Tcp::socket socket) {
                             if (error) {
                               // Out of descriptors, most likely, until some connections end.
                               pause_.expires_after(std::chrono::milliseconds(100));
                               pause_.async_wait([this](beast::error_code) { accept(); });
                               return;
                             }
                             std::ignore = socket.set_option(Tcp::no_delay(true), error);
                             std::make_shared<Connection>(std::move(socket), handler_)->read();
                             accept();
                           });
  }

  Handler handler_;
  asio::io_context context_;
  Tcp::acceptor acceptor_{context_};
  asio::steady_timer pause_{context_};
  asio::signal_set signals_{context_, SIGINT, SIGTERM};
};

Server::Server(std::optional<std::uint16_t> port, Handler handler)
    : listener_(std::make_unique<Listener>(port, std::move(handler))) {}
Server::~Server() = default;

std::uint16_t Server::port() const { return listener_->port(); }
void Server::run() { listener_->run(); }

}  // namespace waypost::ui
