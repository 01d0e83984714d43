package flink;

import java.io.Serializable;
import java.util.List;
import java.util.Optional;
import java.util.Properties;
import java.util.UUID;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.lineage.DefaultKafkaDatasetFacet;
import org.apache.flink.connector.kafka.lineage.DefaultKafkaDatasetIdentifier;
import org.apache.flink.connector.kafka.lineage.KafkaDatasetFacet;
import org.apache.flink.connector.kafka.lineage.KafkaDatasetFacetProvider;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** A job's sources and its sink. */
record Topics(StreamExecutionEnvironment environment, String bootstrap, String inputPrefix, String outputTopic) {
  interface Reader<T> extends Serializable {
    T read(ConsumerRecord<byte[], byte[]> record);
  }

  interface Writer<T> extends Serializable {
    byte[] write(T row);
  }

  <T> DataStream<T> read(String input, Class<T> type, Reader<T> reader) {
    return read(input, type, reader, WatermarkStrategy.noWatermarks());
  }

  /**
   * Each partition has its own watermark, and stops at the end that it has now. So one that has ended holds no
   * watermark back, and no time goes to waiting until it counts as idle.
   */
  <T> DataStream<T> read(String input, Class<T> type, Reader<T> reader, WatermarkStrategy<T> watermarks) {
    Properties settings = clientSettings();
    settings.put("isolation.level", "read_committed");
    settings.put("check.crcs", "true");
    settings.put("max.poll.records", "5000");
    settings.put("register.consumer.metrics", "false");
    KafkaSource<T> source =
        KafkaSource.<T>builder()
            .setProperties(settings)
            .setGroupId(outputTopic)
            .setClientIdPrefix(input)
            .setTopics(inputPrefix + input)
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setBounded(OffsetsInitializer.latest())
            .setDeserializer(new Deserializer<>(type, reader))
            .build();
    return environment.fromSource(source, watermarks, input);
  }

  <T> void write(DataStream<T> results, Writer<T> key, Writer<T> value) {
    Properties settings = clientSettings();
    settings.put("compression.type", System.getProperty("bench.compression"));
    settings.put("batch.size", Integer.toString(512 << 10));
    settings.put("linger.ms", "1000"); // Nothing is visible before its checkpoint, which flushes.
    settings.put("transaction.timeout.ms", "600000");
    settings.put("register.producer.metrics", "false");
    results.sinkTo(
        KafkaSink.<T>builder()
            .setKafkaProducerConfig(settings)
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(UUID.randomUUID().toString())
            .setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
            .setRecordSerializer(new Serializer<>(outputTopic, key, value))
            .build());
  }

  private Properties clientSettings() {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", bootstrap);
    settings.put("enable.metrics.push", "false");
    settings.put("receive.buffer.bytes", "-1");
    settings.put("send.buffer.bytes", "-1");
    return settings;
  }

  private record Deserializer<T>(Class<T> type, Reader<T> reader) implements KafkaRecordDeserializationSchema<T> {
    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<T> out) {
      out.collect(reader.read(record));
    }

    @Override
    public TypeInformation<T> getProducedType() {
      return TypeInformation.of(type);
    }
  }

  private record Serializer<T>(String topic, Writer<T> key, Writer<T> value)
      implements KafkaRecordSerializationSchema<T>, KafkaDatasetFacetProvider {
    @Override
    public ProducerRecord<byte[], byte[]> serialize(T row, KafkaSinkContext context, Long time) {
      return new ProducerRecord<>(topic, null, time, key.write(row), value.write(row));
    }

    @Override
    public Optional<KafkaDatasetFacet> getKafkaDatasetFacet() {
      return Optional.of(new DefaultKafkaDatasetFacet(DefaultKafkaDatasetIdentifier.ofTopics(List.of(topic))));
    }
  }
}
