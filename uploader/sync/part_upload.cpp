#include "uploader/sync/part_upload.hpp"

#include <algorithm>
#include <fstream>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "uploader/ledger/state_folder.hpp"
#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {
namespace {

/// S3 takes at most 10,000 parts, of at least 5 MiB. Larger parts spend less time waiting for
/// replies, and smaller ones lose less when they break off.
std::uint64_t part_bytes_for(std::uint64_t file_bytes) {
  constexpr std::uint64_t parts_max = 10'000;
  return std::max(
      std::clamp<std::uint64_t>(file_bytes / 100, 5 * store::mebibyte, 16 * store::mebibyte),
      (file_bytes + parts_max - 1) / parts_max);
}

/// No signed address lasts longer than a week.
void remove_expired_journals(const Path& folder) {
  const auto oldest = std::filesystem::file_time_type::clock::now() - std::chrono::weeks(1);
  for (const std::string& name : store::list_folder(folder)) {
    std::error_code gone;
    if (last_write_time(folder / name, gone) < oldest) store::try_remove_tree(folder / name);
  }
}

}  // namespace

PartUpload::PartUpload(const std::string& place, const OutgoingFile& file)
    : content_(&file.content.value()),
      part_bytes_(part_bytes_for(content_->size())),
      journal_name_(store::content_hash(store::dump(
          {place, file.asset.label.id, file.asset.label.name, file.digest.hash, part_bytes_}))),
      etags_((content_->size() + part_bytes_ - 1) / part_bytes_) {
  if (state_folder().empty()) return;
  std::ifstream journal(state_folder() / parts_folder / journal_name_);
  for (std::string line; std::getline(journal, line);) apply(json_or(line, {}));
}

void PartUpload::apply(const Json& line) {
  if (const Json& parts = field_of(line, "parts"); parts.size() == part_count()) {
    id_ = field_of(line, "id");
    parts_.clear();
    for (const Json& part : parts) {
      parts_.push_back({.url = text_field(part, "url")});
      for (const Json& header : field_of(part, "headers")) {
        if (header.is_string()) parts_.back().headers.push_back(header);
      }
    }
  }
  if (!has_begun()) return;
  const std::int64_t index = integer_field(line, "part").value_or(-1);
  if (index >= 0 && index < std::ssize(etags_))
    etags_[static_cast<std::size_t>(index)] = text_field(line, "etag");
  was_completing_ = was_completing_ || field_of(line, "completing") == true;
}

void PartUpload::append(const Json& line) {
  try {
    // The line end comes first, so that a line which a crash has cut short spoils no other.
    std::ofstream(make_state_folder(parts_folder) / journal_name_, std::ios::app)
        << '\n'
        << store::dump(line);
  } catch (const Error&) {
    return;  // A full home must not stop an upload.
  }
}

void PartUpload::begin(Json id, std::vector<HttpRequest> parts) {
  forget();
  id_ = std::move(id);
  parts_ = std::move(parts);
  Json listed = Json::array();
  for (const HttpRequest& part : parts_)
    listed.push_back({{"url", part.url}, {"headers", part.headers}});
  append({{"id", id_}, {"parts", std::move(listed)}});
}

void PartUpload::forget() {
  parts_.clear();
  std::ranges::fill(etags_, "");
  was_completing_ = false;
  if (state_folder().empty()) return;
  store::try_remove_tree(state_folder() / parts_folder / journal_name_);
  try {
    remove_expired_journals(state_folder() / parts_folder);
  } catch (const Error&) {
    return;  // They only take a little room.
  }
}

std::size_t PartUpload::parts_sent() const {
  return part_count() - static_cast<std::size_t>(std::ranges::count(etags_, ""));
}

Task<std::optional<RequestResult>> PartUpload::send(Client& storage, const FileObserver& observer) {
  std::optional<RequestResult> failure;
  const auto send_part = [&](std::size_t index) -> Task<> {
    if (failure || !etags_[index].empty()) co_return;
    HttpRequest request = parts_.at(index);
    request.method = HttpRequest::Method::put;
    request.is_third_party = true;
    request.content = content_->slice(index * part_bytes_, part_bytes_);
    RequestResult result = co_await storage.send_idempotent(request);
    if (result.is_accepted() && result.etag.empty())
      result = {.outcome = RequestResult::Outcome::refused, .reason = "a part got no ETag"};
    if (!result.is_accepted()) {
      failure = std::move(result);
      co_return;
    }
    etags_[index] = result.etag;
    append({{"part", index}, {"etag", result.etag}});
    observer.on_part(request.content->size());
  };
  try {
    co_await for_each_concurrently(part_count(), send_part);
  } catch (const UploadAborted& aborted) {
    failure = RequestResult{.reason = aborted.what()};
  }
  co_return failure;
}

}  // namespace waypost::uploader
