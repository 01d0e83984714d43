package flink;

import java.time.Duration;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.triggers.Trigger;
import org.apache.flink.streaming.api.windowing.triggers.TriggerResult;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.kafka.common.serialization.Serde;
import peers.Json;

/** Each customer's orders by the minute: how many, their total and the largest. */
public final class Tumbling {
  private static final Duration SIZE = Duration.ofMinutes(1);
  private static final Duration GRACE = Duration.ofSeconds(10);
  private static final long SIZE_MS = SIZE.toMillis();
  private static final Serde<Order> ORDER = Json.serde(Order.class);
  private static final Serde<Totals> TOTALS = Json.serde(Totals.class);

  public static final class Order extends Keyed {
    public long placedAt;
    public long cents;
  }

  /** Its time is its window's start. */
  public static final class Totals extends MiniBatch.Partial {
    public long orders;
    public long total;
    public long largest = Long.MIN_VALUE;

    Totals add(long moreOrders, long cents, long theirLargest) {
      orders += moreOrders;
      total += cents;
      largest = Math.max(largest, theirLargest);
      return this;
    }
  }

  static void build(Topics topics) {
    DataStream<Order> orders =
        topics.read(
            "orders",
            Order.class,
            record -> Keyed.read(ORDER, record),
            WatermarkStrategy.<Order>forMonotonousTimestamps().withTimestampAssigner((order, time) -> order.placedAt));
    DataStream<Totals> totals =
        Keyed.inPlace(MiniBatch.of(orders, Totals.class, Tumbling::merge))
            .window(TumblingEventTimeWindows.of(SIZE))
            .trigger(new EachUpdate())
            .allowedLateness(GRACE)
            .reduce((sofar, more) -> sofar.add(more.orders, more.total, more.largest));
    topics.write(totals, each -> each.keyBytesWith(each.time), each -> TOTALS.serializer().serialize(null, each));
  }

  private static void merge(Order order, long time, Map<Object, Totals> batch) {
    MiniBatch.Slice window = new MiniBatch.Slice(order.key, time - time % SIZE_MS);
    Totals totals = batch.get(window);
    if (totals == null) {
      batch.put(window, totals = new Totals());
      totals.key = order.key;
      totals.time = window.start();
    }
    totals.add(1, order.cents, order.cents);
  }

  /** Sends a window once for each mini-batch that changes it. Unlike CountTrigger, it needs no state. */
  private static final class EachUpdate extends Trigger<Object, TimeWindow> {
    @Override
    public TriggerResult onElement(Object partial, long time, TimeWindow window, TriggerContext context) {
      return TriggerResult.FIRE;
    }

    @Override
    public TriggerResult onProcessingTime(long time, TimeWindow window, TriggerContext context) {
      return TriggerResult.CONTINUE;
    }

    @Override
    public TriggerResult onEventTime(long time, TimeWindow window, TriggerContext context) {
      return TriggerResult.CONTINUE;
    }

    @Override
    public void clear(TimeWindow window, TriggerContext context) {
      // It has no state and no timers.
    }
  }
}
