#include "store/bundle/bundle_writer.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include <waypost/error.hpp>

#include "store/base/interruption.hpp"
#include "store/base/text.hpp"
#include "store/bundle/bundle_format.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"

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

/// Returns the folder of `file`, after making room there by removing what killed writers left.
Path cleared_folder_of(const Path& file) {
  remove_abandoned_temp_files(file.parent_path());
  return file.parent_path();
}

}  // namespace

BundleWriter::BundleWriter(Path file, std::uint64_t part_bytes)
    : file_(std::move(file)), part_bytes_(part_bytes), first_(cleared_folder_of(file_)) {
  write(std::string(bundle_header_bytes, '\0'));
}

BundleWriter::~BundleWriter() {
  later_.reset();
  while (parts_ > 1) try_remove_tree(temporary_part(--parts_));
}

Path BundleWriter::temporary_part(std::size_t index) const {
  return bundle_part(first_.path(), index);
}

void BundleWriter::begin_part() {
  if (parts_ == bundle_parts_max) {
    throw Error(ErrorKind::invalid, concat("the bundle would have more than ", bundle_parts_max,
                                           " parts; give --split a larger size"));
  }
  last_part().sync();
  later_ = File::create(temporary_part(parts_++));
  later_->restrict_to(first_.path());
}

void BundleWriter::write(std::string_view bytes) {
  // An exception leaves this set.
  has_failed_ = true;
  throw_if_interrupted();
  while (!bytes.empty()) {
    const std::uint64_t offset = size_ % part_bytes_;
    if (offset == 0 && size_ > 0) begin_part();
    const std::string_view fitting = bytes.substr(0, part_bytes_ - offset);
    last_part().write_at(offset, fitting);
    size_ += fitting.size();
    bytes.remove_prefix(fitting.size());
  }
  has_failed_ = false;
}

void BundleWriter::cut_back_to(std::uint64_t size) {
  has_failed_ = true;
  const std::size_t last = (size - 1) / part_bytes_;
  if (parts_ > last + 1) {
    later_.reset();
    while (parts_ > last + 1) remove_tree(temporary_part(--parts_));
    if (last > 0) later_ = File::open_to_write(temporary_part(last));
  }
  if (::truncate(temporary_part(last).c_str(), static_cast<off_t>(size - (last * part_bytes_))) !=
      0)
    throw_system_error("write", temporary_part(last));
  size_ = size;
  has_failed_ = false;
}

std::vector<std::string> BundleWriter::add(const ExperimentPackage& package) {
  const std::uint64_t package_at = size_;
  std::vector<std::string> problems;
  Json entries = Json::array();
  for (const PackageEntry& entry : package.entries) {
    const std::uint64_t entry_at = size_;
    if (entry.path.starts_with(artifacts_folder)) version_ = format_version;
    try {
      if (is_more_private(entry.content.file(), first_.path())) {
        for (std::size_t part = 0; part < parts_; ++part)
          File::open_to_read(temporary_part(part)).restrict_to(entry.content.file());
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
  const std::string index = encode_document({{"experiments", std::move(experiments_)}}, version_);
  if (index.size() > bundle_index_bytes_max) {
    throw Error(ErrorKind::invalid, "there are too many files for one bundle; make several");
  }
  write(index);
  first_.file().write_at(0, encode_bundle_header({.total_bytes = size_,
                                                  .index_bytes = index.size(),
                                                  .part_bytes = part_bytes_,
                                                  .version = version_}));
  first_.file().sync();
  if (later_) later_->sync();
  // Up to here, a failure or a signal leaves an earlier bundle whole. Only renames follow.
  throw_if_interrupted();
  const std::uint64_t earlier_parts = parts_of_bundle(file_);
  std::vector<Path> names{file_};
  for (std::size_t part = 1; part < parts_; ++part) {
    names.push_back(bundle_part(file_, part));
    if (std::rename(temporary_part(part).c_str(), names.back().c_str()) != 0)
      throw_system_error("publish", names.back());
  }
  // The first part is published last, so that the bundle is not seen before it is whole.
  if (std::exchange(parts_, 1) > 1) sync_folder(file_.parent_path());
  rename_synced(first_.path(), file_);
  for (std::size_t stale = names.size(); stale < earlier_parts; ++stale)
    remove_tree(bundle_part(file_, stale));
  return names;
}

}  // namespace waypost::store
