#include "uploader/output.hpp"

#include <algorithm>

#include "store/limits.hpp"
#include "store/text.hpp"
#include "uploader/wire.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;
using store::HistoryEvent;
using store::Json;
using Pieces = std::span<const HistoryEvent* const>;

constexpr const char* offset_item = "output offset";

const LedgerState::Points& fate_of(const HistoryEvent& event, const LedgerState& ledger) {
  return ledger.points(output_series(), event.stored->attempt);
}

/// The range reaches back over the records that are not output, as a series' does.
void record_output(const Pass& pass, Fate fate, Pieces pieces) {
  const std::vector<HistoryEvent>& events = pass.experiment.history().events;
  store::Coverage records;
  for (const HistoryEvent* piece : pieces) {
    const store::Attempt& attempt = pass.experiment.attempts()[piece->attempt];
    std::uint64_t first = attempt.records.range_around(piece->number).first;
    for (const HistoryEvent* event = piece; event != events.data();) {
      if ((--event)->attempt != piece->attempt) break;
      if (event->kind != "output") continue;
      first = std::max(first, event->number + 1);
      break;
    }
    records[attempt.id].add(
        {pass.experiment.problems().empty() ? first : piece->number, piece->number});
  }
  if (!records.empty()) pass.ledger.record(fate, {{output_series(), records}});
}

/// As Comet gives it back: in UTF-8.
std::string text_of(const Pass& pass, const HistoryEvent& piece) {
  std::string bytes = pass.experiment.data_of(piece);
  return store::is_utf8(bytes) ? bytes : store::parse_json(store::dump(bytes)).get<std::string>();
}

/// How many of these pieces stand in `shown` one after the other, from the first on. A few letters
/// may stand anywhere by chance, so the start is sought by as many as there are, up to 64.
std::size_t count_in_sequence(const Pass& pass, Pieces pieces, std::string_view& shown) {
  std::string opening;
  for (const HistoryEvent* piece : pieces) {
    if (opening.size() < 64) opening += text_of(pass, *piece);
  }
  const std::size_t start = shown.find(opening);
  if (start == std::string_view::npos) return 0;
  shown.remove_prefix(start);
  std::size_t count = 0;
  for (; count < pieces.size(); ++count) {
    const std::string text = text_of(pass, *pieces[count]);
    if (!shown.starts_with(text)) break;
    shown.remove_prefix(text.size());
  }
  return count;
}

/// Comet gives all output as one text. Returns the due pieces that it has, attempt by attempt.
std::vector<const HistoryEvent*> pieces_shown(const Pass& pass, std::string_view all,
                                              bool only_in_doubt) {
  std::map<std::size_t, std::vector<const HistoryEvent*>> sought;
  // What is acknowledged is passed over first, or a line that repeats would be found in its twin.
  std::map<std::size_t, std::string_view> rest;
  for (const HistoryEvent& event : pass.experiment.history().events) {
    if (event.kind != "output") continue;
    std::string_view& shown = rest.try_emplace(event.attempt, all).first->second;
    const LedgerState::Points& known = fate_of(event, pass.state());
    if (known.acknowledged.contains(event.number)) {
      const std::string text = text_of(pass, event);
      const std::size_t at = shown.find(text);
      shown.remove_prefix(at == std::string_view::npos ? shown.size() : at + text.size());
    } else if (!only_in_doubt || known.in_doubt.contains(event.number)) {
      sought[event.attempt].push_back(&event);
    }
  }
  std::vector<const HistoryEvent*> found;
  for (const auto& [attempt, pieces] : sought) {
    for (Pieces left = pieces; !left.empty();) {
      const std::size_t count = count_in_sequence(pass, left, rest[attempt]);
      if (count == 0) break;
      std::ranges::copy(left.first(count), std::back_inserter(found));
      left = left.subspan(count);
    }
  }
  return found;
}

Task<> acknowledge_shown_output(const Pass& pass, bool only_in_doubt) {
  const HttpRequest request = pass.protocol.read("output");
  const Answer answer = co_await pass.client.call(request);
  const std::vector<const HistoryEvent*> found =
      pieces_shown(pass, text_field(answer.body, "output"), only_in_doubt);
  record_output(pass, Fate::acknowledged, found);
  if (only_in_doubt) pass.note_acknowledged({.output = found.size()});
}

std::vector<const HistoryEvent*> output_in_doubt(const Pass& pass) {
  std::vector<const HistoryEvent*> pieces = due_output(pass.experiment, pass.state());
  std::erase_if(pieces, [&](const HistoryEvent* piece) {
    return !fate_of(*piece, pass.state()).in_doubt.contains(piece->number);
  });
  return pieces;
}

