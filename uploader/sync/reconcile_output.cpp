#include "uploader/sync/reconcile_output.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "store/base/text.hpp"
#include "uploader/net/poll_backoff.hpp"

namespace waypost::uploader {
namespace {

using store::HistoryEvent;

/// The server's text. Each stretch of it vouches for one chunk, and is then blotted out. The
/// acknowledged chunks are blotted out at the start.
class RemoteOutput {
 public:
  /// The text is masked as ours is, since an earlier upload may have known fewer secrets.
  RemoteOutput(const SyncContext& sync, std::string text)
      : sync_(&sync), text_(sync.filter.redact_text(std::move(text))) {
    std::map<std::size_t, std::size_t> reached;
    OutputCursor cursor(sync.experiment, sync.state(), OutputCursor::Wanted::acknowledged);
    for (OutputChunks window = cursor.next(); !window.empty(); window = cursor.next()) {
      for (const auto& [event, range] : window) {
        const std::string chunk = text_of(event);
        const std::size_t at = find(chunk, reached[event.attempt]);
        if (at == std::string::npos) continue;
        text_.replace(at, chunk.size(), chunk.size(), blot);
        reached[event.attempt] = at + chunk.size();
      }
    }
  }

  /// Returns how many of the chunks, from the first on, stand in the text in a row. The row must
  /// hold them all, or be followed by nothing else, because two attempts often begin with the same
  /// lines. What was sent last must also stand last.
  std::size_t match(OutputSpan chunks, bool were_sent_last) {
    std::vector<std::string> texts;
    std::size_t total = 0;
    for (const OutputChunk& chunk : chunks)
      total += texts.emplace_back(text_of(chunk.event)).size();
    const std::size_t from = were_sent_last ? text_.size() - std::min(total, text_.size()) : 0;
    for (std::size_t at = find(texts[0], from); at != std::string::npos;
         at = find(texts[0], at + 1)) {
      std::size_t end = at;
      std::size_t count = 0;
      while (count < texts.size() && text_.compare(end, texts[count].size(), texts[count]) == 0)
        end += texts[count++].size();
      const bool is_closed =
          end == text_.size() || (!were_sent_last && (count == texts.size() || text_[end] == blot));
      if (is_closed) {
        text_.replace(at, end - at, end - at, blot);
        return count;
      }
      ++misses_;
    }
    return 0;
  }

  [[nodiscard]] bool has_unknown_text() const {
    return text_.find_first_not_of(blot) != std::string::npos;
  }

 private:
  /// This byte never occurs in UTF-8.
  static constexpr char blot = '\xFF';
  /// Each miss may cost a scan of the whole text, so the search gives up after this many.
  static constexpr int misses_max = 1000;

  std::size_t find(const std::string& chunk, std::size_t from) {
    const std::size_t at = misses_ < misses_max ? text_.find(chunk, from) : std::string::npos;
    if (at == std::string::npos) ++misses_;
    return at;
  }

  /// Returns the chunk as a server gives it back, with U+FFFD for bytes that are not UTF-8.
  [[nodiscard]] std::string text_of(const HistoryEvent& chunk) const {
    const std::string bytes = sync_->experiment.data_of(chunk);
    return store::is_utf8(bytes) ? bytes : store::parse_json(store::dump(bytes)).get<std::string>();
  }

  const SyncContext* sync_;
  std::string text_;
  int misses_ = 0;
};

struct Search {
  OutputChunks missing;
  /// Whether the server may have output that the missing chunks are among.
  bool is_unclear = false;
};

Task<Search> look_for_output(const SyncContext& sync, OutputChunks sought, bool are_in_doubt) {
  const std::optional<std::string> text = co_await sync.destination.read_output();
  RemoteOutput remote(sync, text.value_or(""));
  Search search;
  for (OutputSpan left = sought; !left.empty();) {
    const auto is_of_other_attempt = [&](const OutputChunk& chunk) {
      return !are_in_doubt && chunk.event.attempt != left[0].event.attempt;
    };
    const OutputSpan run(left.begin(), std::ranges::find_if(left, is_of_other_attempt));
    const std::size_t count = remote.match(run, are_in_doubt);
    sync.record_output(DeliveryStatus::acknowledged, run.first(count));
    if (are_in_doubt) sync.report_acknowledged({.output = count});
    if (count == 0) search.missing.insert(search.missing.end(), run.begin(), run.end());
    left = left.subspan(count == 0 ? run.size() : count);
  }
  search.is_unclear = !text || remote.has_unknown_text();
  co_return search;
}

Task<Search> poll_output(const SyncContext& sync, OutputChunks sought, bool are_in_doubt,
                         Duration timeout) {
  Search search{.missing = std::move(sought)};
  for (PollBackoff time(sync.network(), timeout); !search.missing.empty();) {
    const bool is_last_poll = time.is_over();
    search = co_await look_for_output(sync, search.missing, are_in_doubt);
    if (is_last_poll || search.missing.empty()) break;
    co_await time.pause();
  }
  co_return search;
}

/// Returns the wanted chunks that were logged up to that time.
OutputChunks chunks_until(const SyncContext& sync, OutputCursor::Wanted wanted,
                          std::int64_t time_ms) {
  OutputChunks chunks;
  OutputCursor cursor(sync.experiment, sync.state(), wanted);
  for (OutputChunks window = cursor.next(); !window.empty(); window = cursor.next()) {
    std::ranges::copy_if(window, std::back_inserter(chunks),
                         [&](const OutputChunk& chunk) { return chunk.event.time_ms <= time_ms; });
  }
  return chunks;
}

}  // namespace

Task<> reconcile_output_in_doubt(const SyncContext& sync) {
  const OutputChunks sought =
      chunks_until(sync, OutputCursor::Wanted::in_doubt, std::numeric_limits<std::int64_t>::max());
  const Search search = co_await poll_output(sync, sought, true, sync.options.settle_timeout);
  sync.count_repeats(ledger_key::repeated_output, search.missing.size());
  sync.record_output(DeliveryStatus::unsent, search.missing);
}

Task<> find_delivered_output(const SyncContext& sync) {
  const OutputChunks sought =
      chunks_until(sync, OutputCursor::Wanted::due, sync.state().peer_watermark());
  const Search search = co_await poll_output(sync, sought, false, sync.peer_poll_timeout());
  if (search.is_unclear || sync.state().peer_sent_recently())
    sync.count_repeats(ledger_key::repeated_output, search.missing.size());
}

}  // namespace waypost::uploader
