#include "store/bundle/bundle_format.hpp"

#include "store/base/bytes.hpp"
#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/format/version.hpp"

namespace waypost::store {

std::string encode_bundle_header(const BundleHeader& header) {
  std::string bytes(bundle_magic);
  append(bytes, header.version);
  append(bytes, header.total_bytes);
  append(bytes, header.index_bytes);
  append(bytes, header.part_bytes);
  append(bytes, checksum(bytes));
  return bytes;
}

BundleHeader read_bundle_header(const Path& file) {
  const std::string header = File::open_to_read(file).read_at(0, bundle_header_bytes);
  const std::string_view bytes = header;
  constexpr std::size_t checked_bytes = bundle_header_bytes - sizeof(std::uint64_t);
  if (bytes.size() < bundle_header_bytes) {
    throw Error(ErrorKind::damaged, concat(file, " is cut off inside its header"));
  }
  if (load<std::uint64_t>(&bytes[checked_bytes]) != checksum(bytes.substr(0, checked_bytes))) {
    throw Error(ErrorKind::damaged, concat(file, " was altered: its header is damaged"));
  }
  ByteReader reader(bytes.substr(bundle_magic.size()));
  check_format_version(reader.read<std::uint32_t>(), file);
  return {.total_bytes = reader.read<std::uint64_t>(),
          .index_bytes = reader.read<std::uint64_t>(),
          .part_bytes = reader.read<std::uint64_t>()};
}

Path bundle_part(const Path& first, std::size_t index) {
  return index == 0 ? first : Path(concat(first, ".", zero_padded(index + 1, 3)));
}

}  // namespace waypost::store
