#include "trainer/text/token_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <numeric>

#include "store/base/bytes.hpp"
#include "store/base/environment.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"

namespace waypost::trainer {
namespace {

constexpr const char* notes_document = "notes.json";
constexpr std::int64_t cached_bytes_min = 16 * store::mebibyte;

Path default_cache() { return store::xdg_folder("XDG_CACHE_HOME", ".cache") / "tokens"; }

/// The text follows from its tokens, so they are for their owner alone. This fails, and does no
/// harm, for what is absent or another user's, and on a filesystem without modes.
void make_private(const Path& path) {
  using std::filesystem::perms;
  std::error_code ignored;
  std::filesystem::permissions(path, perms::group_all | perms::others_all,
                               std::filesystem::perm_options::remove, ignored);
}

/// Does nothing to a folder that holds no tokens.
void make_tokens_private(const Path& folder) {
  if (std::error_code unknown; !is_regular_file(folder / "tokens", unknown) ||
                               !is_regular_file(folder / notes_document, unknown))
    return;
  make_private(folder);
  for (const char* const name : {"tokens", "mask", "records", notes_document})
    make_private(folder / name);
}

/// A folder that the user chose keeps its own mode, since it may have other uses.
void make_cache_private(const Path& chosen) {
  const Path cache = chosen.empty() ? default_cache() : chosen;
  if (chosen.empty()) {
    make_private(cache.parent_path());
    make_private(cache);
  }
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(cache, unreadable))
    make_tokens_private(entry.path());
}

/// What the filesystem says of a source's files.
struct FileStatus {
  explicit FileStatus(const DataSource& data) {
    for (const Path& file : data.files) {
      struct stat status{};
      if (::stat(file.c_str(), &status) != 0) store::throw_system_error("read", file);
      are_regular &= S_ISREG(status.st_mode);
      bytes += status.st_size;
      identity += concat(std::filesystem::absolute(file).lexically_normal(), " ", status.st_size,
                         " ", status.st_ctim.tv_sec, " ", status.st_ctim.tv_nsec, " ");
    }
  }

  bool are_regular = true;
  std::int64_t bytes = 0;
  /// This changes whenever one of the files does.
  std::string identity;
};

Path cached_folder(const Path& cache, const TokenSource& source, const FileStatus& status) {
  Path folder = cache / store::content_hash(status.identity + source.recipe);
  // In a shared cache, another user's tokens of the same file cannot be read.
  if (struct stat entry{}; ::stat(folder.c_str(), &entry) == 0 && entry.st_uid != ::geteuid())
    folder += concat("-", ::geteuid());
  return folder;
}

std::string digest_of(const Path& folder) {
  std::string digest;
  for (const char* const name : {"tokens", "mask", "records"})
    digest += store::digest_file(folder / name).hash;
  return digest;
}

TokenFile temporary_tokens(const std::function<void(const Path&)>& write) {
  const store::TempFolder temporary;
  write(temporary.path());
  return TokenFile(temporary.path());
}

}  // namespace

