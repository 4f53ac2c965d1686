#include "tools/ui/viewer.hpp"

#include <algorithm>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/gc/editing.hpp"
#include "store/read/logged_files.hpp"
#include "tools/query/compare/curves.hpp"
#include "tools/query/compare/groups.hpp"
#include "tools/query/console.hpp"
#include "tools/query/description.hpp"
#include "tools/query/downsampled_series.hpp"
#include "tools/query/upload_annotator.hpp"
#include "tools/ui/page.hpp"
#include "tools/ui/pictures.hpp"
#include "uploader/net/gzip.hpp"
#include "uploader/net/url.hpp"

namespace waypost::ui {
namespace {

constexpr std::size_t buckets_max = 10'000;
constexpr std::size_t shown_output_bytes = 512 * store::kibibyte;

Response json_reply(std::string json) {
  return {.type = "application/json", .body = std::move(json)};
}

template <typename Number>
std::optional<Number> number_parameter(const Request& request, const char* name) {
  const std::optional<std::string> text = request.parameter(name);
  const std::optional<Number> number = store::parse_number<Number>(text.value_or(""));
  if (text && !number)
    throw Error(
        ErrorKind::invalid,
        concat(name, std::is_integral_v<Number> ? " must be a whole number" : " must be a number"));
  return number;
}

Response trace_reply(store::Experiment& experiment, const Request& request) {
  const query::DownsampleRequest wanted{
      .key =
          store::find_series(experiment.history(), request.parameter("name").value_or(""),
                             request.parameter("context"), number_parameter<int>(request, "rank")),
      .axis = request.parameter("axis") == "time" ? query::Axis::time : query::Axis::step,
      .from = number_parameter<std::int64_t>(request, "from"),
      .to = number_parameter<std::int64_t>(request, "to"),
      .buckets = std::clamp<std::size_t>(
          number_parameter<std::size_t>(request, "buckets").value_or(1000), 1, buckets_max),
      .has_replaced = request.parameter("replaced") == "1",
      .is_only_positive = request.parameter("positive") == "1"};
  Json json = to_json(query::downsample(experiment, wanted), wanted);
  json["problems"] = experiment.problems();
  return json_reply(store::dump(json));
}

/// Serves a logged file as a download, which an `img` still shows. It is never served as HTML,
/// which could run with the viewer's origin.
Response file_reply(const store::Experiment& experiment, FilesByHash& files,
                    const Request& request) {
  const auto file = files.find(experiment, request.parameter("hash").value_or(""));
  if (!file) throw Error(ErrorKind::not_found, "the experiment has no such file");
  Response response{.file = file->path};
  if (file->path.empty()) response.body = experiment.data_of(file->event);
  const std::string start =
      file->path.empty() ? response.body : store::File::open_to_read(file->path).read_at(0, 1024);
  response.type =
      picture_type_of(start).empty() ? "application/octet-stream" : picture_type_of(start);
  const std::string name = Path(file->label.name).filename();
  const std::string extension =
      "." + file->label.extension.substr(file->label.extension.starts_with('.') ? 1 : 0);
  response.headers["Content-Disposition"] =
      "attachment; filename*=UTF-8''" +
      uploader::percent_encode(extension == "." || name.ends_with(extension) ? name
                                                                             : name + extension);
  if (!file->path.empty()) store::verify_file(file->path, file->digest);
  return response;
}

/// Returns the items of a parameter that is a JSON array of strings.
std::vector<std::string> list_parameter(const Request& request, const char* name) {
  const Json list = store::parse_json(request.parameter(name).value_or("[]"));
  if (!list.is_array() || !std::ranges::all_of(list, &Json::is_string))
    throw Error(ErrorKind::invalid, concat(name, " must be a JSON array of strings"));
  return list;
}

Response table_reply(const store::Store& store, const Request& request) {
  const query::Comparison comparison =
      query::compare(store, {.keys = list_parameter(request, "keys"),
                             .group_by = list_parameter(request, "group_by"),
                             .columns = list_parameter(request, "columns")});
  Json groups = to_json(comparison);
  for (std::size_t index = 0; index < groups.size(); ++index) {
    groups[index].update(
        {{"label", comparison.groups[index].label}, {"keys", comparison.groups[index].keys}});
  }
  return json_reply(
      store::dump({{"group_by", comparison.group_by}, {"groups", std::move(groups)}}));
}

/// Gives a page enough for its first charts, while all of a large store is still on its way.
Response newest_reply(const store::Store& store, std::size_t count) {
  std::map<std::pair<std::int64_t, std::string>, store::Summary> newest;
  query::for_each_annotated_summary(store, [&](const store::Summary& summary) {
    const bool is_too_old =
        newest.size() == count && summary.created_ms < newest.begin()->first.first;
    if (summary.is_archived || is_too_old) return;
    newest[{summary.created_ms, summary.key}] = summary;
    if (newest.size() > count) newest.erase(newest.begin());
  });
  Json summaries = Json::array();
  for (const auto& [order, summary] : newest) summaries.push_back(summary_for_page(summary));
  return json_reply(store::dump(summaries));
}

store::EditEvent edit_in(const Request& request) {
  try {
    return store::EditEvent::decode(store::parse_json(request.parameter("change").value_or("")));
  } catch (const Json::exception&) {
    throw Error(ErrorKind::invalid,
                "change must be a JSON object with a name, note, tags, removed_tags or archived");
  }
}

bool takes_gzip(const Request& request) {
  return request.header("accept-encoding").find("gzip") != std::string::npos;
}

unsigned status_for(ErrorKind kind) {
  if (kind == ErrorKind::invalid) return 400;
  return kind == ErrorKind::not_found ? 404 : 500;
}

}  // namespace

Viewer::Viewer(store::Store store, Access access)
    : store_(std::move(store)), access_(access), token_(store::random_hex(32)) {
  gzipped_plotly_ = std::async(std::launch::async,
                               [script = plotly_script()] { return uploader::gzipped(script); });
}

Response Viewer::page() const {
  Response response{.type = "text/html; charset=utf-8",
                    .headers = {{"Content-Security-Policy", "frame-ancestors 'none'"}}};
  write_page(
      "/plotly.js?token=" + token_,
      [&](const query::TextSink& write) {
        write(store::dump(
            {{"store", store_.root().native()}, {"can_edit", access_ == Access::edit}}));
      },
      [&](std::string_view bytes) { response.body += bytes; });
  return response;
}

Response Viewer::route(const Request& request) {
  const std::string path = request.path();
  if (path == "/") return page();
  if (path == "/plotly.js") {
    Response script{
        .type = "text/javascript; charset=utf-8",
        .body = takes_gzip(request) ? gzipped_plotly_.get() : std::string(plotly_script()),
        .headers = {{"Cache-Control", "private, max-age=86400, immutable"}}};
    if (takes_gzip(request)) script.headers["Content-Encoding"] = "gzip";
    return script;
  }
  if (path == "/api/experiments")
    return json_reply(
        summary_feed_.changes_since(number_parameter<std::uint64_t>(request, "since").value_or(0)));
  if (path == "/api/newest") {
    return newest_reply(
        store_, std::clamp<std::size_t>(number_parameter<std::size_t>(request, "count").value_or(1),
                                        1, 100));
  }
  if (path == "/api/table") return table_reply(store_, request);
  if (path == "/api/curves") return curves(request);
  if (path != "/api/experiment" && path != "/api/trace" && path != "/api/output" &&
      path != "/api/file" && path != edit_route)
    throw Error(ErrorKind::not_found, "there is no such page");
  return about_one_experiment(request);
}

Path Viewer::folder_of(std::string_view key) const {
  if (!store::is_key(key) || !store_.has(std::string(key)))
    throw Error(ErrorKind::not_found, "the store has no such experiment");
  return store_.folder_of(std::string(key));
}

Response Viewer::curves(const Request& request) {
  const query::CurveRequest wanted{
      .x = request.parameter("x").value_or("step"),
      .from = number_parameter<double>(request, "from"),
      .to = number_parameter<double>(request, "to"),
      .buckets = std::clamp<std::size_t>(
          number_parameter<std::size_t>(request, "buckets").value_or(1000), 2, buckets_max),
      .center = query::parse_center(request.parameter("center").value_or("mean")),
      .band = query::parse_band(request.parameter("band").value_or("std"))};
  const std::string name = request.parameter("name").value_or("");
  Json joined = Json::array();
  for (const std::string& keys : list_parameter(request, "groups")) {
    std::vector<query::RunCurve> runs;
    std::vector<std::string> problems;
    const auto read = [&](store::Experiment& experiment, DerivedData& derived) {
      runs.push_back(derived.curves.read(experiment, name, wanted));
      std::ranges::copy(experiment.problems(), std::back_inserter(problems));
    };
    for (const std::string_view key : store::split(keys)) experiments_.with(folder_of(key), read);
    joined.push_back(to_json(query::join_curves(runs, wanted)));
    joined.back()["problems"] = problems;
  }
  return json_reply(store::dump(joined));
}

Response Viewer::about_one_experiment(const Request& request) {
  const std::string path = request.path();
  Response response;
  experiments_.with(
      folder_of(request.parameter("key").value_or("")),
      [&](store::Experiment& experiment, DerivedData& derived) {
        if (path == edit_route)
          response = json_reply(store::dump(store::edit_experiment(experiment, edit_in(request))));
        if (path == "/api/experiment")
          response = json_reply(store::dump(query::describe(experiment, store::ScanDepth::chunks)));
        if (path == "/api/trace") response = trace_reply(experiment, request);
        if (path == "/api/output")
          response = json_reply(store::dump(query::recent_output(experiment, shown_output_bytes)));
        if (path == "/api/file") response = file_reply(experiment, derived.files, request);
      });
  return response;
}

Response Viewer::answer(const Request& request) {
  Response response;
  try {
    std::optional<Response> refusal = check_access(request, token_, access_);
    response = refusal ? std::move(*refusal) : route(request);
  } catch (const Error& error) {
    response = {.status = status_for(error.kind()), .body = error.what()};
  } catch (const std::exception& error) {
    response = {.status = 500, .body = error.what()};
  }
  // These are defaults: `insert` keeps a header that the route has set.
  response.headers.insert(
      {{"Content-Security-Policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'"},
       {"Cache-Control", "no-store"},
       {"Cross-Origin-Resource-Policy", "same-origin"},
       {"Referrer-Policy", "no-referrer"},
       {"X-Content-Type-Options", "nosniff"}});
  const bool is_worth_compressing =
      response.body.size() > 4 * store::kibibyte && !response.type.starts_with("image/");
  if (is_worth_compressing && takes_gzip(request) &&
      !response.headers.contains("Content-Encoding")) {
    response.body = uploader::gzipped(response.body);
    response.headers["Content-Encoding"] = "gzip";
  }
  return response;
}

}  // namespace waypost::ui
