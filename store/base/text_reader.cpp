#include "store/base/text_reader.hpp"

#include <rapidjson/encodedstream.h>

#include <algorithm>
#include <array>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {

constexpr std::size_t text_block_bytes = 256 * kibibyte;

// NOLINTBEGIN(readability-identifier-naming): RapidJSON names the members of its streams.

/// A `ByteSource` as a byte stream of RapidJSON's. Past the end, it yields zeros.
class BufferedByteStream {  // NOLINT(misc-use-internal-linkage): `Decoder` has one as a member.
 public:
  /// The library widens each byte to a code unit, which must not extend its sign.
  using Ch = unsigned char;

  explicit BufferedByteStream(TextReader::ByteSource source) : source_(std::move(source)) {}

  /// Returns the bytes by which the library chooses the encoding. A shorter first line is padded,
  /// since a person who pressed Enter at a prompt sends no more.
  const char* Peek4() {
    while (size_ < start_.size() && std::count(block_.data(), &block_[size_], '\n') == 0 && fill())
      continue;
    std::copy_n(block_.data(), std::min(size_, start_.size()), start_.data());
    return start_.data();
  }

  Ch Take() {
    if (next_ == size_) [[unlikely]] {
      next_ = size_ = 0;
      if (!fill()) return 0;
    }
    return static_cast<Ch>(block_[next_++]);
  }

  /// Takes the printable ASCII that is next in the buffer, up to `count_max` bytes.
  std::string_view take_printable(std::size_t count_max) {
    const auto rest = std::string_view(block_.data(), size_).substr(next_, count_max);
    const std::string_view taken(rest.begin(), std::ranges::find_if(rest, [](Ch byte) {
                                   return byte < ' ' || byte >= 0x80;
                                 }));
    next_ += taken.size();
    return taken;
  }

  /// Whether `Take` has gone past the last byte.
  [[nodiscard]] bool is_exhausted() const { return size_ == 0; }

 private:
  bool fill() {
    // The flag is set during the call, so that a source that throws is not called again.
    if (std::exchange(has_ended_, true)) return false;
    const std::size_t count = source_(&block_[size_], block_.size() - size_);
    size_ += count;
    has_ended_ = count == 0;
    return !has_ended_;
  }

  TextReader::ByteSource source_;
  std::array<char, 4> start_{' ', ' ', ' ', ' '};
  std::array<char, text_block_bytes> block_;
  std::size_t next_ = 0;
  std::size_t size_ = 0;
  bool has_ended_ = false;
};

/// Transcodes the input to UTF-8, line by line. The library's stream always holds the next code
/// unit, so taking a line end would wait for the next line. A line therefore ends on `Peek`.
class TextReader::Decoder {
 public:
  explicit Decoder(ByteSource source) : bytes_(std::move(source)), input_(bytes_) {}

  [[nodiscard]] bool is_at_end() const { return bytes_.is_exhausted() && input_.Peek() == 0; }
  [[nodiscard]] bool is_at(char character) const {
    return input_.Peek() == static_cast<unsigned>(character);
  }
  [[nodiscard]] bool is_in_line() const { return !is_at('\n') && !is_at('\r') && !is_at_end(); }
  char take_line_end() { return static_cast<char>(input_.Take()); }

  /// Appends to `text` until the line ends or `text` has `bytes_max`. Returns whether all was text.
  bool read_line(std::string& text, std::size_t bytes_max) {
    bool is_text = true;
    while (text.size() < bytes_max) {
      // Most of a usual file is printable ASCII, whose code unit is its UTF-8 in every encoding.
      if (input_.Peek() >= ' ' && input_.Peek() < 0x80 && !bytes_.is_exhausted()) {
        text += static_cast<char>(input_.Peek());
        if (input_.GetType() == rapidjson::kUTF8)
          text += bytes_.take_printable(bytes_max - text.size());
        input_.Take();
      } else if (is_in_line()) {
        is_text &= read_character(text);
      } else {
        break;
      }
    }
    return is_text;
  }

 private:
  /// The transcoder's input and output for one character.
  struct Character {
    using Ch = unsigned;

    [[nodiscard]] rapidjson::UTFType GetType() const { return decoder->input_.GetType(); }
    /// A bad first byte promises more bytes, and must not swallow the line end to get them.
    unsigned Take() {
      if (!decoder->is_in_line()) return 0;
      units += static_cast<char>(std::min(decoder->input_.Peek(), 0xFFU));
      return decoder->input_.Take();
    }
    void Put(char byte) { utf8 += byte; }

    Decoder* decoder;
    /// The code units that were taken. One that fits no byte is 0xFF, which UTF-8 never has.
    std::string units{};
    std::string utf8{};
  };

  // NOLINTEND(readability-identifier-naming)

  bool read_character(std::string& text) {
    using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
    // The input has ended inside this code unit, and zeros have filled it up.
    const bool is_truncated = bytes_.is_exhausted();
    Character character{this};
    const bool is_decoded = Transcoder::Transcode(character, character);
    if (is_truncated) character.utf8 = "\xFF";
    text += is_decoded ? character.utf8 : character.units;
    // The library lets a surrogate in UTF-32 through.
    return is_decoded && character.utf8[0] != '\0' && is_utf8(character.utf8);
  }

  BufferedByteStream bytes_;
  rapidjson::AutoUTFInputStream<unsigned, BufferedByteStream> input_;
};

TextReader::TextReader(std::string name, ByteSource source)
    : name_(std::move(name)), decoder_(std::make_unique<Decoder>(std::move(source))) {}

TextReader::TextReader(std::string name, std::string_view bytes)
    : TextReader(std::move(name), [bytes](char* into, std::size_t count) mutable {
        count = bytes.copy(into, count);
        bytes.remove_prefix(count);
        return count;
      }) {}

TextReader::TextReader(const Path& file)
    : TextReader(file,
                 std::bind_front(&File::read, std::make_shared<File>(File::open_to_read(file)))) {}

TextReader::~TextReader() = default;

std::optional<TextLine> TextReader::next_unchecked_line(std::size_t bytes_max) {
  if (line_.number > 0 && std::exchange(line_.has_end, false)) {
    if (decoder_->take_line_end() == '\r' && decoder_->is_at('\n')) decoder_->take_line_end();
  }
  if (decoder_->is_at_end()) return std::nullopt;
  if (!line_.is_cut) ++line_.number;
  text_.clear();
  line_.is_text = decoder_->read_line(text_, bytes_max);
  line_.text = text_;
  line_.is_cut = decoder_->is_in_line();
  line_.has_end = !line_.is_cut && !decoder_->is_at_end();
  return line_;
}

std::optional<TextLine> TextReader::next_line(std::size_t bytes_max) {
  const std::optional<TextLine> line = next_unchecked_line(bytes_max);
  if (!line || line->is_text) return line;
  throw Error(ErrorKind::invalid, concat(name_, ":", line->number, ": ", not_text_message));
}

std::string decode_text_file(std::string_view bytes) {
  const TextReader reader("", bytes);
  std::string text;
  while (!reader.decoder_->is_at_end()) {
    reader.decoder_->read_line(text, std::string::npos);
    if (!reader.decoder_->is_at_end()) text += reader.decoder_->take_line_end();
  }
  return text;
}

std::string read_text_file(const Path& file, std::size_t bytes_max) {
  const std::string bytes = read_file(file, bytes_max);
  TextReader reader(file, bytes);
  std::string text;
  while (const auto line = reader.next_line())
    text.append(line->text).append(line->has_end ? "\n" : "");
  return text;
}

}  // namespace waypost::store
