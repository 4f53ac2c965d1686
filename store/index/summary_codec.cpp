#include "store/index/summary_codec.hpp"

#include "store/base/bytes.hpp"

namespace waypost::query {
namespace {

// Each lists its fields once, for both directions.
void visit_fields(Parameter& one, auto& visit) { visit(one.name, one.json); }

void visit_fields(MetricSummary& one, auto& visit) {
  visit(one.key.name, one.key.context, one.key.rank, one.name, one.ordering, one.count, one.hidden,
        one.last_step, one.last, one.last_text, one.minimum, one.maximum);
}

void visit_fields(AttemptSummary& one, auto& visit) {
  visit(one.number, one.id, one.launch, one.role, one.rank, one.state, one.error, one.host,
        one.slurm_job, one.source, one.started_ms, one.last_seen_ms, one.first_step, one.last_step,
        one.dropped_points);
}

void visit_fields(UploadStatus& one, auto& visit) {
  visit(one.stage, one.unsent.points, one.unsent.files, one.unsent.file_bytes, one.unsent.output,
        one.unsent.details, one.possible_repeats, one.has_other_run, one.kept_files);
}

void visit_fields(Summary& one, auto& visit) {
  visit(one.key, one.name, one.project, one.workspace, one.state, one.error, one.tags,
        one.created_ms, one.last_seen_ms, one.params, one.metrics, one.attempts, one.delivery,
        one.problems);
}

struct FieldWriter {
  void operator()(auto&... fields) { (write(fields), ...); }

  void write(std::string& text) {
    store::append(bytes, static_cast<std::uint32_t>(text.size()));
    bytes += text;
  }
  template <typename Item>
  void write(std::vector<Item>& items) {
    store::append(bytes, static_cast<std::uint32_t>(items.size()));
    for (Item& item : items) write(item);
  }
  template <typename Value>
  void write(std::optional<Value>& value) {
    bytes += value ? '\1' : '\0';
    if (value) write(*value);
  }
  template <typename Value>
  void write(Value& value) {
    if constexpr (std::is_class_v<Value>) {
      visit_fields(value, *this);
    } else {
      store::append(bytes, value);
    }
  }

  std::string bytes;
};

struct FieldReader {
  void operator()(auto&... fields) { (read(fields), ...); }

  void read(std::string& text) { text = cursor.read_counted<std::uint32_t>(); }
  template <typename Item>
  void read(std::vector<Item>& items) {
    items.resize(std::min<std::size_t>(cursor.read<std::uint32_t>(), cursor.rest().size()));
    for (Item& item : items) read(item);
  }
  template <typename Value>
  void read(std::optional<Value>& value) {
    value.reset();
    if (cursor.read<char>() != 0) read(value.emplace());
  }
  template <typename Value>
  void read(Value& value) {
    if constexpr (std::is_class_v<Value>) {
      visit_fields(value, *this);
    } else {
      value = cursor.read<Value>();
    }
  }

  store::ByteReader cursor;
};

}  // namespace

std::string encode_summary(Summary summary) {
  FieldWriter writer;
  writer.write(summary);
  return std::move(writer.bytes);
}

void decode_summary(std::string_view bytes, Summary& summary) {
  FieldReader{store::ByteReader(bytes)}.read(summary);
}

}  // namespace waypost::query
