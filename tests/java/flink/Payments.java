package flink;

import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.util.Collector;
import org.apache.kafka.common.serialization.Serde;
import peers.Json;

/** Each order with each of its payments within 10 s. The state keeps only the fields that the join reads. */
public final class Payments {
  private static final Duration WITHIN = Duration.ofSeconds(10);
  private static final Duration GRACE = Duration.ofSeconds(1);
  private static final Serde<Order> ORDER = Json.serde(Order.class);
  private static final Serde<Payment> PAYMENT = Json.serde(Payment.class);
  private static final Serde<Match> MATCH = Json.serde(Match.class);

  public static final class Order extends Keyed {
    public String customer;
    public long cents;
  }

  public static final class Payment extends Keyed {
    public long cents;
  }

  public static final class Match extends Keyed {
    public String customer;
    public long due;
    public long paid;
  }

  static void build(Topics topics) {
    DataStream<Order> orders =
        topics.read(
            "orders",
            Order.class,
            record -> Keyed.read(ORDER, record),
            WatermarkStrategy.forBoundedOutOfOrderness(GRACE));
    DataStream<Payment> payments =
        topics.read(
            "payments",
            Payment.class,
            record -> Keyed.read(PAYMENT, record),
            WatermarkStrategy.forBoundedOutOfOrderness(GRACE));
    topics.write(
        Keyed.inPlace(orders)
            .intervalJoin(Keyed.inPlace(payments))
            .between(WITHIN.negated(), WITHIN)
            .process(new Pair()),
        Keyed::keyBytes,
        match -> MATCH.serializer().serialize(null, match));
  }

  private static final class Pair extends ProcessJoinFunction<Order, Payment, Match> {
    @Override
    public void processElement(Order order, Payment payment, Context context, Collector<Match> out) {
      Match match = new Match();
      match.key = order.key;
      match.customer = order.customer;
      match.due = order.cents;
      match.paid = payment.cents;
      out.collect(match);
    }
  }
}
