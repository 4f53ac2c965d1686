#include "uploader/plan/metadata_items.hpp"

#include <algorithm>
#include <array>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/read/metadata.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/metadata_encoding.hpp"
#include "uploader/ledger/precedence.hpp"
#include "uploader/plan/outgoing_files.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;

constexpr std::array<std::string_view, 5> kind_names{"parameter", "value", "tags", "HTML",
                                                     "detail"};

MetadataItem parameter_detail(const store::ParameterValue& parameter) {
  const std::string name = parameter_name_of(parameter);
  const std::string context = text_field(parameter.extras, "context");
  const std::string source = text_field(parameter.extras, "source");
  return {.kind = MetadataItem::Kind::parameter,
          .name = context.empty() ? name : concat(context, "_", name),
          .value = {{"parameterName", name},
                    {"parameterValue", wire_value(parameter.value, true)},
                    {"step", field_of(parameter.extras, "step")},
                    {"source", source.empty() ? "manual" : source},
                    {"context", store::text_or_null(context)},
                    {"timestamp", parameter.time_ms}}};
}

}  // namespace

std::string MetadataItem::id() const {
  return concat(item::detail_prefix, kind_names.at(static_cast<std::size_t>(kind)), " ", name);
}

std::string MetadataItem::fingerprint() const {
  return store::content_hash(
      store::dump(kind == Kind::parameter ? value.at("parameterValue") : value));
}

MetadataItem MetadataItem::gated(const store::OutboundFilter& filter) const {
  MetadataItem copy = *this;
  copy.name = filter.redact_name(name);
  if (kind == Kind::topic || kind == Kind::html || kind == Kind::tags) {
    copy.value = filter.redacted_json(value);
    return copy;
  }
  // A value is a secret by its name, in which Comet has a bar where the gate expects a dot.
  std::string dotted = name;
  std::ranges::replace(dotted, '|', '.');
  Json& given = kind == Kind::parameter ? copy.value.at("parameterValue") : copy.value;
  given = filter.redacted_json({{"name", dotted}, {"value", given}}).at("value");
  if (kind == Kind::parameter)
    copy.value["parameterName"] = filter.redact_name(text_field(value, "parameterName"));
  return copy;
}

std::string MetadataItem::description() const {
  return concat("the ", kind_names.at(static_cast<std::size_t>(kind)),
                name.empty() ? "" : " " + store::in_quotes(name));
}

HttpRequest MetadataItem::request(const CometRequests& protocol) const {
  switch (kind) {
    case Kind::parameter:
      return protocol.parameters(Json::array({value}));
    case Kind::other:
      return protocol.other(name, value);
    case Kind::tags:
      return protocol.tags(value);
    case Kind::html:
      // The whole page each time, since appending is not safe to repeat.
      return protocol.write("api/rest/v2/write/experiment/html",
                            {{"html", value}, {"override", true}, {"timestamp", time_ms}});
    case Kind::topic:
      break;
  }
  const DetailWrite write = detail_write(name, value, time_ms);
  HttpRequest request = protocol.write(write.route, write.body);
  if (write.is_put) request.method = HttpRequest::Method::put;
  return request;
}

std::vector<MetadataItem> details_of(const store::Experiment& experiment) {
  using Kind = MetadataItem::Kind;
  store::Metadata metadata(experiment.history());
  const std::int64_t time_ms = experiment.last_seen_ms();
  if (!metadata.name.empty()) metadata.others["Name"] = metadata.name;
  std::vector<MetadataItem> details;
  for (const auto& [name, values] : metadata.parameters) {
    details.push_back(parameter_detail(values.back()));
    if (values.back().path.size() > 1) metadata.others["hasNestedParams"] = true;
  }
  for (const auto& [name, value] : metadata.others)
    details.push_back({Kind::other, wire_name(name), value});
  if (!metadata.tags.empty()) details.push_back({Kind::tags, "", metadata.tags});
  if (metadata.html) details.push_back({Kind::html, "", *metadata.html, time_ms});
  for (const auto& [topic, value] : metadata.details) {
    if (is_known_topic(topic)) details.push_back({Kind::topic, topic, value, time_ms});
  }
  return details;
}

std::vector<MetadataItem> due_details(const store::Experiment& experiment,
                                      const LedgerState& ledger) {
  const bool may_replace = !is_outdated(experiment, ledger);
  std::vector<MetadataItem> details = details_of(experiment);
  const bool is_starting = is_still_starting(experiment);
  std::erase_if(details, [&](const MetadataItem& detail) {
    if (is_starting && detail.kind == MetadataItem::Kind::topic && detail.name == "host")
      return true;
    const std::string sent = ledger.item(detail.id());
    // Tags add up, so old ones do no harm.
    const bool keeps_comets =
        !sent.empty() && !may_replace && detail.kind != MetadataItem::Kind::tags;
    return sent == detail.fingerprint() || keeps_comets;
  });
  return details;
}

std::optional<MetadataItem> due_overlap_note(const Overlap& overlap, const LedgerState& ledger) {
  MetadataItem note{
      .name = overlap_name,
      .value = overlap.points == 0
                   ? "none"
                   : concat(store::pluralize(overlap.points, "point"), " at steps from ",
                            overlap.step_min, " to ", overlap.step_max,
                            " came from a launch that was rewound or replaced")};
  const std::string sent = ledger.item(note.id());
  if (sent == note.fingerprint() || (sent.empty() && overlap.points == 0)) return std::nullopt;
  return note;
}

}  // namespace waypost::uploader
