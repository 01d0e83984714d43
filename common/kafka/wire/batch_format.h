#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

// The layout of a record batch (magic 2), for the code that builds batches and the code that reads them.
namespace millrace::kafka::wire::batch_format {

inline constexpr std::size_t kBaseOffsetAt = 0;
inline constexpr std::size_t kLengthAt = 8;
inline constexpr std::size_t kLeaderEpochAt = 12;  // The length counts from here.
inline constexpr std::size_t kMagicAt = 16;
inline constexpr std::size_t kCrcAt = 17;
inline constexpr std::size_t kAttributesAt = 21;  // The checksum covers all from here.
inline constexpr std::size_t kLastOffsetDeltaAt = 23;
inline constexpr std::size_t kBaseTimestampAt = 27;
inline constexpr std::size_t kMaxTimestampAt = 35;
inline constexpr std::size_t kProducerIdAt = 43;
inline constexpr std::size_t kProducerEpochAt = 51;
inline constexpr std::size_t kBaseSequenceAt = 53;
inline constexpr std::size_t kRecordCountAt = 57;
inline constexpr std::size_t kHeaderBytes = 61;

inline constexpr std::int8_t kMagic = 2;

// In the attributes.
inline constexpr unsigned kCodecBits = 0x07;
inline constexpr unsigned kLogAppendTimeBit = 0x08;
inline constexpr unsigned kTransactionalBit = 0x10;
inline constexpr unsigned kControlBit = 0x20;

// The CRC-32C that belongs at kCrcAt. `batch` must have a whole header.
std::uint32_t checksum(std::string_view batch);

}  // namespace millrace::kafka::wire::batch_format
