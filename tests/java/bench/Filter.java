package bench;

import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import peers.Avro;
import peers.Json;

/** Some fields of all but the smallest tenth of the orders. */
final class Filter {
  public static final class Order {
    public long id;
    public String country;
    public long cents;
  }

  static void build(StreamsBuilder builder, String inputPrefix, String outputTopic) {
    // The keys only pass through, so they stay bytes.
    builder
        .stream(inputPrefix + "orders", Consumed.with(Serdes.ByteArray(), Json.serde(Order.class)))
        .filter((customer, order) -> order.cents >= 3000)
        .to(outputTopic, Produced.with(Serdes.ByteArray(), Json.serde(Order.class)));
  }

  static void invoices(StreamsBuilder builder, String inputPrefix, String outputTopic) {
    Serde<Avro.Order> orderToInvoice =
        Serdes.serdeFrom((topic, order) -> Avro.writeInvoice(order), (topic, bytes) -> Avro.readOrder(bytes));
    builder
        .stream(inputPrefix + "orders", Consumed.with(Serdes.ByteArray(), orderToInvoice))
        .filter((customer, order) -> order.cents >= 3000)
        .to(outputTopic, Produced.with(Serdes.ByteArray(), orderToInvoice));
  }
}
