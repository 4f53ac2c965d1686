#include "tools/ui/report.hpp"

#include <algorithm>

#include "store/base/clock.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/read/logged_files.hpp"
#include "store/read/series_order.hpp"
#include "tools/query/console.hpp"
#include "tools/query/description.hpp"
#include "tools/query/downsampled_series.hpp"
#include "tools/query/upload_annotator.hpp"
#include "tools/ui/page.hpp"
#include "tools/ui/pictures.hpp"
#include "uploader/plan/outgoing_files.hpp"

namespace waypost::ui {
namespace {

/// The budget for all of a report's pictures. Other files are only listed.
constexpr std::uint64_t picture_bytes_max = 32 * store::mebibyte;
constexpr std::size_t reported_output_bytes = 128 * store::kibibyte;

/// Returns the pictures as `data:` URLs by their content hash, newest first until `bytes_left` is
/// spent.
Json pictures_of(const store::Experiment& experiment, const store::OutboundFilter& filter,
                 std::uint64_t bytes_left, std::vector<std::string>& problems) {
  std::vector<store::LoggedFile> files = store::logged_files(experiment);
  std::ranges::reverse(files);
  Json pictures = Json::object();
  for (const store::LoggedFile& file : files) {
    if (!file.uri.empty() || file.is_freed || file.digest.bytes > bytes_left ||
        pictures.contains(file.digest.hash))
      continue;
    const std::string bytes = store::read_logged_file(experiment, file);
    const std::string_view type = picture_type_of(bytes);
    if (type.empty()) continue;
    if (filter.holds_secret(experiment, file)) {
      problems.push_back(store::describe_kept(file.label.name));
      continue;
    }
    pictures[file.digest.hash] = concat("data:", type, ";base64,", base64_of(bytes));
    bytes_left -= bytes.size();
  }
  return pictures;
}

/// Masks secrets in every string of `value`. The names of series are in no event, so masking the
/// experiment's events has not reached them.
Json with_masked_names(Json value, const store::OutboundFilter& filter) {
  if (value.is_string()) return filter.redact_name(value.get<std::string>());
  if (!value.is_structured()) return value;
  for (Json& item : value) {
    if (!item.is_number()) item = with_masked_names(std::move(item), filter);
  }
  return value;
}

void write_experiment(const Path& folder, bool has_replaced, bool sends_secrets,
                      std::uint64_t picture_bytes, const query::TextSink& write,
                      std::vector<std::string>& problems) {
  store::Experiment experiment(folder);
  const store::OutboundFilter filter = uploader::outbound_filter_for(experiment, sends_secrets);
  filter.mask_all_of(experiment);
  const auto dump = [&](Json value) {
    return store::dump(with_masked_names(std::move(value), filter));
  };
  write(R"({"traces":[)");
  std::string_view separator;
  for (const auto& [key, pieces] : experiment.history().series) {
    const query::DownsampleRequest request{
        .key = key, .has_times = true, .has_replaced = has_replaced};
    write(concat(std::exchange(separator, ","),
                 dump(to_json(query::downsample(experiment, request), request))));
  }
  const store::Summary summary = query::annotated_summary(
      experiment, store::Metadata(experiment.history()), store::ScanDepth::chunks);
  write(concat(R"(],"summary":)", dump(summary_for_page(summary)), R"(,"description":)",
               dump(query::describe(experiment, store::ScanDepth::chunks))));
  const auto write_unless_damaged = [&](std::string_view name, const auto& make) {
    try {
      write(concat(",\"", name, "\":", dump(make())));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      problems.emplace_back(error.what());
    }
  };
  write_unless_damaged("output",
                       [&] { return query::recent_output(experiment, reported_output_bytes); });
  write_unless_damaged("pictures",
                       [&] { return pictures_of(experiment, filter, picture_bytes, problems); });
  write("}");
  std::ranges::copy(store::gaps_of(experiment), std::back_inserter(problems));
}

}  // namespace

std::vector<std::string> write_report(const std::vector<Path>& folders, bool has_replaced,
                                      bool sends_secrets, const query::TextSink& write) {
  std::vector<std::string> problems;
  const auto write_data = [&](const query::TextSink& write_json) {
    write_json(concat(R"({"exported":)", store::now_ms(), R"(,"has_replaced":)",
                      store::dump(has_replaced), R"(,"experiments":[)"));
    for (const Path& folder : folders) {
      if (&folder != folders.data()) write_json(",");
      write_experiment(folder, has_replaced, sends_secrets, picture_bytes_max / folders.size(),
                       write_json, problems);
    }
    write_json("]}");
  };
  write_page({}, write_data, write);
  return problems;
}

}  // namespace waypost::ui
