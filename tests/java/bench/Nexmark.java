package bench;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import peers.Json;

/** Queries on Nexmark's bids and auctions. */
final class Nexmark {
  private static final Duration TEN_SECONDS = Duration.ofSeconds(10);

  public static final class TimedBid {
    public long dateTime;
  }

  public static final class Bid {
    public long bidder;
    public long price;
  }

  public static final class Auction {
    public String itemName;
    public long seller;
    public long category;
  }

  public record Hot(String auction, long bids) {
    Hot hotter(Hot other) {
      return other.bids > bids || (other.bids == bids && other.auction.compareTo(auction) < 0) ? other : this;
    }
  }

  public record Offer(long bidder, long price, String itemName, long seller, long category) {}

  private static KStream<String, TimedBid> timedBids(StreamsBuilder builder, String inputPrefix) {
    return builder.stream(
        inputPrefix + "bids",
        Consumed.with(Serdes.String(), Json.serde(TimedBid.class))
            .withTimestampExtractor((record, partitionTime) -> ((TimedBid) record.value()).dateTime));
  }

  /** Query 5: every 2 s, the auction with the most bids in the last 10. */
  static void hotItems(StreamsBuilder builder, String inputPrefix, String outputTopic) {
    timedBids(builder, inputPrefix)
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeWithNoGrace(TEN_SECONDS).advanceBy(Duration.ofSeconds(2)))
        .count(Materialized.as("bids"))
        .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
        .toStream()
        .map((window, bids) -> KeyValue.pair(Long.toString(window.window().start()), new Hot(window.key(), bids)))
        .groupByKey(Grouped.with(Serdes.String(), Json.serde(Hot.class)))
        .reduce(Hot::hotter, Materialized.as("hottest"))
        .toStream()
        .to(outputTopic, Produced.with(Serdes.String(), Json.serde(Hot.class)));
  }

  /** Query 11: how many bids each person made in each session. */
  static void sessions(StreamsBuilder builder, String inputPrefix, String outputTopic) {
    timedBids(builder, inputPrefix)
        .groupByKey()
        .windowedBy(SessionWindows.ofInactivityGapWithNoGrace(TEN_SECONDS))
        .count(Materialized.as("sessions"))
        .toStream()
        .to(outputTopic, Produced.with(WindowedSerdes.sessionWindowedSerdeFrom(String.class), Serdes.Long()));
  }

  /** Each bid with its auction. The table keeps only the fields that the join reads. */
  static void offers(StreamsBuilder builder, String inputPrefix, String outputTopic) {
    KTable<byte[], Auction> auctions =
        builder.table(inputPrefix + "auctions", Consumed.with(Serdes.ByteArray(), Json.serde(Auction.class)));
    builder
        .stream(inputPrefix + "bids", Consumed.with(Serdes.ByteArray(), Json.serde(Bid.class)))
        .join(auctions, (bid, lot) -> new Offer(bid.bidder, bid.price, lot.itemName, lot.seller, lot.category))
        .to(outputTopic, Produced.with(Serdes.ByteArray(), Json.serde(Offer.class)));
  }
}
