package flink;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.kafka.common.serialization.Serde;
import peers.Json;

/** What Nexmark's windowed queries read of a bid. */
public final class TimedBid extends Keyed {
  private static final Serde<TimedBid> JSON = Json.serde(TimedBid.class);

  public long dateTime;

  static DataStream<TimedBid> read(Topics topics) {
    return topics.read(
        "bids",
        TimedBid.class,
        record -> Keyed.read(JSON, record),
        WatermarkStrategy.<TimedBid>forMonotonousTimestamps().withTimestampAssigner((bid, time) -> bid.dateTime));
  }
}
