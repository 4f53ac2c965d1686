#include "uploader/mlflow/artifacts.hpp"

#include <algorithm>

#include "store/base/limits.hpp"
#include "store/base/regex.hpp"
#include "store/format/file_names.hpp"
#include "uploader/net/json_fields.hpp"
#include "uploader/net/url.hpp"

namespace waypost::uploader {
namespace {

constexpr std::string_view artifacts_route = "2.0/mlflow-artifacts/artifacts";

/// The groups are the hashes of the path and of the name, the size, the order, and the id, which is
/// percent-coded with `=` for `%`.
constinit const store::Regex record_path =
    R"(\Awaypost/files/(\w+)\.(\w+)\.(\d+)\.(\d+)\.(.+)\.json\z)";
constinit const store::Regex output_part = R"(\Aconsole/(\d{10})\.log\z)";
/// MLflow cannot append, so a part is sent whole each time that it grows. This bounds that cost.
constexpr std::size_t output_part_bytes = 256 * store::kibibyte;

std::string hash_for_record(std::string_view text) {
  return store::content_hash(text).substr(0, 16);
}

std::string with_replaced(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

std::string order_of(const OutgoingFile& file) {
  if (!file.event) {
    const Json& about = field_of(file.asset.label.metadata, "waypost");
    return store::zero_padded(store::leading_number(file.checkpoint), 8) +
           store::zero_padded(static_cast<std::uint64_t>(integer_field(about, "saved").value_or(0)),
                              16);
  }
  return store::zero_padded(store::leading_number(file.event->stored->attempt), 8) +
         store::zero_padded(file.event->number, 12);
}

Json record_of(const OutgoingFile& file, const std::string& path) {
  const store::FileAttributes& label = file.asset.label;
  return {{"path", path},
          {"name", label.name},
          {"step", store::value_or_null(label.step)},
          {"epoch", store::value_or_null(label.epoch)},
          {"context", store::text_or_null(label.context)},
          {"type", store::text_or_null(label.type)},
          {"model", store::text_or_null(label.model)},
          {"metadata", label.metadata}};
}

}  // namespace

Artifacts::Artifacts(Client& client, const MlflowServer& server, const std::string& uri,
                     std::function<void(std::string)> note)
    : client_(&client), server_(&server), note_(std::move(note)) {
  // An address of another host must not get the credentials, so only these forms are taken.
  const std::string host = server.origin.substr(server.origin.find("//"));
  for (const std::string& start :
       {concat("mlflow-artifacts:", host, "/"), concat("mlflow-artifacts:///"),
        concat("mlflow-artifacts:/"), concat(server.base_url, "api/", artifacts_route, "/")}) {
    if (root_.empty() && uri.starts_with(start) && !uri.starts_with(start + "/"))
      root_ = uri.substr(start.size()) + "/";
  }
}

HttpRequest Artifacts::request_for(const std::string& path, HttpRequest::Method method) const {
  std::string route(artifacts_route);
  for (const Path& part : Path(root_ + path)) route += "/" + percent_encode(part.native());
  HttpRequest request = server_->get(route);
  request.method = method;
  request.is_file = true;
  request.headers.emplace_back("Content-Type: application/octet-stream");
  return request;
}

RequestResult Artifacts::refusal() const {
  if (!root_.empty())
    return {.outcome = RequestResult::Outcome::refused, .reason = "it lists no artifacts"};
  return {.outcome = RequestResult::Outcome::refused,
          .status = 400,
          .has_reached_limit = true,
          .reason =
              "it does not serve this run's artifacts, as it does for projects that were made "
              "under --serve-artifacts"};
}

Task<RequestResult> Artifacts::put(std::string path, std::string bytes,
                                   std::optional<store::FileExtents> content) {
  if (root_.empty()) co_return refusal();
  HttpRequest request = request_for(path, HttpRequest::Method::put);
  request.body = std::move(bytes);
  request.content = std::move(content);
  co_return co_await server_->send(*client_, std::move(request));
}

const Artifacts::Owner* Artifacts::last_owner_of(const std::string& path) const {
  const auto first = owners_.lower_bound(path);
  const auto last = std::find_if(first, owners_.end(), [&](const auto& owner) {
    return path.ends_with('/') ? !owner.first.starts_with(path) : owner.first != path;
  });
  const auto found = std::ranges::max_element(first, last, {}, [](const auto& owner) {
    return std::tie(owner.second.order, owner.second.id);
  });
  return found == last ? nullptr : &found->second;
}

bool Artifacts::replaces_checkpoint(const ArtifactPath& wanted, const OutgoingFile& file,
                                    const Owner& own) const {
  if (file.checkpoint.empty() || file.has_preferred_namesake) return false;
  const Owner* const owner = last_owner_of(wanted.checkpoint_folder);
  // An older copy of the experiment must not replace what a later launch has sent.
  return owner != nullptr && owner->name_hash != own.name_hash && owner->order < own.order &&
         last_owner_of(wanted.unique_folder) == nullptr;
}

Task<> Artifacts::clear_folder(const ArtifactPath& wanted, const Owner& own) {
  const std::string& folder = wanted.checkpoint_folder;
  const HttpRequest request =
      request_for(folder.substr(0, folder.size() - 1), HttpRequest::Method::remove);
  is_clearing_ = true;
  RequestResult result = co_await client_->send_at_most_once(request);
  is_clearing_ = false;
  client_->throw_if_aborted();
  if (result.is_accepted()) {
    std::erase_if(owners_, [&](const auto& owner) { return owner.first.starts_with(folder); });
    paths_.remove_folder(folder);
    note_(concat("a step was saved again, so ", store::in_quotes(folder), " is replaced"));
    co_return;
  }
  // A request without a reply may arrive late, and would delete whatever the folder has by then.
  owners_.emplace(wanted.unique, own);
  if (result.outcome == RequestResult::Outcome::unknown)
    result = co_await server_->send(*client_, request);
  if (result.is_accepted()) co_return;
  note_(concat(store::in_quotes(folder), " holds an abandoned checkpoint, and MLflow did not ",
               "delete it (", result.reason, "); use ", store::in_quotes(wanted.unique_folder)));
}

bool Artifacts::may_take(const std::string& path, const ArtifactPath& wanted,
                         const OutgoingFile& file, const Owner& own) const {
  // A folder with the files of two checkpoints would load as a model that never was.
  if (!file.checkpoint.empty()) {
    if (file.has_preferred_namesake) return false;
    if (const Owner* const owner = last_owner_of(wanted.checkpoint_folder))
      return owner->name_hash == own.name_hash;
    return last_owner_of(wanted.unique_folder) == nullptr;
  }
  const bool overwrites = file.asset.label.overwrites;
  const Owner* const owner = last_owner_of(path);
  if (owner == nullptr) return overwrites || !file.has_earlier_namesake;
  // An older copy of the experiment must not overwrite what a later launch has sent.
  return owner->id == own.id ||
         (overwrites && owner->name_hash == own.name_hash && owner->order < own.order);
}

std::string Artifacts::claim_path(const ArtifactPath& wanted, const OutgoingFile& file,
                                  const Owner& own) {
  std::string path = paths_.place_for(wanted.usual);
  if (!may_take(path, wanted, file, own)) path = paths_.place_for(wanted.unique);
  owners_.emplace(path, own);
  paths_.add(path);
  return path;
}

Task<RequestResult> Artifacts::send_file(const OutgoingFile& file) {
  const store::FileAttributes& label = file.asset.label;
  const ArtifactPath wanted(file);
  if (!knows_files_) co_await read_files();
  if (!knows_files_) co_return refusal();
  const std::string name = file.checkpoint.empty()
                               ? store::dump({label.name, label.type, label.model})
                               : checkpoint_id_of(file);
  const Owner owner{label.id, hash_for_record(name), order_of(file)};
  while (is_clearing_) co_await Sleep(client_->network(), std::chrono::milliseconds(10));
  if (replaces_checkpoint(wanted, file, owner)) co_await clear_folder(wanted, owner);
  const std::string path = claim_path(wanted, file, owner);
  const std::string& bytes = file.uri.empty() ? file.bytes : file.uri;
  RequestResult result = co_await put(path, bytes, file.content);
  if (result.is_accepted() && !wanted.preview.empty())
    result = co_await put(wanted.preview, bytes, file.content);
  if (!result.is_accepted()) co_return result;
  if (wanted.is_respelled || path != wanted.usual)
    note_(concat("the file ", store::in_quotes(label.name), " is ", store::in_quotes(path)));
  const std::string record =
      concat("waypost/files/", hash_for_record(path), ".", owner.name_hash, ".",
             file.content ? file.content->size() : bytes.size(), ".", owner.order, ".",
             with_replaced(percent_encode(label.id), '%', '='), ".json");
  co_return co_await put(record, store::dump(record_of(file, path)));
}

Task<RequestResult> Artifacts::send_output(const std::vector<OutputLine>& lines) {
  if (output_path_.empty() || output_text_.size() >= output_part_bytes) {
    std::optional<Listing> parts;
    try {
      parts = co_await list("console/");
    } catch (const UploadAborted&) {
      co_return RequestResult{.outcome = RequestResult::Outcome::not_delivered};
    }
    if (!parts) co_return refusal();
    // The offset is new even if an earlier request is still on its way, and so is not listed.
    auto number = static_cast<std::uint64_t>(lines.front().offset);
    for (const auto& [path, size] : *parts) {
      if (const store::RegexMatch part = output_part.find(path))
        number = std::max(number, store::parse_number<std::uint64_t>(part[1]).value_or(0) + 1);
    }
    output_path_ = concat("console/", store::zero_padded(number, 10), ".log");
    output_text_.clear();
  }
  HttpRequest request = request_for(output_path_, HttpRequest::Method::put);
  request.body = output_text_;
  // Bytes that are not UTF-8 are replaced, as reconciliation expects of a server.
  for (const OutputLine& line : lines)
    request.body += store::parse_json(store::dump(line.text)).get<std::string>();
  RequestResult result = co_await client_->send_at_most_once(request);
  output_text_ = std::move(request.body);
  // A request without a reply may arrive late, and would undo whatever was added to its part since.
  if (!result.is_accepted()) output_path_.clear();
  co_return result;
}

Task<std::optional<Artifacts::Listing>> Artifacts::list(std::string folder) {
  if (root_.empty()) co_return std::nullopt;
  Listing files;
  for (std::vector<std::string> waiting(1, folder); !waiting.empty();) {
    folder = std::move(waiting.back());
    waiting.pop_back();
    const std::string whole = root_ + folder;
    const RequestResult result = co_await server_->send(
        *client_, server_->get(concat(artifacts_route, "?path=",
                                      percent_encode(whole.substr(0, whole.size() - 1)))));
    if (!result.is_accepted()) co_return std::nullopt;
    for (const Json& entry : field_of(result.body, "files")) {
      const std::string path = folder + text_field(entry, "path");
      if (field_of(entry, "is_dir") == true) {
        waiting.push_back(path + "/");
      } else {
        files[path] = integer_field(entry, "file_size").value_or(0);
      }
    }
  }
  co_return files;
}

Task<std::optional<RemoteFiles>> Artifacts::read_files() {
  const std::optional<Listing> listing = co_await list("");
  if (!listing) co_return std::nullopt;
  std::map<std::string, std::string, std::less<>> paths_by_hash;
  for (const auto& [path, size] : *listing) {
    paths_by_hash[hash_for_record(path)] = path;
    paths_.add(path);
  }
  // Pairs of an id and a path, for the files that have the size in their record.
  std::vector<std::pair<std::string, std::string>> whole;
  for (const auto& [name, size] : *listing) {
    const store::RegexMatch record = record_path.find(name);
    const auto found = record ? paths_by_hash.find(record[1]) : paths_by_hash.end();
    if (found == paths_by_hash.end()) continue;
    const std::string& path = found->second;
    const std::string id = percent_decode(with_replaced(std::string(record[5]), '=', '%'));
    owners_.emplace(path, Owner{id, std::string(record[2]), std::string(record[4])});
    // A file of another size counts as missing, and is then sent to the same path again.
    if (record[3] == std::to_string(listing->at(path))) whole.emplace_back(id, path);
  }
  RemoteFiles files;
  for (const auto& [id, path] : whole) {
    if (last_owner_of(path)->id == id) files[id] = {.name = path, .is_checked = true};
  }
  knows_files_ = true;
  co_return files;
}

Task<std::optional<std::string>> Artifacts::read_output() {
  const std::optional<Listing> parts = co_await list("console/");
  if (!parts) co_return std::nullopt;
  std::string text;
  for (const auto& [path, size] : *parts) {
    if (!output_part.find(path)) continue;
    const RequestResult result =
        co_await server_->send(*client_, request_for(path, HttpRequest::Method::get));
    if (!result.is_accepted() || !result.body.is_string()) co_return std::nullopt;
    text += result.body.get_ref<const std::string&>();
  }
  co_return text;
}

}  // namespace waypost::uploader
