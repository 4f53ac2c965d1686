#include "tools/ui/viewer.hpp"

#include <algorithm>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/read/logged_files.hpp"
#include "tools/query/console.hpp"
#include "tools/query/description.hpp"
#include "tools/query/downsampled_series.hpp"
#include "tools/ui/auth.hpp"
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

template <typename Integer>
std::optional<Integer> integer_parameter(const Request& request, const char* name) {
  const std::optional<std::string> text = request.parameter(name);
  const std::optional<Integer> number = store::parse_number<Integer>(text.value_or(""));
  if (text && !number) throw Error(ErrorKind::invalid, concat(name, " must be a whole number"));
  return number;
}

Response trace_reply(store::Experiment& experiment, const Request& request) {
  const query::DownsampleRequest wanted{
      .key =
          store::find_series(experiment.history(), request.parameter("name").value_or(""),
                             request.parameter("context"), integer_parameter<int>(request, "rank")),
      .axis = request.parameter("axis") == "time" ? query::Axis::time : query::Axis::step,
      .from = integer_parameter<std::int64_t>(request, "from"),
      .to = integer_parameter<std::int64_t>(request, "to"),
      .buckets = std::clamp<std::size_t>(
          integer_parameter<std::size_t>(request, "buckets").value_or(1000), 1, buckets_max),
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

unsigned status_for(ErrorKind kind) {
  if (kind == ErrorKind::invalid) return 400;
  return kind == ErrorKind::not_found ? 404 : 500;
}

}  // namespace

Viewer::Viewer(store::Store store) : store_(std::move(store)), token_(store::random_hex(32)) {
  plotly_script();
}

Response Viewer::page() const {
  Response response{.type = "text/html; charset=utf-8",
                    .headers = {{"Content-Security-Policy", "frame-ancestors 'none'"}}};
  write_page(
      "/plotly.js?token=" + token_,
      [&](const query::TextSink& write) {
        write(store::dump({{"store", store_.root().native()}}));
      },
      [&](std::string_view bytes) { response.body += bytes; });
  return response;
}

Response Viewer::route(const Request& request) {
  const std::string path = request.path();
  if (path == "/") return page();
  if (path == "/plotly.js") {
    return {.type = "text/javascript; charset=utf-8",
            .body = std::string(plotly_script()),
            .headers = {{"Cache-Control", "private, max-age=86400, immutable"}}};
  }
  if (path == "/api/experiments")
    return json_reply(summary_feed_.changes_since(
        integer_parameter<std::uint64_t>(request, "since").value_or(0)));
  if (path != "/api/experiment" && path != "/api/trace" && path != "/api/output" &&
      path != "/api/file")
    throw Error(ErrorKind::not_found, "there is no such page");
  const std::string key = request.parameter("key").value_or("");
  if (!store::is_key(key) || !store_.has(key))
    throw Error(ErrorKind::not_found, "the store has no such experiment");
  Response response;
  experiments_.with(store_.folder_of(key), [&](store::Experiment& experiment, FilesByHash& files) {
    if (path == "/api/experiment")
      response = json_reply(store::dump(query::describe(experiment, store::ScanDepth::chunks)));
    if (path == "/api/trace") response = trace_reply(experiment, request);
    if (path == "/api/output")
      response = json_reply(store::dump(query::recent_output(experiment, shown_output_bytes)));
    if (path == "/api/file") response = file_reply(experiment, files, request);
  });
  return response;
}

Response Viewer::answer(const Request& request) {
  Response response;
  try {
    std::optional<Response> refusal = check_access(request, token_);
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
  if (is_worth_compressing && request.header("accept-encoding").find("gzip") != std::string::npos) {
    response.body = uploader::gzipped(response.body);
    response.headers["Content-Encoding"] = "gzip";
  }
  return response;
}

}  // namespace waypost::ui