Task<> settle_output(const Pass& pass) {
  const Duration deadline = pass.network().now() + pass.options.settle_timeout;
  for (Duration pause = 250ms; !output_in_doubt(pass).empty(); pause *= 2) {
    const bool is_last_look = pass.network().now() >= deadline;
    co_await acknowledge_shown_output(pass, true);
    const std::vector<const HistoryEvent*> missing = output_in_doubt(pass);
    if (is_last_look) {
      pass.count_repeats(item::repeated_output, missing.size());
      record_output(pass, Fate::unsent, missing);
    } else if (!missing.empty()) {
      co_await Pause(pass.network(),
                     std::clamp<Duration>(deadline - pass.network().now(), 0ms, pause));
    }
  }
}

/// Takes as many from the front as go into one request.
Json take_lines(const Pass& pass, Pieces due, std::size_t count_max) {
  std::int64_t offset =
      std::max(pass.state().number(offset_item), pass.protocol.terms().last_output_offset);
  Json lines = Json::array();
  std::size_t bytes = 0;
  for (const HistoryEvent* piece : due.first(std::min(due.size(), count_max))) {
    if (bytes > store::mebibyte ||
        field_of(piece->body, "context") != field_of(due[0]->body, "context"))
      break;
    const std::string text = pass.experiment.data_of(*piece);
    bytes += text.size();
    lines.push_back({{"output", text},
                     {"stderr", field_of(piece->body, "stderr") == true},
                     {"localTimestamp", piece->time_ms},
                     {"offset", ++offset}});
  }
  pass.ledger.record({{offset_item, std::to_string(offset)}});
  return lines;
}

}  // namespace

std::vector<const HistoryEvent*> due_output(const store::Experiment& experiment,
                                            const LedgerState& ledger) {
  std::vector<const HistoryEvent*> due;
  for (const HistoryEvent& event : experiment.history().events) {
    if (event.kind == "output" && !fate_of(event, ledger).acknowledged.contains(event.number)) {
      due.push_back(&event);
    }
  }
  return due;
}

Task<> find_delivered_output(const Pass& pass) {
  if (!due_output(pass.experiment, pass.state()).empty())
    co_await acknowledge_shown_output(pass, false);
}

Task<bool> send_output(const Pass& pass, Pace& pace) {
  constexpr std::size_t batch_pieces_max = 500;
  constexpr int setbacks_max = 20;
  const char* const id = "output";
  if (pass.refusals.contains(id)) co_return true;
  co_await settle_output(pass);
  const std::vector<const HistoryEvent*> all = due_output(pass.experiment, pass.state());
  std::size_t pieces_max = batch_pieces_max;
  int setbacks = 0;
  for (Pieces due = all; !due.empty();) {
    const std::uint64_t allowance = pace.allowance(pass.network().now());
    if (allowance == 0) co_return false;
    pass.ledger.check_claim();
    const Json lines = take_lines(pass, due, std::min<std::uint64_t>(pieces_max, allowance));
    const Pieces batch = due.first(lines.size());
    pace.spend(pass.network().now(), batch.size());
    record_output(pass, Fate::in_doubt, batch);
    pass.ledger.sync();
    const HttpRequest request = pass.protocol.output(lines, text_field(due[0]->body, "context"));
    const Answer answer = co_await pass.client.call_once(request);
    if (answer.is_accepted()) {
      record_output(pass, Fate::acknowledged, batch);
      pass.note_acknowledged({.output = batch.size()});
      setbacks = 0;
      pieces_max = std::min(2 * pieces_max, batch_pieces_max);
    } else {
      if (answer.outcome != Answer::Outcome::unknown) record_output(pass, Fate::unsent, batch);
      pass.client.throw_if_halted();
      co_await settle_output(pass);
      setbacks += answer.blames_content() ? 1 : setbacks_max / 4;
      pieces_max = answer.blames_content() ? (batch.size() + 1) / 2 : pieces_max;
      const bool is_the_cause = answer.blames_content() && batch.size() == 1;
      if (is_the_cause || setbacks >= setbacks_max) {
        pass.note_refusal(id,
                          store::concat("Comet did not take console output (", answer.reason, ")"));
      }
      if (setbacks >= setbacks_max) co_return true;
      if (is_the_cause) due = due.subspan(1);
    }
    while (!due.empty() && fate_of(*due[0], pass.state()).acknowledged.contains(due[0]->number)) {
      due = due.subspan(1);
    }
  }
  co_return true;
}

}  // namespace waypost::uploader
