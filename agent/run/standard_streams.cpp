#include "agent/run/standard_streams.hpp"

#include <iostream>

#include "agent/run/active_run.hpp"

namespace waypost::agent {
namespace {

/// Passes each write on to the original buffer. It buffers nothing itself, so it is as safe among
/// threads as the original is.
class Tee : public std::streambuf {
 public:
  Tee(std::streambuf* original, Stream stream) : original_(original), stream_(stream) {}

 protected:
  std::streamsize xsputn(const char* text, std::streamsize count) override {
    copy({text, static_cast<std::size_t>(count)});
    return original_->sputn(text, count);
  }

  int_type overflow(int_type character) override {
    if (character == traits_type::eof()) return traits_type::not_eof(character);
    const char text = traits_type::to_char_type(character);
    return xsputn(&text, 1) == 1 ? character : traits_type::eof();
  }

  int sync() override { return original_->pubsync(); }

 private:
  void copy(std::string_view text) const {
    const StreamCopyPause pause;
    if (pause.is_nested) return;
    try {
      for (const std::shared_ptr<ActiveRun>& run : open_runs()) {
        if (*run->capture().output) run->log_console(text, stream_);
      }
    } catch (const std::exception&) {
      return;  // The writer has reported what it drops, and printing must go on.
    }
  }

  std::streambuf* original_;
  Stream stream_;
};

}  // namespace

void copy_standard_streams() {
  static const std::ios_base::Init streams_exist;
  // This happens only once, since other threads may be printing by the time that a later run
  // starts.
  [[maybe_unused]] static const bool is_done = [] {
    for (std::ostream* const stream : {&std::cout, &std::cerr, &std::clog}) {
      if (stream->rdbuf() == nullptr) continue;
      // The tee is leaked, because the streams must still work during `exit`.
      stream->rdbuf(new Tee(stream->rdbuf(), stream == &std::cout ? Stream::out : Stream::err));
    }
    return true;
  }();
}

}  // namespace waypost::agent
