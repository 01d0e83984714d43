package flink;

import flink.Counts.Count;
import java.time.Duration;
import java.util.Map;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.kafka.common.serialization.Serde;
import peers.Json;

/**
 * Nexmark's query 5: every 2 s, the auction with the most bids in the last 10. Bids are counted in panes before they go
 * into five windows, and only each mini-batch's leader crosses the shuffle.
 */
public final class HotItems {
  private static final long PANE_MS = 2000;
  private static final Serde<Hot> HOT = Json.serde(Hot.class);

  /** Its key is its window's start. */
  public static final class Hot extends MiniBatch.Partial {
    public String auction;
    public long bids;

    Hot hotter(Hot other) {
      return other.bids > bids || (other.bids == bids && other.auction.compareTo(auction) < 0) ? other : this;
    }
  }

  static void build(Topics topics) {
    DataStream<Hot> counts =
        Keyed.inPlace(MiniBatch.of(TimedBid.read(topics), Count.class, HotItems::countInPane))
            .window(SlidingEventTimeWindows.of(Duration.ofSeconds(10), Duration.ofMillis(PANE_MS)))
            .aggregate(new Sum(), new ByWindow());
    DataStream<Hot> leaders = MiniBatch.of(counts, Hot.class, (hot, time, all) -> all.merge(hot.key, hot, Hot::hotter));
    topics.write(
        Keyed.shuffled(leaders).reduce(Hot::hotter), Keyed::keyBytes, hot -> HOT.serializer().serialize(null, hot));
  }

  private static void countInPane(TimedBid bid, long time, Map<Object, Count> batch) {
    MiniBatch.Slice pane = new MiniBatch.Slice(bid.key, time - time % PANE_MS);
    Count partial = batch.get(pane);
    if (partial == null) batch.put(pane, partial = Count.of(bid.key, time, 0));
    partial.count++;
  }

  private static final class Sum implements AggregateFunction<Count, Long, Long> {
    @Override
    public Long createAccumulator() {
      return 0L;
    }

    @Override
    public Long add(Count pane, Long sofar) {
      return sofar + pane.count;
    }

    @Override
    public Long getResult(Long sum) {
      return sum;
    }

    @Override
    public Long merge(Long one, Long other) {
      return one + other;
    }
  }

  private static final class ByWindow implements WindowFunction<Long, Hot, String, TimeWindow> {
    @Override
    public void apply(String auction, TimeWindow window, Iterable<Long> sum, Collector<Hot> out) {
      Hot hot = new Hot();
      hot.key = Long.toString(window.getStart());
      hot.time = window.maxTimestamp();
      hot.auction = auction;
      hot.bids = sum.iterator().next();
      out.collect(hot);
    }
  }
}
