<?xml version="1.0" encoding="UTF-8"?>
<!-- The Java that development needs: the local broker, and Kafka Streams as the peer of the parity tests and
     benchmarks. tools/setup copies each profile's jars into the toolchain; tools/java compiles tests/java against the
     peer's. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.millrace</groupId>
  <artifactId>millrace-test-jars</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <!-- A restarted 4.4.0 broker can drop the markers of a transaction that was being committed (KAFKA-20734), so the
         tests that kill brokers would fail by chance. -->
    <broker.version>4.1.2</broker.version>
    <streams.version>4.4.0</streams.version>
    <jackson.version>2.21.7</jackson.version>
    <avro.version>1.12.1</avro.version>
  </properties>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>com.fasterxml.jackson</groupId>
        <artifactId>jackson-bom</artifactId>
        <version>${jackson.version}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <!-- Starts in a fraction of Log4j's time, which every test's broker would pay. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>

  <profiles>
    <profile>
      <id>broker</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka_2.13</artifactId>
          <version>${broker.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-tools</artifactId>
          <version>${broker.version}</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>peer</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-streams</artifactId>
          <version>${streams.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-streams-test-utils</artifactId>
          <version>${streams.version}</version>
        </dependency>
        <dependency>
          <groupId>com.fasterxml.jackson.core</groupId>
          <artifactId>jackson-databind</artifactId>
        </dependency>
        <dependency>
          <groupId>com.fasterxml.jackson.module</groupId>
          <artifactId>jackson-module-blackbird</artifactId>
        </dependency>
        <dependency>
          <groupId>org.apache.avro</groupId>
          <artifactId>avro</artifactId>
          <version>${avro.version}</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <includeScope>runtime</includeScope>
          <excludeArtifactIds>log4j-slf4j-impl,log4j-slf4j2-impl</excludeArtifactIds>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
