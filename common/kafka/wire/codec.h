#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "common/kafka/types.h"
#include "common/kafka/wire/byte_buffer.h"

// The compression of record batches, each codec by its own library. Neither class is for several threads at once.
namespace millrace::kafka::wire {

// Numbered as in a batch's attributes.
enum class Codec : std::uint8_t { kNone, kGzip, kSnappy, kLz4, kZstd };

// By its name in `compression.type`.
std::optional<Codec> codec_named(std::string_view name);

inline constexpr ErrorCode kBadCompression = -198;

// A batch that expands to more is refused. It is librdkafka's limit too, as the data path sets it.
inline constexpr std::size_t kMaxExpandedBytes = 1'000'000'000;

class Compressor {
 public:
  // `level` is as in `compression.level`: -1 for the codec's default.
  explicit Compressor(Codec codec, int level = -1);
  ~Compressor();
  Compressor(const Compressor&) = delete;
  Compressor& operator=(const Compressor&) = delete;

  [[nodiscard]] Codec codec() const { return codec_; }

  // Appends to `out`.
  void compress(std::string_view bytes, ByteBuffer& out);

 private:
  struct Contexts;
  Codec codec_;
  int level_;
  std::unique_ptr<Contexts> contexts_;
};

// Makes a codec's context when it first meets that codec, and keeps it.
class Decompressor {
 public:
  Decompressor();
  ~Decompressor();
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  // All of these append to `out`, and throw Error with kBadCompression if the bytes are damaged or cut short. The
  // decompressor is then still fit for other bytes.

  // Returns false if `bytes` expand to more than `limit`. Unless it succeeds, `out` is left as it was.
  [[nodiscard]] bool try_expand(Codec codec, std::string_view bytes, ByteBuffer& out, std::size_t limit);
  // Throws in that case too.
  void expand(Codec codec, std::string_view bytes, ByteBuffer& out, std::size_t limit = kMaxExpandedBytes);

  // Piece by piece. `bytes` must stay until the last.
  void start(Codec codec, std::string_view bytes);
  // Appends up to `most` bytes, or one block of snappy, which is at most 22 times as large as it was. Returns false
  // after the last piece.
  [[nodiscard]] bool expand_next(ByteBuffer& out, std::size_t most);

 private:
  struct Contexts;
  std::unique_ptr<Contexts> contexts_;
  Codec codec_ = Codec::kNone;
  std::string_view rest_;
  bool is_xerial_ = false;
};

}  // namespace millrace::kafka::wire
