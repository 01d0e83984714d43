package bench;

import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.annotation.JsonPropertyOrder;
import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.StreamJoined;
import peers.Json;

/** Each order with each of its payments within 10 s. The stores keep only the fields that the join reads. */
final class Payments {
  public static final class Order {
    public String customer;
    public long cents;
  }

  public static final class Payment {
    public long cents;
  }

  @JsonFormat(shape = JsonFormat.Shape.ARRAY)
  @JsonPropertyOrder({"customer", "cents"})
  public record Due(String customer, long cents) {}

  public record Match(String customer, long due, long paid) {}

  static void build(StreamsBuilder builder, String inputPrefix, String outputTopic) {
    builder
        .stream(inputPrefix + "orders", Consumed.with(Serdes.ByteArray(), Json.serde(Order.class)))
        .mapValues(order -> new Due(order.customer, order.cents))
        .join(
            builder
                .stream(inputPrefix + "payments", Consumed.with(Serdes.ByteArray(), Json.serde(Payment.class)))
                .mapValues(payment -> payment.cents),
            (due, paid) -> new Match(due.customer, due.cents, paid),
            JoinWindows.ofTimeDifferenceAndGrace(Duration.ofSeconds(10), Duration.ofSeconds(1)),
            StreamJoined.with(Serdes.ByteArray(), Json.serde(Due.class), Serdes.Long()))
        .to(outputTopic, Produced.with(Serdes.ByteArray(), Json.serde(Match.class)));
  }
}
