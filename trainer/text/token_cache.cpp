#include "trainer/text/token_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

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
  for (const char* const name : {"tokens", "records", notes_document}) make_private(folder / name);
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

Path cached_folder(const Path& cache, const TokenSource& source, const struct stat& status) {
  Path folder =
      cache / store::content_hash(concat(std::filesystem::absolute(source.file).lexically_normal(),
                                         " ", status.st_size, " ", status.st_ctim.tv_sec, " ",
                                         status.st_ctim.tv_nsec, " ", source.recipe));
  // In a shared cache, another user's tokens of the same file cannot be read.
  if (struct stat entry{}; ::stat(folder.c_str(), &entry) == 0 && entry.st_uid != ::geteuid())
    folder += concat("-", ::geteuid());
  return folder;
}

std::string digest_of(const Path& folder) {
  return store::digest_file(folder / "tokens").hash + store::digest_file(folder / "records").hash;
}

}  // namespace

TokenWriter::TokenWriter(const Path& folder, std::size_t vocabulary_size)
    : folder_(folder),
      token_bytes_(vocabulary_size <= 65'536 ? 2 : 4),
      tokens_(folder),
      records_(folder) {}

void TokenWriter::add(std::span<const Token> tokens) {
  std::string bytes(tokens.size() * token_bytes_, '\0');
  for (std::size_t index = 0; index < tokens.size(); ++index)
    std::memcpy(&bytes[index * token_bytes_], &tokens[index], token_bytes_);
  tokens_.append(bytes);
}

void TokenWriter::add_record(std::span<const Token> given, std::span<const Token> learned) {
  const auto first = static_cast<std::int64_t>(tokens_.size() / token_bytes_);
  const RecordOffsets place{first, first + std::ssize(given)};
  records_.append({reinterpret_cast<const char*>(&place), sizeof place});
  add(given);
  add(learned);
}

void TokenWriter::finish(Json notes) {
  notes["token_bytes"] = token_bytes_;
  notes["tokens"] = tokens_.size() / token_bytes_;
  notes["records"] = records_.size() / sizeof(RecordOffsets);
  tokens_.rename_to(folder_ / "tokens");
  records_.rename_to(folder_ / "records");
  notes["digest"] = digest_of(folder_);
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

std::vector<std::int64_t> TokenFile::tokens(std::int64_t first, std::int64_t end) const {
  const std::string bytes = read(tokens_, token_bytes_, first, end);
  std::vector<std::int64_t> tokens(bytes.size() / token_bytes_);
  for (std::size_t index = 0; index < tokens.size(); ++index)
    std::memcpy(&tokens[index], &bytes[index * token_bytes_], token_bytes_);
  return tokens;
}

RecordOffsets TokenFile::record(std::int64_t index) const {
  if (index == record_count_) return {token_count_, token_count_};
  const std::string bytes = read(records_, sizeof(RecordOffsets), index, index + 1);
  return {store::load<std::int64_t>(bytes.data()), store::load<std::int64_t>(&bytes[8])};
}

TokenFile tokens_of(const TokenSource& source, const std::function<void(const Path&)>& write,
                    const std::function<void(const std::string&)>& notify) {
  struct stat status{};
  if (::stat(source.file.c_str(), &status) != 0) store::throw_system_error("read", source.file);
  if (S_ISDIR(status.st_mode))
    throw Error(ErrorKind::invalid, concat(source.file, " is a folder; name one file"));
  make_cache_private(source.cache);
  if (S_ISREG(status.st_mode) && status.st_size < cached_bytes_min) {
    const store::TempFolder temporary;
    write(temporary.path());
    return TokenFile(temporary.path());
  }
  const Path cache = source.cache.empty() ? default_cache() : source.cache;
  const Path folder = cached_folder(cache, source, status);
  try {
    if (S_ISREG(status.st_mode)) return TokenFile(folder);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::io) throw;
    if (store::is_present(folder)) store::try_remove_tree(folder);
  }
  notify(concat("tokenizing ", source.file, " into ", cache));
  try {
    const store::TempFolder temporary(cache);
    make_private(temporary.path());
    make_cache_private(source.cache);
    write(temporary.path());
    TokenFile tokens(temporary.path());
    // A pipe's tokens are not cached. If another process has published the same ones, either will
    // do.
    std::error_code is_taken;
    if (S_ISREG(status.st_mode)) std::filesystem::rename(temporary.path(), folder, is_taken);
    return tokens;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::io) throw;
    throw Error(error.kind(),
                concat(error.what(), "; data.cache=FOLDER puts the tokens elsewhere"));
  }
}

}  // namespace waypost::trainer
