#include "uploader/comet/zip.hpp"

#include <zip.h>
#include <zlib.h>

#include <algorithm>
#include <future>
#include <utility>

#include <waypost/error.hpp>

#include "store/base/interruption.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

/// Sets `source`, if that is given, to what the zip reads from.
zip* open_zip(const Path& file, int flags, zip_source_t** source = nullptr) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* const bytes = zip_source_file_create(file.c_str(), 0, -1, &error);
  if (source != nullptr) *source = bytes;
  zip* const opened = bytes == nullptr ? nullptr : zip_open_from_source(bytes, flags, &error);
  if (opened != nullptr) return opened;
  zip_source_free(bytes);
  const int code = zip_error_code_zip(&error);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  const bool is_the_disk = code == ZIP_ER_OPEN || code == ZIP_ER_READ || code == ZIP_ER_NOENT;
  throw Error(is_the_disk ? ErrorKind::io : ErrorKind::damaged,
              concat(file, is_the_disk ? " cannot be opened (" : " is cut off or damaged (", reason,
                     is_the_disk ? ")" : "); copy it again"));
}

/// Adds an uncompressed member, and takes `bytes` over. Returns false if it is null or is refused.
bool add_stored(zip* archive, const std::string& name, zip_source_t* bytes) {
  const zip_int64_t index = bytes == nullptr ? -1 : zip_file_add(archive, name.c_str(), bytes, 0);
  if (index < 0) {
    zip_source_free(bytes);
    return false;
  }
  zip_set_file_compression(archive, static_cast<zip_uint64_t>(index), ZIP_CM_STORE, 0);
  return true;
}

uLong crc_of(const store::FileExtents& content) {
  uLong crc = 0;
  content.for_each_block([&](std::string_view block) {
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(block.data()), block.size());
  });
  return crc;
}

}  // namespace

ZipReader::ZipReader(Path file)
    : file_(std::move(file)), zip_(open_zip(file_, ZIP_RDONLY, &source_), zip_discard) {
  constexpr zip_int64_t entries_max = 1'000'000;
  std::error_code unknown;
  allowance_ = std::max<std::uint64_t>(256 * store::mebibyte, 200 * file_size(file_, unknown));
  const zip_int64_t entries = zip_get_num_entries(zip_.get(), 0);
  std::uint64_t left = allowance_;
  for (zip_int64_t index = 0; index < entries; ++index) {
    zip_stat_t status;
    if (zip_stat_index(zip_.get(), static_cast<zip_uint64_t>(index), 0, &status) != 0) continue;
    if (entries > entries_max || status.size > left) {
      throw Error(ErrorKind::invalid,
                  concat(file_,
                         " is past the limits of a million members, and of 256 MiB or 200 "
                         "times its size when unpacked; zip it again without compression"));
    }
    left -= status.size;
  }
  const char* const name = "experiment.json";
  const zip_int64_t nested = zip_name_locate(zip_.get(), name, ZIP_FL_NODIR);
  if (nested >= 0 && !find(name)) {
    folder_ = zip_get_name(zip_.get(), static_cast<zip_uint64_t>(nested), 0);
    folder_.resize(folder_.rfind('/') + 1);
  }
}

bool ZipReader::is_empty() const { return zip_get_num_entries(zip_.get(), 0) == 0; }

std::optional<ZipReader::Entry> ZipReader::find(const std::string& name) const {
  zip_stat_t status;
  if (zip_stat(zip_.get(), (folder_ + name).c_str(), 0, &status) != 0) return std::nullopt;
  return Entry{.index = status.index, .bytes = status.size, .crc = status.crc};
}

