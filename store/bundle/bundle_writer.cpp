#include "store/bundle/bundle_writer.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/bundle/bundle_format.hpp"
#include "store/format/checksummed_json.hpp"

namespace waypost::store {
namespace {

/// Returns how many parts the bundle at `file` has, or 0 if there is no bundle.
std::uint64_t parts_of_bundle(const Path& file) {
  try {
    const BundleHeader header = read_bundle_header(file);
    return std::min<std::uint64_t>(
        ((header.total_bytes - 1) / std::max<std::uint64_t>(header.part_bytes, 1)) + 1,
        bundle_parts_max);
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

BundleWriter::BundleWriter(Path file, std::uint64_t part_bytes)
    : file_(std::move(file)), part_bytes_(part_bytes) {
  remove_abandoned_temp_files(file_.parent_path());
  write(std::string(bundle_header_bytes, '\0'));
}

void BundleWriter::write(std::string_view bytes) {
  // An exception leaves this set.
  has_failed_ = true;
  while (!bytes.empty()) {
    if (parts_.empty() || parts_.back().size() == part_bytes_) {
      if (parts_.size() == bundle_parts_max) {
        throw Error(ErrorKind::invalid, concat("the bundle would have more than ", bundle_parts_max,
                                               " parts; give --split a larger size"));
      }
      if (!parts_.empty()) parts_.back().flush();
      parts_.emplace_back(file_.parent_path());
      parts_.back().file().restrict_to(parts_.front().path());
    }
    const std::string_view fitting = bytes.substr(0, part_bytes_ - parts_.back().size());
    parts_.back().append(fitting);
    size_ += fitting.size();
    bytes.remove_prefix(fitting.size());
  }
  has_failed_ = false;
}

void BundleWriter::cut_back_to(std::uint64_t size) {
  while (size_ - parts_.back().size() >= size) {
    size_ -= parts_.back().size();
    parts_.pop_back();
  }
  parts_.back().cut_to(parts_.back().size() - (size_ - size));
  size_ = size;
}

std::vector<std::string> BundleWriter::add(const ExperimentPackage& package) {
  const std::uint64_t package_at = size_;
  std::vector<std::string> problems;
  Json entries = Json::array();
  for (const PackageEntry& entry : package.entries) {
    const std::uint64_t entry_at = size_;
    try {
      if (is_more_private(entry.content.file(), parts_.front().path())) {
        for (const TempFile& part : parts_) part.file().restrict_to(entry.content.file());
      }
      entry.content.verify(entry.digest, [this](std::string_view block) { write(block); });
      entries.push_back(
          {{"path", entry.path}, {"hash", entry.digest.hash}, {"bytes", entry.digest.bytes}});
    } catch (const Error& error) {
      if (has_failed_) throw;
      cut_back_to(error.kind() == ErrorKind::damaged ? entry_at : package_at);
      if (error.kind() != ErrorKind::damaged) throw;
      problems.emplace_back(error.what());
    }
  }
  experiments_.push_back({{"key", package.key}, {"members", std::move(entries)}});
  return problems;
}

std::vector<Path> BundleWriter::finish() {
  const std::string index = encode_document({{"experiments", std::move(experiments_)}});
  if (index.size() > bundle_index_bytes_max) {
    throw Error(ErrorKind::invalid, "there are too many files for one bundle; make several");
  }
  write(index);
  parts_.front().flush();
  parts_.front().file().write_at(
      0, encode_bundle_header(
             {.total_bytes = size_, .index_bytes = index.size(), .part_bytes = part_bytes_}));
  const std::uint64_t earlier_parts = parts_of_bundle(file_);
  std::vector<Path> names(parts_.size());
  // The first part is published last, so that the bundle is not seen before it is whole.
  for (; !parts_.empty(); parts_.pop_back()) {
    const std::size_t last = parts_.size() - 1;
    names[last] = bundle_part(file_, last);
    parts_.back().rename_to(names[last]);
  }
  for (std::size_t stale = names.size(); stale < earlier_parts; ++stale)
    remove_tree(bundle_part(file_, stale));
  return names;
}

}  // namespace waypost::store
