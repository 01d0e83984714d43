package bench;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.state.WindowStore;
import peers.Json;

/** Each customer's orders by the minute: how many, their total and the largest. */
final class Tumbling {
  private static final Duration SIZE = Duration.ofMinutes(1);
  private static final Duration GRACE = Duration.ofSeconds(10);

  public static final class Order {
    public long placedAt;
    public long cents;
  }

  public static final class Totals {
    public long orders;
    public long total;
    public long largest;

    Totals add(Order order) {
      largest = orders == 0 ? order.cents : Math.max(largest, order.cents);
      orders++;
      total += order.cents;
      return this;
    }
  }

  static void build(StreamsBuilder builder, String inputPrefix, String outputTopic) {
    Serde<Totals> totals = Json.serde(Totals.class);
    builder
        .stream(
            inputPrefix + "orders",
            Consumed.with(Serdes.String(), Json.serde(Order.class))
                .withTimestampExtractor((record, partitionTime) -> ((Order) record.value()).placedAt))
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(SIZE, GRACE))
        .aggregate(
            Totals::new,
            (customer, order, sofar) -> sofar.add(order),
            Materialized.<String, Totals, WindowStore<Bytes, byte[]>>as("totals")
                .withKeySerde(Serdes.String())
                .withValueSerde(totals))
        .toStream()
        .to(outputTopic, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, SIZE.toMillis()), totals));
  }
}
