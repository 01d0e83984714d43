#pragma once

#include <algorithm>
#include <cstddef>

namespace millrace::kafka::wire {

// How a source shares out its memory. Batches wait as the broker sent them, and are unpacked only as they are read.
// "Packed" bytes are those that wait, with those that fetches under way may bring.
struct FetchSizes {
  static constexpr std::size_t kLeastBytes = std::size_t{64} << 10U;
  // This keeps a thread busy for a few round trips to a broker in another region.
  static constexpr std::size_t kMostAheadBytes = std::size_t{8} << 20U;
  static constexpr std::size_t kMostUnpackedBytes = std::size_t{12} << 20U;

  // A quarter of the budget is left over, since batches come whole.
  FetchSizes(std::size_t budget, std::size_t request_limit, std::size_t partition_limit)
      : ahead(std::clamp(budget / 4, 4 * kLeastBytes, kMostAheadBytes)),
        packed(std::max(budget * 3 / 8, ahead)),
        unpacked(std::clamp(budget * 3 / 8, kLeastBytes, kMostUnpackedBytes)),
        request(std::min(ahead / 2, request_limit)),
        partition(std::min(request, partition_limit)) {}

  // Of `ahead`, for each of so many partitions with a backlog.
  [[nodiscard]] std::size_t share(std::size_t partitions) const {
    return std::max(ahead / std::max<std::size_t>(partitions, 1), kLeastBytes);
  }

  // A partition that holds no more than this is worth a request.
  static std::size_t low_mark(std::size_t share) { return share / 2; }

  // How far the packed bytes may be raised now, for partitions that hold nothing. It waits until there is room for a
  // large fetch. Records that nobody takes may be waiting for one that has yet to come, so a `starved` reader gets
  // more.
  [[nodiscard]] std::size_t ceiling(std::size_t packed_now, bool starved) const {
    if (packed_now + (request / 2) <= packed) return packed;
    return starved ? packed_now + (request / 2) + 1 : 0;
  }

  [[nodiscard]] bool has_room(std::size_t held, std::size_t share, std::size_t packed_now, std::size_t ceiling) const {
    return held == 0 ? packed_now < ceiling : packed_now < ahead && held <= share * 3 / 4;
  }

  // What to ask for. The broker cuts off the batch that does not fit, and sends those bytes in vain. So where batches
  // are large, it is asked for the next one, and enough of the one after that to show its size.
  [[nodiscard]] std::size_t to_ask(std::size_t held, std::size_t share, std::size_t next_batch) const {
    constexpr std::size_t kHeaderBytes = 64;
    const std::size_t room = std::min(share - std::min(held, share), partition);
    return next_batch > room / 2 ? next_batch + kHeaderBytes : room;
  }

  std::size_t ahead;     // Up to this, partitions that still hold batches are fetched too.
  std::size_t packed;    // Up to this, those that hold none.
  std::size_t unpacked;  // Beyond this, queues take turns to begin a chunk.
  std::size_t request;
  std::size_t partition;
};

}  // namespace millrace::kafka::wire
