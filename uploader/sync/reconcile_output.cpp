#include "uploader/sync/reconcile_output.hpp"

#include <algorithm>
#include <map>

#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/read_api.hpp"
#include "uploader/net/poll_backoff.hpp"
#include "uploader/plan/pending_output.hpp"

namespace waypost::uploader {
namespace {

using store::HistoryEvent;

/// Each stretch of Comet's text vouches for one piece, and is then blotted out.
class ShownOutput {
 public:
  /// The text is masked as ours is, since an earlier upload may have known fewer secrets.
  ShownOutput(const SyncContext& pass, std::string text)
      : pass_(&pass), text_(pass.filter.redact_text(std::move(text))) {
    std::map<std::size_t, std::size_t> reached;
    for (const HistoryEvent& event : pass.experiment.history().events) {
      if (!is_output_to_send(event) ||
          !fate_of(event, pass.state()).acknowledged.contains(event.number))
        continue;
      const std::string piece = text_of(event);
      const std::size_t at = find(piece, reached[event.attempt]);
      if (at == std::string::npos) continue;
      text_.replace(at, piece.size(), piece.size(), blot);
      reached[event.attempt] = at + piece.size();
    }
  }

  /// How many of these, from the first on, stand there in a row. The row must hold them all, or be
  /// followed by nothing else: two attempts often begin with the same lines. What was sent last
  /// must also stand last.
  std::size_t take(SomePieces pieces, bool were_sent_last) {
    std::vector<std::string> texts;
    std::size_t total = 0;
    for (const HistoryEvent* piece : pieces) total += texts.emplace_back(text_of(*piece)).size();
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
  /// No UTF-8 has this byte.
  static constexpr char blot = '\xFF';
  /// A miss may cost a pass over all of the text.
  static constexpr int misses_max = 1000;

  std::size_t find(const std::string& piece, std::size_t from) {
    const std::size_t at = misses_ < misses_max ? text_.find(piece, from) : std::string::npos;
    if (at == std::string::npos) ++misses_;
    return at;
  }

  /// As Comet gives it back.
  [[nodiscard]] std::string text_of(const HistoryEvent& piece) const {
    const std::string bytes = pass_->experiment.data_of(piece);
    return store::is_utf8(bytes) ? bytes : store::parse_json(store::dump(bytes)).get<std::string>();
  }

  const SyncContext* pass_;
  std::string text_;
  int misses_ = 0;
};

struct Search {
  OutputChunks missing;
  /// Whether Comet has output that the missing pieces may be among.
  bool is_unclear = false;
};

Task<Search> look_for_output(const SyncContext& pass, OutputChunks sought, bool are_in_doubt) {
  const HttpRequest request = pass.protocol.read("output");
  const RequestResult answer = co_await read_back(pass.client, pass.protocol, request);
  ShownOutput shown(pass, text_field(answer.body, "output"));
  Search search;
  for (SomePieces left = sought; !left.empty();) {
    const auto is_anothers = [&](const HistoryEvent* piece) {
      return !are_in_doubt && piece->attempt != left[0]->attempt;
    };
    const SomePieces run(left.begin(), std::ranges::find_if(left, is_anothers));
    const std::size_t count = shown.take(run, are_in_doubt);
    record_output(pass, DeliveryStatus::acknowledged, run.first(count));
    if (are_in_doubt) pass.note_acknowledged({.output = count});
    if (count == 0) search.missing.insert(search.missing.end(), run.begin(), run.end());
    left = left.subspan(count == 0 ? run.size() : count);
  }
  search.is_unclear = !answer.is_accepted() || shown.has_unknown_text();
  co_return search;
}

Task<Search> keep_looking_for_output(const SyncContext& pass, OutputChunks sought,
                                     bool are_in_doubt, Duration length) {
  Search search{.missing = std::move(sought)};
  for (PollBackoff time(pass.network(), length); !search.missing.empty();) {
    const bool is_last_look = time.is_over();
    search = co_await look_for_output(pass, search.missing, are_in_doubt);
    if (is_last_look || search.missing.empty()) break;
    co_await time.pause();
  }
  co_return search;
}

}  // namespace

Task<> settle_output(const SyncContext& pass) {
  OutputChunks sought = due_output(pass.experiment, pass.state());
  std::erase_if(sought, [&](const HistoryEvent* piece) {
    return !fate_of(*piece, pass.state()).in_doubt.contains(piece->number);
  });
  const Search search =
      co_await keep_looking_for_output(pass, sought, true, pass.options.settle_timeout);
  pass.count_repeats(item::repeated_output, search.missing.size());
  record_output(pass, DeliveryStatus::unsent, search.missing);
}

Task<> find_delivered_output(const SyncContext& pass) {
  OutputChunks sought = due_output(pass.experiment, pass.state());
  std::erase_if(sought, [&](const HistoryEvent* piece) {
    return piece->time_ms > pass.state().number(item::foreign_reach);
  });
  const Search search =
      co_await keep_looking_for_output(pass, sought, false, pass.patience_with_others());
  if (search.is_unclear || pass.has_fresh_rival())
    pass.count_repeats(item::repeated_output, search.missing.size());
}

}  // namespace waypost::uploader
