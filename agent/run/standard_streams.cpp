#include "agent/run/standard_streams.hpp"

#include <iostream>
#include <utility>

#include "agent/run/active_run.hpp"

namespace waypost::agent {
namespace {

/// Has no buffer, so it is as safe among threads as the one that it passes everything on to.
class Tee : public std::streambuf {
 public:
  Tee(std::streambuf* original, Stream stream) : original_(original), stream_(stream) {}

 protected:
  std::streamsize xsputn(const char* text, std::streamsize count) override {
    copy({text, static_cast<std::size_t>(count)});
    return original_->sputn(text, count);
  }

  int_type overflow(int_type letter) override {
    if (letter == traits_type::eof()) return traits_type::not_eof(letter);
    const char text = traits_type::to_char_type(letter);
    return xsputn(&text, 1) == 1 ? letter : traits_type::eof();
  }

  int sync() override { return original_->pubsync(); }

 private:
  void copy(std::string_view text) const {
    // A run's `on_message` may print while that run is recording.
    thread_local bool is_copying = false;
    if (std::exchange(is_copying, true)) return;
    try {
      for (const std::shared_ptr<ActiveRun>& run : open_runs()) {
        if (*run->capture().output) run->log_console(text, stream_);
      }
      is_copying = false;
    } catch (const std::exception&) {
      is_copying = false;  // The writer has said what it drops, and printing must go on.
    }
  }

  std::streambuf* original_;
  Stream stream_;
};

}  // namespace

void copy_standard_streams() {
  static const std::ios_base::Init streams_exist;
  // Only once, since other threads may be printing by the time that a later run starts.
  [[maybe_unused]] static const bool is_done = [] {
    for (std::ostream* const stream : {&std::cout, &std::cerr, &std::clog}) {
      if (stream->rdbuf() == nullptr) continue;
      // Never destroyed: the streams work during `exit`.
      stream->rdbuf(new Tee(stream->rdbuf(), stream == &std::cout ? Stream::out : Stream::err));
    }
    return true;
  }();
}

}  // namespace waypost::agent
