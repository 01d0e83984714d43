#include "common/kafka/wire/codec.h"

#include <fmt/format.h>
#include <lz4frame.h>
#include <snappy.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <new>
#include <span>
#include <utility>

#include "common/base/bytes.h"

namespace millrace::kafka::wire {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::array kNames{"none"sv, "gzip"sv, "snappy"sv, "lz4"sv, "zstd"sv};
constexpr int kGzipWindow = MAX_WBITS + 16;
constexpr int kGzipOrZlibWindow = MAX_WBITS + 32;
constexpr int kGzipMemoryLevel = 8;
// Kafka's lz4 frames have blocks of this size. With less room than a block, the library decodes aside and copies.
constexpr std::size_t kBlockBytes = std::size_t{64} << 10U;
// snappy-java's stream: this, two versions, and then blocks that each follow their length.
constexpr std::string_view kXerialMagic = "\x82SNAPPY\0"sv;
constexpr std::size_t kXerialHeaderBytes = 16;
// The densest element of snappy copies 64 bytes and takes 3.
constexpr std::size_t kSnappyMostExpansion = 22;

template <auto Free>
struct Freer {
  void operator()(auto* context) const { Free(context); }
};
template <typename T, auto Free>
using Context = std::unique_ptr<T, Freer<Free>>;

template <auto End>
void end_stream(z_stream* stream) {
  End(stream);
  delete stream;
}

template <typename T>
T* allocated(T* context) {
  if (context == nullptr) throw std::bad_alloc();
  return context;
}

[[noreturn]] void fail(std::string_view doing, Codec codec, std::string_view why) {
  throw Error(kBadCompression, fmt::format("{} a {} batch", doing, kNames.at(static_cast<std::size_t>(codec))), why);
}

// What one call of a library's streaming decoder did.
struct Step {
  std::size_t read = 0;
  std::size_t written = 0;
  bool ends_frame = false;
};

void point(z_stream& stream, std::string_view in, std::span<char> out) {
  stream.next_in = reinterpret_cast<const Bytef*>(in.data());
  stream.avail_in = static_cast<uInt>(in.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
}

Step decode_gzip(z_stream& stream, std::string_view in, std::span<char> room) {
  point(stream, in, room);
  const int result = inflate(&stream, Z_NO_FLUSH);
  if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) {
    fail("decompress", Codec::kGzip, stream.msg != nullptr ? stream.msg : zError(result));
  }
  const Step step{in.size() - stream.avail_in, room.size() - stream.avail_out, result == Z_STREAM_END};
  if (step.ends_frame) inflateReset(&stream);
  return step;
}

Step decode_lz4(LZ4F_dctx* context, std::string_view in, std::span<char> room) {
  Step step{in.size(), room.size()};
  const std::size_t wanted = LZ4F_decompress(context, room.data(), &step.written, in.data(), &step.read, nullptr);
  if (LZ4F_isError(wanted) != 0) fail("decompress", Codec::kLz4, LZ4F_getErrorName(wanted));
  step.ends_frame = wanted == 0;
  return step;
}

Step decode_zstd(ZSTD_DCtx* context, std::string_view in, std::span<char> room) {
  ZSTD_inBuffer source{in.data(), in.size(), 0};
  ZSTD_outBuffer target{room.data(), room.size(), 0};
  const std::size_t wanted = ZSTD_decompressStream(context, &target, &source);
  if (ZSTD_isError(wanted) != 0) fail("decompress", Codec::kZstd, ZSTD_getErrorName(wanted));
  return {source.pos, target.pos, wanted == 0};
}

void expand_snappy_block(std::string_view block, ByteBuffer& out) {
  std::size_t size = 0;
  if (!snappy::GetUncompressedLength(block.data(), block.size(), &size) ||
      size > std::min(block.size() * kSnappyMostExpansion, kMaxExpandedBytes) ||
      !snappy::RawUncompress(block.data(), block.size(), out.room(size))) {
    fail("decompress", Codec::kSnappy, "a block is damaged");
  }
  out.extend(size);
}

// Takes a header or a block off snappy-java's stream.
void expand_xerial_part(std::string_view& bytes, ByteBuffer& out) {
  const bool is_header = bytes.starts_with(kXerialMagic);
  const std::size_t prefix = is_header ? kXerialHeaderBytes : sizeof(std::uint32_t);
  const std::size_t length = is_header || bytes.size() < prefix ? 0 : read_big_endian<std::uint32_t>(bytes);
  if (bytes.size() < prefix + length) fail("decompress", Codec::kSnappy, "it is cut short");
  if (!is_header) expand_snappy_block(bytes.substr(prefix, length), out);
  bytes.remove_prefix(prefix + length);
}

void compress_gzip(z_stream& stream, std::string_view bytes, ByteBuffer& out) {
  deflateReset(&stream);
  const std::size_t most = deflateBound(&stream, bytes.size());
  point(stream, bytes, {out.room(most), most});
  if (const int result = deflate(&stream, Z_FINISH); result != Z_STREAM_END) {
    fail("compress", Codec::kGzip, zError(result));
  }
  out.extend(most - stream.avail_out);
}

void compress_snappy(std::string_view bytes, ByteBuffer& out) {
  std::size_t size = 0;
  snappy::RawCompress(bytes.data(), bytes.size(), out.room(snappy::MaxCompressedLength(bytes.size())), &size);
  out.extend(size);
}

void compress_lz4(LZ4F_cctx* context, int level, std::string_view bytes, ByteBuffer& out) {
  LZ4F_preferences_t preferences{};
  preferences.frameInfo.blockSizeID = LZ4F_max64KB;
  preferences.frameInfo.blockMode = LZ4F_blockIndependent;  // Java's clients read no other.
  preferences.compressionLevel = std::max(level, 0);
  preferences.autoFlush = 1;
  const std::size_t most = LZ4F_HEADER_SIZE_MAX + LZ4F_compressBound(bytes.size(), &preferences);
  char* const start = out.room(most);
  std::size_t size = 0;
  const auto keep = [&size](std::size_t result) {
    if (LZ4F_isError(result) != 0) fail("compress", Codec::kLz4, LZ4F_getErrorName(result));
    size += result;
  };
  keep(LZ4F_compressBegin(context, start, most, &preferences));
  keep(LZ4F_compressUpdate(context, start + size, most - size, bytes.data(), bytes.size(), nullptr));
  keep(LZ4F_compressEnd(context, start + size, most - size, nullptr));
  out.extend(size);
}

void compress_zstd(ZSTD_CCtx* context, int level, std::string_view bytes, ByteBuffer& out) {
  const std::size_t most = ZSTD_compressBound(bytes.size());
  const std::size_t size = ZSTD_compressCCtx(context, out.room(most), most, bytes.data(), bytes.size(),
                                             level < 0 ? ZSTD_CLEVEL_DEFAULT : level);
  if (ZSTD_isError(size) != 0) fail("compress", Codec::kZstd, ZSTD_getErrorName(size));
  out.extend(size);
}

}  // namespace

