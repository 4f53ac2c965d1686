#include "uploader/net/curl_network.hpp"

#include <poll.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <map>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "uploader/net/transfer.hpp"

namespace waypost::uploader {

namespace {

namespace asio = boost::asio;
using boost::system::error_code;

class Loop final : public CurlNetwork {
 public:
  explicit Loop(TransportOptions options) : options_(std::move(options)) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
    multi_ = curl_multi_init();
    curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, &on_socket_change);
    curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, &on_timer_change);
    curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
    curl_multi_setopt(multi_, CURLMOPT_MAX_TOTAL_CONNECTIONS, static_cast<long>(connections_max));
    curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, static_cast<long>(connections_max));
    signals_.async_wait([this](const error_code& error, int /*signal*/) {
      if (!error) interrupt();
    });
  }

  ~Loop() override {
    for (const auto& [handle, job] : running_) curl_multi_remove_handle(multi_, handle);
    running_.clear();
    curl_multi_cleanup(multi_);
    curl_global_cleanup();
  }

  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  void send(const HttpRequest& request, std::function<void(HttpReply)> done) override {
    // On a slow line, a heartbeat behind the parts of large files would wait for minutes.
    const auto is_file = [](const Job& job) { return job.request->moves_file(); };
    waiting_.insert(request.moves_file() ? waiting_.end() : std::ranges::find_if(waiting_, is_file),
                    {&request, nullptr, std::move(done)});
    asio::post(io_, [this] { start_waiting(); });
  }

  void after(Duration delay, std::function<void()> done) override {
    // After an interruption, a short delay keeps tasks that poll from spinning while the last
    // requests finish.
    if (interrupted_) delay = running_.empty() ? Duration(0) : std::min(delay, Duration(10));
    const auto timer = delays_.emplace(delays_.end(), io_, delay);
    timer->async_wait([this, timer, done = std::move(done)](const error_code& /*cancelled*/) {
      delays_.erase(timer);
      done();
    });
  }

  [[nodiscard]] Duration now() const override {
    return std::chrono::duration_cast<Duration>(
        std::chrono::steady_clock::now().time_since_epoch());
  }
  [[nodiscard]] bool is_interrupted() const override { return interrupted_; }
  void carry_on() override { interrupted_ = false; }

 private:
  void run_one() override {
    if (io_.stopped()) io_.restart();
    io_.run_one();
  }
  struct Job {
    const HttpRequest* request;
    std::unique_ptr<Transfer> transfer;
    std::function<void(HttpReply)> done;
  };

  /// One of libcurl's sockets. libcurl closes it, so Asio must let go of it without doing so.
  struct Watch {
    Watch(asio::io_context& io, int descriptor) : socket(io, descriptor) {}
    ~Watch() { socket.release(); }
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    asio::posix::stream_descriptor socket;
    unsigned wanted = 0;
    unsigned armed = 0;
  };

  /// Requests wait here and not in libcurl, where waiting would count towards their timeouts.
  void start_waiting() {
    while (!waiting_.empty() && (interrupted_ || running_.size() < connections_max)) {
      Job job = std::move(waiting_.front());
      waiting_.pop_front();
      job.transfer = std::make_unique<Transfer>(*job.request, options_);
      if (interrupted_) {
        job.done(job.transfer->finish(CURLE_ABORTED_BY_CALLBACK));
        continue;
      }
      CURL* const handle = job.transfer->handle();
      running_.emplace(handle, std::move(job));
      curl_multi_add_handle(multi_, handle);
    }
  }

  void complete(CURL* handle, CURLcode result) {
    curl_multi_remove_handle(multi_, handle);
    Job job = std::move(running_.extract(handle).mapped());
    HttpReply reply = job.transfer->finish(result);
    job.transfer.reset();
    job.done(std::move(reply));
    start_waiting();
  }

  void interrupt() {
    interrupted_ = true;
    signals_.clear();  // A second signal has its usual effect.
    for (asio::steady_timer& delay : delays_) delay.cancel();
    // Points whose answer is lost may have to be sent twice, so requests get a moment to finish.
    abort_timer_.expires_after(std::chrono::seconds(1));
    abort_timer_.async_wait([this](const error_code& /*cancelled*/) {
      while (interrupted_ && !running_.empty())
        complete(running_.begin()->first, CURLE_ABORTED_BY_CALLBACK);
    });
  }

  void drive(curl_socket_t socket, unsigned events) {
    int count = 0;
    curl_multi_socket_action(multi_, socket, static_cast<int>(events), &count);
    while (const CURLMsg* const message = curl_multi_info_read(multi_, &count)) {
      if (message->msg == CURLMSG_DONE) complete(message->easy_handle, message->data.result);
    }
  }

  void arm(const std::shared_ptr<Watch>& watch, unsigned event) {
    if ((watch->wanted & event) == 0 || (watch->armed & event) != 0) return;
    watch->armed |= event;
    const int descriptor = watch->socket.native_handle();
    const auto on_ready = [this, weak = std::weak_ptr(watch), descriptor,
                           event](const error_code& cancelled = {}) {
      if (cancelled || weak.expired()) return;
      weak.lock()->armed &= ~event;
      if ((weak.lock()->wanted & event) != 0) drive(descriptor, event);
      if (const auto still_watched = weak.lock()) arm(still_watched, event);
    };
    // Asio reports changes, and libcurl may leave a socket as ready as it found it.
    const bool reads = event == CURL_POLL_IN;
    pollfd state{.fd = descriptor, .events = reads ? short{POLLIN} : short{POLLOUT}, .revents = 0};
    if (poll(&state, 1, 0) > 0) {
      asio::post(io_, on_ready);
    } else {
      using Socket = asio::posix::stream_descriptor;
      watch->socket.async_wait(reads ? Socket::wait_read : Socket::wait_write, on_ready);
    }
  }

  static int on_socket_change(CURL* /*handle*/, curl_socket_t socket, int what, void* self,
                              void* /*socket_data*/) {
    auto& loop = *static_cast<Loop*>(self);
    if (what == CURL_POLL_REMOVE) {
      loop.watches_.erase(socket);
      return 0;
    }
    std::shared_ptr<Watch>& watch = loop.watches_[socket];
    if (!watch) watch = std::make_shared<Watch>(loop.io_, socket);
    watch->wanted = static_cast<unsigned>(what);
    loop.arm(watch, CURL_POLL_IN);
    loop.arm(watch, CURL_POLL_OUT);
    return 0;
  }

  static int on_timer_change(CURLM* /*multi*/, long timeout_ms, void* self) {
    auto& loop = *static_cast<Loop*>(self);
    loop.curl_timer_.cancel();
    if (timeout_ms < 0) return 0;
    loop.curl_timer_.expires_after(Duration(timeout_ms));
    loop.curl_timer_.async_wait([&loop](const error_code& cancelled) {
      if (!cancelled) loop.drive(CURL_SOCKET_TIMEOUT, 0);
    });
    return 0;
  }

  TransportOptions options_;
  asio::io_context io_{1};
  asio::signal_set signals_{io_, SIGINT, SIGTERM};
  asio::steady_timer curl_timer_{io_};
  asio::steady_timer abort_timer_{io_};
  std::list<asio::steady_timer> delays_;
  std::map<curl_socket_t, std::shared_ptr<Watch>> watches_;
  std::list<Job> waiting_;
  std::map<CURL*, Job> running_;
  CURLM* multi_ = nullptr;
  bool interrupted_ = false;
};

static_assert(CURL_POLL_IN == CURL_CSELECT_IN && CURL_POLL_OUT == CURL_CSELECT_OUT);

}  // namespace

std::unique_ptr<CurlNetwork> CurlNetwork::create(TransportOptions options) {
  return std::make_unique<Loop>(std::move(options));
}

}  // namespace waypost::uploader