void ZipReader::read(const Entry& entry, const store::BlockSink& take) {
  const auto refuse = [&](std::string_view reason) {
    throw Error(ErrorKind::damaged, concat(file_, " is damaged (", reason, "); copy it again"));
  };
  // Messages could name one member over and over.
  if (entry.bytes > allowance_) refuse("it unpacks to more than it may");
  allowance_ -= entry.bytes;
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
      zip_fopen_index(zip_.get(), entry.index, 0), zip_fclose);
  if (!member) refuse(zip_strerror(zip_.get()));
  std::string block(std::min<std::uint64_t>(entry.bytes + 1, 256 * store::kibibyte), '\0');
  for (std::uint64_t left = entry.bytes;;) {
    store::throw_if_interrupted();
    const zip_int64_t got = zip_fread(member.get(), block.data(), block.size());
    if (got < 0) refuse(zip_file_strerror(member.get()));
    const auto bytes = static_cast<std::size_t>(got);
    if (bytes > left || (bytes == 0 && left > 0)) refuse("a member is not of its stated size");
    if (bytes == 0) return;
    left -= bytes;
    take({block.data(), bytes});
  }
}

std::optional<store::FileExtents> ZipReader::locate(const Entry& entry) const {
  zip_stat_t status;
  if (zip_stat_index(zip_.get(), entry.index, 0, &status) != 0 ||
      status.comp_method != ZIP_CM_STORE || status.encryption_method != ZIP_EM_NONE) {
    return std::nullopt;
  }
  // libzip does not say where a member begins, but reading its first byte leaves the file there.
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
      zip_fopen_index(zip_.get(), entry.index, 0), zip_fclose);
  char first = 0;
  if (!member || zip_fread(member.get(), &first, 1) != 1) return std::nullopt;
  const zip_int64_t after_first = zip_source_tell(source_);
  if (after_first < 1) return std::nullopt;
  const auto offset = static_cast<std::uint64_t>(after_first - 1);
  return store::FileExtents(file_, offset + entry.bytes).slice(offset, entry.bytes);
}

std::optional<ZipReader::InPlace> ZipReader::find_in_place(const Entry& entry) {
  const std::optional<store::FileExtents> content = locate(entry);
  if (!content || entry.bytes > allowance_) return std::nullopt;
  // The CRC is several times slower than the hash, so another thread takes most of it.
  const std::uint64_t own_bytes = entry.bytes / 3;
  const store::FileExtents rest = content->slice(own_bytes, entry.bytes);
  std::future<uLong> crc_of_rest = std::async(std::launch::async, crc_of, rest);
  store::Hasher hasher;
  content->for_each_block([&](std::string_view block) { hasher.add(block); });
  const uLong own_crc = crc_of(content->slice(0, own_bytes));
  if (crc32_combine(own_crc, crc_of_rest.get(), static_cast<z_off_t>(rest.size())) != entry.crc)
    return std::nullopt;
  allowance_ -= entry.bytes;
  return InPlace{*content, hasher.digest()};
}

ZipWriter::ZipWriter(Path file)
    : file_(std::move(file)), zip_(open_zip(file_, ZIP_CREATE | ZIP_TRUNCATE), zip_discard) {}

void ZipWriter::fail() const {
  throw Error(ErrorKind::io, concat("cannot write ", file_, ": ", zip_strerror(zip_.get())));
}

void ZipWriter::add_file(const std::string& name, const Path& source) {
  if (!add_stored(zip_.get(), name, zip_source_file(zip_.get(), source.c_str(), 0, 0))) fail();
}

void ZipWriter::close() {
  if (zip_close(zip_.get()) != 0) fail();
  std::ignore = zip_.release();
}

std::string zipped_patch(std::string_view patch) {
  // The zip is made in memory, since an upload must also work when every disk is full.
  const auto check = [](bool has_worked) {
    if (!has_worked) throw Error(ErrorKind::io, "cannot zip the git patch");
  };
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> output(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  check(output != nullptr);
  std::unique_ptr<zip, void (*)(zip*)> archive(
      zip_open_from_source(output.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  check(archive != nullptr);
  zip_source_keep(output.get());  // The archive has taken over the first reference.
  check(add_stored(archive.get(), store::git_patch_name,
                   zip_source_buffer(archive.get(), patch.data(), patch.size(), 0)));
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();
  zip_stat_t status;
  check(zip_source_stat(output.get(), &status) == 0 && zip_source_open(output.get()) == 0);
  std::string bytes(status.size, '\0');
  check(std::cmp_equal(zip_source_read(output.get(), bytes.data(), bytes.size()), bytes.size()));
  return bytes;
}

}  // namespace waypost::uploader
