#include "trainer/text/decompression.hpp"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <memory>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

class Decompressor {
 public:
  explicit Decompressor(const Path& path) : path_(path), file_(store::File::open_to_read(path)) {
    using std::string_view_literals::operator""sv;
    fill();
    for (const std::string_view start : {"\xFD"
                                         "7zXZ\0"sv,
                                         "BZh91AY&SY"sv, "PK\3\4"sv}) {
      if (input_.starts_with(start))
        throw Error(ErrorKind::invalid,
                    concat(path, " is compressed with neither gzip nor zstd; unpack it first"));
    }
    if (input_.starts_with("\x1F\x8B")) {
      constexpr int gzip_window_bits = 15 + 16;
      gzip_.emplace();
      if (inflateInit2(&*gzip_, gzip_window_bits) != Z_OK) throw std::bad_alloc();
    } else if (input_.starts_with("\x28\xB5\x2F\xFD") || input_.starts_with("\x50\x2A\x4D\x18")) {
      // The second is the frame with which `pzstd` begins. The window is that of `zstd --long=31`.
      zstd_.reset(ZSTD_createDStream());
      if (!zstd_) throw std::bad_alloc();
      ZSTD_DCtx_setParameter(zstd_.get(), ZSTD_d_windowLogMax, 31);
    }
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() {
    if (gzip_) inflateEnd(&*gzip_);
  }

  std::size_t read(char* into, std::size_t count) {
    while (true) {
      const bool is_at_end = input_.empty() && !fill();
      if (is_at_end && !is_inside_stream_) return 0;
      if (const std::size_t written = convert(into, count); written > 0) return written;
      if (is_at_end && is_inside_stream_) refuse("it is cut short");
    }
  }

 private:
  bool fill() {
    input_ = {buffer_.data(), file_.read(buffer_.data(), buffer_.size())};
    return !input_.empty();
  }

  /// Takes bytes from the input, and returns how many it has written, which may be none.
  std::size_t convert(char* into, std::size_t count) {
    if (gzip_) return from_gzip(*gzip_, into, count);
    if (zstd_) return from_zstd(into, count);
    count = input_.copy(into, count);
    input_.remove_prefix(count);
    return count;
  }

  std::size_t from_gzip(z_stream& stream, char* into, std::size_t count) {
    stream.next_in = reinterpret_cast<const Bytef*>(input_.data());
    stream.avail_in = static_cast<uInt>(input_.size());
    stream.next_out = reinterpret_cast<Bytef*>(into);
    stream.avail_out = static_cast<uInt>(count);
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) refuse(zError(status));
    input_.remove_prefix(input_.size() - stream.avail_in);
    count -= stream.avail_out;
    is_inside_stream_ = status != Z_STREAM_END;
    if (!is_inside_stream_) inflateReset(&stream);
    return count;
  }

  std::size_t from_zstd(void* into, std::size_t count) {
    ZSTD_inBuffer input{input_.data(), input_.size(), 0};
    ZSTD_outBuffer output{into, count, 0};
    const std::size_t status = ZSTD_decompressStream(zstd_.get(), &output, &input);
    if (ZSTD_isError(status) != 0) refuse(ZSTD_getErrorName(status));
    input_.remove_prefix(input.pos);
    is_inside_stream_ = status != 0;
    return output.pos;
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    throw Error(ErrorKind::invalid,
                concat(path_, " cannot be decompressed (", reason, "); copy it again"));
  }

  Path path_;
  store::File file_;
  std::string buffer_ = std::string(256 * store::kibibyte, '\0');
  /// The part of the buffer that is not yet converted.
  std::string_view input_;
  std::optional<z_stream> gzip_;
  std::unique_ptr<ZSTD_DStream, decltype(&ZSTD_freeDStream)> zstd_{nullptr, ZSTD_freeDStream};
  bool is_inside_stream_ = false;
};

}  // namespace

store::TextReader::ByteSource decompressed_bytes_of(const Path& file) {
  return std::bind_front(&Decompressor::read, std::make_shared<Decompressor>(file));
}

}  // namespace waypost::trainer
