package flink;

import com.fasterxml.jackson.annotation.JsonIgnore;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.Serde;

/** A POJO with its record's key, which is no part of its JSON. */
public class Keyed {
  @JsonIgnore public String key;

  static <T extends Keyed> T read(Serde<T> json, ConsumerRecord<byte[], byte[]> record) {
    T row = json.deserializer().deserialize(null, record.value());
    row.key = keyOf(record);
    return row;
  }

  static String keyOf(ConsumerRecord<byte[], byte[]> record) {
    return new String(record.key(), StandardCharsets.UTF_8);
  }

  /** For a stream whose topic is partitioned by that key: it stays in its chain, with no shuffle. */
  static <T extends Keyed> KeyedStream<T, String> inPlace(DataStream<T> stream) {
    return DataStreamUtils.reinterpretAsKeyedStream(stream, row -> row.key, Types.STRING);
  }

  static <T extends Keyed> KeyedStream<T, String> shuffled(DataStream<T> stream) {
    return stream.keyBy(row -> row.key, Types.STRING);
  }

  final byte[] keyBytes() {
    return key.getBytes(StandardCharsets.UTF_8);
  }

  /** As Kafka Streams writes a windowed key. */
  final byte[] keyBytesWith(long... bounds) {
    byte[] plain = keyBytes();
    ByteBuffer bytes = ByteBuffer.allocate(plain.length + Long.BYTES * bounds.length).put(plain);
    for (long bound : bounds) bytes.putLong(bound);
    return bytes.array();
  }
}
