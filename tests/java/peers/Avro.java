package peers;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.avro.io.BinaryData;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.common.errors.SerializationException;

/**
 * The schemas of tests/bench/schemas.py in Confluent's frame, with their ids from the registry at the property
 * bench.registry. The fields are coded one by one and no schema is resolved, which is the least that Avro can cost.
 */
public final class Avro {
  private static final int FRAME_BYTES = 5;
  private static final int MAX_NUMBER_BYTES = 10;
  private static final int ORDER_ID = latestId("orders");
  private static final int INVOICE_ID = latestId("invoices");

  /** The fields that an invoice needs. */
  public static final class Order {
    public long id;
    public int quantity;
    public long cents;
    public String country;
    public long placedAt;
    public String coupon;
  }

  public static Order readOrder(byte[] bytes) {
    if (bytes[0] != 0 || ByteBuffer.wrap(bytes).getInt(1) != ORDER_ID) {
      throw new SerializationException("the record has another schema");
    }
    BinaryDecoder fields = DecoderFactory.get().binaryDecoder(bytes, FRAME_BYTES, bytes.length - FRAME_BYTES, null);
    try {
      Order order = new Order();
      order.id = fields.readLong();
      fields.skipString(); // customer
      fields.skipString(); // product
      order.quantity = fields.readInt();
      order.cents = fields.readLong();
      fields.readEnum(); // currency
      order.country = fields.readString();
      order.placedAt = fields.readLong();
      order.coupon = fields.readIndex() == 0 ? null : fields.readString();
      return order;
    } catch (IOException error) {
      throw new SerializationException(error);
    }
  }

  public static byte[] writeInvoice(Order order) {
    byte[] country = order.country.getBytes(StandardCharsets.UTF_8);
    byte[] coupon = order.coupon == null ? null : order.coupon.getBytes(StandardCharsets.UTF_8);
    byte[] bytes = new byte[FRAME_BYTES + 6 * MAX_NUMBER_BYTES + country.length + (coupon == null ? 0 : coupon.length)];
    ByteBuffer.wrap(bytes).putInt(1, INVOICE_ID);
    int end = putNumber(order.id, bytes, FRAME_BYTES);
    end = putText(country, bytes, end);
    end = putNumber(order.cents * order.quantity, bytes, end);
    end = putNumber(order.placedAt, bytes, end);
    end = putNumber(coupon == null ? 0 : 1, bytes, end);
    return Arrays.copyOf(bytes, coupon == null ? end : putText(coupon, bytes, end));
  }

  private static int putNumber(long number, byte[] bytes, int at) {
    return at + BinaryData.encodeLong(number, bytes, at);
  }

  private static int putText(byte[] text, byte[] bytes, int at) {
    int start = putNumber(text.length, bytes, at);
    System.arraycopy(text, 0, bytes, start, text.length);
    return start + text.length;
  }

  private static int latestId(String subject) {
    URI latest = URI.create(System.getProperty("bench.registry") + "/subjects/" + subject + "/versions/latest");
    try (var answer = latest.toURL().openStream()) {
      return new ObjectMapper().readTree(answer).get("id").asInt();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
