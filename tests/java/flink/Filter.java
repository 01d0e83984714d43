package flink;

import com.fasterxml.jackson.annotation.JsonIgnore;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.kafka.common.serialization.Serde;
import peers.Avro;
import peers.Json;

/** Some fields of all but the smallest tenth of the orders. The keys only pass through, so they stay bytes. */
public final class Filter {
  private static final Serde<Order> ORDER = Json.serde(Order.class);

  public static final class Order {
    @JsonIgnore public byte[] key;
    public long id;
    public String country;
    public long cents;
  }

  public static final class AvroOrder {
    public byte[] key;
    public Avro.Order value;
  }

  static void build(Topics topics) {
    DataStream<Order> orders =
        topics.read(
            "orders",
            Order.class,
            record -> {
              Order order = ORDER.deserializer().deserialize(null, record.value());
              order.key = record.key();
              return order;
            });
    topics.write(
        orders.filter(order -> order.cents >= 3000),
        order -> order.key,
        order -> ORDER.serializer().serialize(null, order));
  }

  static void invoices(Topics topics) {
    DataStream<AvroOrder> orders =
        topics.read(
            "orders",
            AvroOrder.class,
            record -> {
              AvroOrder order = new AvroOrder();
              order.key = record.key();
              order.value = Avro.readOrder(record.value());
              return order;
            });
    topics.write(
        orders.filter(order -> order.value.cents >= 3000), order -> order.key, order -> Avro.writeInvoice(order.value));
  }
}