std::optional<Codec> codec_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Codec>(found - kNames.begin());
}

struct Compressor::Contexts {
  Context<z_stream, end_stream<deflateEnd>> gzip;
  Context<LZ4F_cctx, LZ4F_freeCompressionContext> lz4;
  Context<ZSTD_CCtx, ZSTD_freeCCtx> zstd;
};

Compressor::Compressor(Codec codec, int level) : codec_(codec), level_(level), contexts_(std::make_unique<Contexts>()) {
  if (codec == Codec::kGzip) {
    contexts_->gzip.reset(new z_stream{});
    if (deflateInit2(contexts_->gzip.get(), std::min(level, Z_BEST_COMPRESSION), Z_DEFLATED, kGzipWindow,
                     kGzipMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
  } else if (codec == Codec::kLz4) {
    LZ4F_cctx* context = nullptr;
    LZ4F_createCompressionContext(&context, LZ4F_VERSION);
    contexts_->lz4.reset(allocated(context));
  } else if (codec == Codec::kZstd) {
    contexts_->zstd.reset(allocated(ZSTD_createCCtx()));
  }
}

Compressor::~Compressor() = default;

void Compressor::compress(std::string_view bytes, ByteBuffer& out) {
  switch (codec_) {
    case Codec::kNone:
      return out.append(bytes);
    case Codec::kGzip:
      return compress_gzip(*contexts_->gzip, bytes, out);
    case Codec::kSnappy:
      return compress_snappy(bytes, out);
    case Codec::kLz4:
      return compress_lz4(contexts_->lz4.get(), level_, bytes, out);
    case Codec::kZstd:
      return compress_zstd(contexts_->zstd.get(), level_, bytes, out);
  }
}

struct Decompressor::Contexts {
  z_stream& gzip() {
    if (!gzip_context) {
      Context<z_stream, end_stream<inflateEnd>> stream(new z_stream{});
      if (inflateInit2(stream.get(), kGzipOrZlibWindow) != Z_OK) throw std::bad_alloc();
      gzip_context = std::move(stream);
    }
    return *gzip_context;
  }

  LZ4F_dctx* lz4() {
    if (!lz4_context) {
      LZ4F_dctx* context = nullptr;
      LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
      lz4_context.reset(allocated(context));
    }
    return lz4_context.get();
  }

  ZSTD_DCtx* zstd() {
    if (!zstd_context) zstd_context.reset(allocated(ZSTD_createDCtx()));
    return zstd_context.get();
  }

  Context<z_stream, end_stream<inflateEnd>> gzip_context;
  Context<LZ4F_dctx, LZ4F_freeDecompressionContext> lz4_context;
  Context<ZSTD_DCtx, ZSTD_freeDCtx> zstd_context;
};

Decompressor::Decompressor() : contexts_(std::make_unique<Contexts>()) {}
Decompressor::~Decompressor() = default;

void Decompressor::start(Codec codec, std::string_view bytes) {
  codec_ = codec;
  rest_ = bytes;
  is_xerial_ = bytes.starts_with(kXerialMagic);  // Java's clients write the stream, and librdkafka one bare block.
  if (codec == Codec::kGzip) inflateReset(&contexts_->gzip());
  if (codec == Codec::kLz4) LZ4F_resetDecompressionContext(contexts_->lz4());
  if (codec == Codec::kZstd) ZSTD_DCtx_reset(contexts_->zstd(), ZSTD_reset_session_only);
}

bool Decompressor::expand_next(ByteBuffer& out, std::size_t most) {
  if (codec_ == Codec::kNone) {
    out.append(rest_.substr(0, most));
    rest_.remove_prefix(std::min(most, rest_.size()));
    return !rest_.empty();
  }
  if (codec_ == Codec::kSnappy) {
    if (is_xerial_) {
      expand_xerial_part(rest_, out);
    } else {
      expand_snappy_block(std::exchange(rest_, {}), out);
    }
    return !rest_.empty();
  }
  const std::span<char> room(out.room(most), most);
  const Step step = codec_ == Codec::kGzip  ? decode_gzip(contexts_->gzip(), rest_, room)
                    : codec_ == Codec::kLz4 ? decode_lz4(contexts_->lz4(), rest_, room)
                                            : decode_zstd(contexts_->zstd(), rest_, room);
  rest_.remove_prefix(step.read);
  out.extend(step.written);
  if (step.ends_frame && rest_.empty()) return false;  // A batch may hold several frames in a row.
  if (step.read == 0 && step.written == 0) fail("decompress", codec_, "it is cut short");
  return true;
}

bool Decompressor::try_expand(Codec codec, std::string_view bytes, ByteBuffer& out, std::size_t limit) {
  limit = std::min(limit, kMaxExpandedBytes);
  const std::size_t before = out.size();
  const auto written = [&] { return out.size() - before; };
  start(codec, bytes);
  try {
    // A stream does not say how long it will be. A byte more than the limit shows that it is passed.
    for (bool more = true; more && written() <= limit;) {
      const std::size_t guess = std::max(4 * rest_.size() + kBlockBytes, out.capacity() - out.size());
      more = expand_next(out, std::min(guess, limit - written() + 1));
    }
  } catch (const Error&) {
    out.truncate(before);
    throw;
  }
  if (written() <= limit) return true;
  out.truncate(before);
  return false;
}

void Decompressor::expand(Codec codec, std::string_view bytes, ByteBuffer& out, std::size_t limit) {
  if (try_expand(codec, bytes, out, limit)) return;
  fail("decompress", codec, fmt::format("it expands to more than {} bytes", std::min(limit, kMaxExpandedBytes)));
}

}  // namespace millrace::kafka::wire
