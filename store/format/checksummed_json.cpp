#include "store/format/checksummed_json.hpp"

#include <cerrno>
#include <cstdio>
#include <thread>

#include "store/base/hash.hpp"
#include "store/format/version.hpp"

namespace waypost::store {
namespace {

constexpr std::size_t document_bytes_max = 256 * mebibyte;

/// The start of a document, up to the comma after its checksum. `rest` is all that follows.
std::string prefix_for(std::string_view rest) {
  return concat(R"({"checksum":")", content_hash(rest), "\",");
}

}  // namespace

std::string encode_document(Json body, std::uint32_t version) {
  body["format"] = version;
  const std::string rest = dump(body).substr(1) + "\n";
  return prefix_for(rest) + rest;
}

Json decode_document(std::string_view bytes, const Path& file) {
  const std::size_t prefix_bytes = prefix_for("").size();
  if (bytes.size() < prefix_bytes || !bytes.starts_with(prefix_for(bytes.substr(prefix_bytes)))) {
    throw Error(ErrorKind::damaged, concat(file, " is damaged: its checksum does not match"));
  }
  Json body = parse_stored_json(bytes);
  check_format_version(body.value("format", std::uint64_t{0}), file);
  return body;
}

Json read_document(const Path& file) {
  return decode_document(read_file(file, document_bytes_max), file);
}

Json read_owner(const Path& folder, std::string_view document_name) {
  constexpr int tries = 20;
  for (int attempt = 1;; ++attempt) {
    try {
      return read_document(folder / document_name);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::not_found || attempt == tries) throw;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10 * attempt));
    list_folder(folder.parent_path());  // Opening the parent makes NFS check what it has cached.
  }
}

Claim claim_folder(const Path& folder, std::string_view document_name, Json body) {
  const std::string token = random_hex(32);
  body["token"] = token;
  const Path prepared = folder.parent_path() / concat(token, ".tmp");
  make_folders(folder.parent_path());
  try {
    if (!std::filesystem::create_directory(prepared)) throw_system_error("create", prepared);
    write_synced(prepared / document_name, encode_document(std::move(body), first_format_version));
    sync_folder(prepared);
    // NFS can report a failure for a rename that it retried, so the token alone says who won.
    if (std::rename(prepared.c_str(), folder.c_str()) != 0) {
      const int code = errno;
      const bool is_taken = code == ENOTEMPTY || code == EEXIST || is_present(folder);
      errno = code;
      if (!is_taken) throw_system_error("create", folder);
      try_remove_tree(prepared);
    }
  } catch (const std::filesystem::filesystem_error& error) {
    errno = error.code().value();
    throw_system_error("create a folder in", folder.parent_path());
  } catch (const Error&) {
    try_remove_tree(prepared);
    throw;
  }
  sync_folder(folder.parent_path());
  Json owner = read_owner(folder, document_name);
  return {.won = owner.value("token", "") == token, .owner = std::move(owner)};
}

}  // namespace waypost::store