TokenWriter::TokenWriter(const Path& folder, std::size_t vocabulary_size)
    : folder_(folder),
      token_bytes_(vocabulary_size <= 65'536 ? 2 : 4),
      tokens_(folder),
      mask_(folder),
      records_(folder) {}

void TokenWriter::add(std::span<const Token> tokens) {
  std::string bytes(tokens.size() * token_bytes_, '\0');
  for (std::size_t index = 0; index < tokens.size(); ++index)
    std::memcpy(&bytes[index * token_bytes_], &tokens[index], token_bytes_);
  tokens_.append(bytes);
}

void TokenWriter::add_record(const TokenExample& example, bool joins_group) {
  groups_ += joins_group ? '+' : '.';
  add(example.tokens);
  mask_.append({example.is_learned.data(), example.is_learned.size()});
  const std::uint64_t end = mask_.size();
  records_.append({reinterpret_cast<const char*>(&end), sizeof end});
}

void TokenWriter::finish(Json notes) {
  notes["token_bytes"] = token_bytes_;
  notes["tokens"] = tokens_.size() / token_bytes_;
  notes["records"] = records_.size() / sizeof(std::int64_t);
  tokens_.rename_to(folder_ / "tokens");
  mask_.rename_to(folder_ / "mask");
  records_.rename_to(folder_ / "records");
  notes["digest"] = digest_of(folder_);
  if (groups_.find('+') != std::string::npos) notes["groups"] = groups_;
  store::write_synced(folder_ / notes_document, store::encode_document(std::move(notes)));
  make_tokens_private(folder_);
}

TokenFile::TokenFile(const Path& folder)
    : folder_(folder),
      notes_(store::read_document(folder / notes_document)),
      token_bytes_(notes_.at("token_bytes")),
      token_count_(notes_.at("tokens")),
      record_count_(notes_.at("records")),
      tokens_(store::File::open_to_read(folder / "tokens")),
      mask_(store::File::open_to_read(folder / "mask")),
      records_(store::File::open_to_read(folder / "records")) {
  if (notes_.at("digest") != digest_of(folder))
    throw Error(ErrorKind::damaged, concat("the tokens in ", folder, " are damaged; delete them"));
}

std::string TokenFile::read(const store::File& file, std::size_t item_bytes, std::int64_t first,
                            std::int64_t end) const {
  const std::size_t wanted = static_cast<std::size_t>(end - first) * item_bytes;
  std::string bytes = file.read_at(static_cast<std::uint64_t>(first) * item_bytes, wanted);
  if (bytes.size() == wanted) return bytes;
  throw Error(ErrorKind::damaged, concat("the tokens in ", folder_, " are cut short; delete them"));
}

Tokens TokenFile::tokens(std::int64_t first, std::int64_t end) const {
  const std::string bytes = read(tokens_, token_bytes_, first, end);
  Tokens tokens(bytes.size() / token_bytes_);
  for (std::size_t index = 0; index < tokens.size(); ++index)
    std::memcpy(&tokens[index], &bytes[index * token_bytes_], token_bytes_);
  return tokens;
}

TokenExample TokenFile::record(std::int64_t index) const {
  const std::string ends =
      read(records_, sizeof(std::int64_t), std::max<std::int64_t>(index - 1, 0), index + 1);
  const std::int64_t first = index == 0 ? 0 : store::load<std::int64_t>(ends.data());
  const auto end = store::load<std::int64_t>(&ends[ends.size() - sizeof(std::int64_t)]);
  const std::string mask = read(mask_, 1, first, end);
  return {tokens(first, end), {mask.begin(), mask.end()}};
}

std::int64_t TokenFile::group_count() const {
  return record_count_ - std::ranges::count(notes_.value("groups", ""), '+');
}

std::vector<std::int64_t> TokenFile::group_starts() const {
  std::vector<std::int64_t> starts;
  if (!notes_.contains("groups")) return starts;
  std::int64_t record = 0;
  for (const char mark : notes_.at("groups").get<std::string>() + '.') {
    if (mark == '.') starts.push_back(record);
    ++record;
  }
  return starts;
}

std::vector<std::int64_t> TokenFile::record_lengths() const {
  const std::string ends = read(records_, sizeof(std::int64_t), 0, record_count_);
  std::vector<std::int64_t> lengths(static_cast<std::size_t>(record_count_));
  std::ranges::copy(ends, reinterpret_cast<char*>(lengths.data()));
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  return lengths;
}

TokenFile tokens_of(const TokenSource& source, const std::function<void(const Path&)>& write,
                    const std::function<void(const std::string&)>& notify) {
  const FileStatus status(source.data);
  if (!source.is_read_only) make_cache_private(source.cache);
  if (status.are_regular && status.bytes < cached_bytes_min) return temporary_tokens(write);
  const Path cache = source.cache.empty() ? default_cache() : source.cache;
  const Path folder = cached_folder(cache, source, status);
  try {
    if (status.are_regular) return TokenFile(folder);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::io) throw;
    if (!source.is_read_only && store::is_present(folder)) store::try_remove_tree(folder);
  }
  notify(concat("tokenizing ", source.data.name, " into ",
                source.is_read_only ? store::temporary_folder() : cache));
  if (source.is_read_only) return temporary_tokens(write);
  try {
    const store::TempFolder temporary(cache);
    make_private(temporary.path());
    make_cache_private(source.cache);
    write(temporary.path());
    TokenFile tokens(temporary.path());
    // A pipe's tokens are not cached. If another process has published the same ones, either will
    // do.
    std::error_code is_taken;
    if (status.are_regular) std::filesystem::rename(temporary.path(), folder, is_taken);
    return tokens;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::io) throw;
    throw Error(error.kind(),
                concat(error.what(), "; data.cache=FOLDER puts the tokens elsewhere"));
  }
}

}  // namespace waypost::trainer
