import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileReader;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * Debezium's embedded engine, set up by a properties file. Its property "sink" is "print" for a line of topic, key
 * and value for each event; "count" for the time after every 10,000; or a Kafka broker to produce to.
 */
public class Capture {
  static long count = 0;

  public static void main(String[] arguments) throws Exception {
    Properties settings = new Properties();
    settings.load(new FileReader(arguments[0]));
    String sink = settings.getProperty("sink");
    KafkaProducer<String, String> producer = sink.contains(":") ? producer(sink) : null;
    DebeziumEngine.create(Json.class).using(settings).notifying((events, committer) -> {
      for (ChangeEvent<String, String> event : events) {
        if (producer != null) {
          producer.send(new ProducerRecord<>(event.destination(), event.key(), event.value()));
        } else if (sink.equals("print")) {
          System.out.println(event.destination() + "\t" + event.key() + "\t" + event.value());
        } else if (++count % 10_000 == 0) {
          System.out.println(count + " " + System.nanoTime());
        }
      }
      if (!events.isEmpty()) committer.markProcessed(events.get(events.size() - 1));
      committer.markBatchFinished();
    }).build().run();
  }

  static KafkaProducer<String, String> producer(String broker) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", broker);
    settings.put("linger.ms", "0");
    settings.put("key.serializer", "org.apache.kafka.common.serialization.StringSerializer");
    settings.put("value.serializer", "org.apache.kafka.common.serialization.StringSerializer");
    return new KafkaProducer<>(settings);
  }
}
