package bench;

import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Produced;
import peers.Json;

/** Each order with its customer. The tables keep only the fields that the join reads, and the result has no store. */
final class Customers {
  public static final class Order {
    public String customer;
    public long cents;
    public String status;
  }

  public static final class Customer {
    public String name;
    public String tier;
  }

  public record Joined(long cents, String status, String name, String tier) {}

  static void build(StreamsBuilder builder, String inputPrefix, String outputTopic) {
    KTable<String, Customer> customers =
        builder.table(inputPrefix + "customers", Consumed.with(Serdes.String(), Json.serde(Customer.class)));
    builder
        .table(inputPrefix + "orders", Consumed.with(Serdes.ByteArray(), Json.serde(Order.class)))
        .join(
            customers,
            (Order order) -> order.customer,
            (order, customer) -> new Joined(order.cents, order.status, customer.name, customer.tier))
        .toStream()
        .to(outputTopic, Produced.with(Serdes.ByteArray(), Json.serde(Joined.class)));
  }
}
