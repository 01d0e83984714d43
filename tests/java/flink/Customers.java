package flink;

import java.io.IOException;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;
import org.apache.kafka.common.serialization.Serde;
import peers.Json;

/**
 * Each order with its customer, in the steps that Flink SQL plans for two changelogs: retract, shuffle and join. In one
 * slot an order's updates keep their order, so this leaves out the fourth, which would restore it from more state.
 */
public final class Customers {
  private static final Serde<Order> ORDER = Json.serde(Order.class);
  private static final Serde<Customer> CUSTOMER = Json.serde(Customer.class);
  private static final Serde<Joined> JOINED = Json.serde(Joined.class);

  /** With no status, it has left that customer. */
  public static final class Order extends Keyed {
    public String customer;
    public long cents;
    public String status;
  }

  /** What the join keeps of an order. */
  public static final class Owed {
    public long cents;
    public String status;
  }

  public static final class Customer extends Keyed {
    public String name;
    public String tier;
  }

  /** With no status, it is a tombstone. */
  public static final class Joined extends MiniBatch.Partial {
    public long cents;
    public String status;
    public String name;
    public String tier;
  }

  static void build(Topics topics) {
    DataStream<Order> orders = topics.read("orders", Order.class, record -> Keyed.read(ORDER, record));
    DataStream<Customer> customers = topics.read("customers", Customer.class, record -> Keyed.read(CUSTOMER, record));
    DataStream<Joined> joined =
        Keyed.inPlace(orders)
            .flatMap(new Retract())
            .keyBy(order -> order.customer, Types.STRING)
            .connect(Keyed.shuffled(customers))
            .process(new Join());
    topics.write(
        MiniBatch.of(joined, Joined.class, (row, time, batch) -> batch.put(row.key, row)),
        Keyed::keyBytes,
        row -> row.status == null ? null : JOINED.serializer().serialize(null, row));
  }

  private static final class Retract extends RichFlatMapFunction<Order, Order> {
    private transient ValueState<String> owner;

    @Override
    public void open(OpenContext context) {
      owner = getRuntimeContext().getState(new ValueStateDescriptor<>("owners", Types.STRING));
    }

    @Override
    public void flatMap(Order order, Collector<Order> out) throws IOException {
      String before = owner.value();
      if (!order.customer.equals(before)) {
        owner.update(order.customer);
        if (before != null) {
          Order gone = new Order();
          gone.key = order.key;
          gone.customer = before;
          out.collect(gone);
        }
      }
      out.collect(order);
    }
  }

  private static final class Join extends KeyedCoProcessFunction<String, Order, Customer, Joined> {
    private transient MapState<String, Owed> orders;
    private transient ValueState<Customer> row;

    @Override
    public void open(OpenContext context) {
      orders = getRuntimeContext().getMapState(new MapStateDescriptor<>("orders", String.class, Owed.class));
      row = getRuntimeContext().getState(new ValueStateDescriptor<>("customers", Customer.class));
    }

    @Override
    public void processElement1(Order order, Context context, Collector<Joined> out) throws Exception {
      Owed owed = new Owed();
      owed.cents = order.cents;
      owed.status = order.status;
      if (order.status == null) {
        orders.remove(order.key);
      } else {
        orders.put(order.key, owed);
      }
      Customer customer = row.value();
      if (customer != null) out.collect(join(order.key, owed, customer, context.timestamp()));
    }

    @Override
    public void processElement2(Customer customer, Context context, Collector<Joined> out) throws Exception {
      row.update(customer);
      for (Map.Entry<String, Owed> order : orders.entries()) {
        out.collect(join(order.getKey(), order.getValue(), customer, context.timestamp()));
      }
    }

    private static Joined join(String order, Owed owed, Customer customer, long time) {
      Joined joined = new Joined();
      joined.key = order;
      joined.time = time;
      joined.cents = owed.cents;
      joined.status = owed.status;
      joined.name = customer.name;
      joined.tier = customer.tier;
      return joined;
    }
  }
}
