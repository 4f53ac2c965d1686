#include "store/index/summary_codec.hpp"

#include "store/base/bytes.hpp"

namespace waypost::store {
namespace {

// Each function passes the parts of one type to `codec`, which either writes or overwrites them.
// Encoding and decoding share these lists of members, so they cannot disagree.
void visit_parts(Parameter& one, auto& codec) { codec(one.name, one.json); }

void visit_parts(MetricSummary& one, auto& codec) {
  codec(one.key.name, one.key.context, one.key.rank, one.name, one.ordering, one.count, one.hidden,
        one.last_step, one.last, one.last_text, one.minimum, one.maximum);
}

void visit_parts(AttemptSummary& one, auto& codec) {
  codec(one.number, one.id, one.launch, one.role, one.rank, one.state, one.error, one.host,
        one.slurm_job, one.source, one.started_ms, one.last_seen_ms, one.first_step, one.last_step,
        one.dropped_points);
}

void visit_parts(UserAlert& one, auto& codec) {
  codec(one.record, one.title, one.text, one.time_ms);
}

void visit_parts(Summary& one, auto& codec) {
  codec(one.key, one.name, one.project, one.workspace, one.state, one.error, one.health.kind,
        one.health.reason, one.health.since_ms, one.alerts, one.artifacts, one.tags, one.note,
        one.is_archived, one.created_ms, one.last_seen_ms, one.params, one.metrics, one.attempts,
        one.problems, one.annotation);
}

template <typename Value>
void visit_parts(std::optional<Value>& value, auto& codec) {
  std::uint8_t is_present = value ? 1 : 0;
  codec(is_present);
  if (is_present == 0) value.reset();
  if (is_present != 0) codec(value ? *value : value.emplace());
}

template <typename Item>
void visit_parts(std::vector<Item>& items, auto& codec) {
  auto count = static_cast<std::uint32_t>(items.size());
  codec(count);
  // The vector grows item by item, so that a damaged count cannot claim all memory.
  for (std::size_t index = 0; index < count; ++index)
    codec(index < items.size() ? items[index] : items.emplace_back());
  items.resize(count);
}

struct SummaryEncoder {
  void operator()(auto&... parts) { (write(parts), ...); }

  void write(std::string& text) {
    append(bytes, static_cast<std::uint32_t>(text.size()));
    bytes += text;
  }
  template <typename Value>
  void write(Value& value) {
    if constexpr (std::is_class_v<Value>) {
      visit_parts(value, *this);
    } else {
      append(bytes, value);
    }
  }

  std::string bytes;
};

struct SummaryDecoder {
  void operator()(auto&... parts) { (read(parts), ...); }

  void read(std::string& text) { text = input.read_counted<std::uint32_t>(); }
  template <typename Value>
  void read(Value& value) {
    if constexpr (std::is_class_v<Value>) {
      visit_parts(value, *this);
    } else {
      value = input.read<Value>();
    }
  }

  ByteReader input;
};

}  // namespace

std::string encode_summary(Summary summary) {
  SummaryEncoder encoder;
  encoder.write(summary);
  return std::move(encoder.bytes);
}

void decode_summary(std::string_view bytes, Summary& summary) {
  SummaryDecoder{ByteReader(bytes)}.read(summary);
}

}  // namespace waypost::store
