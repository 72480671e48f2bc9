import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.tools.ConsumerPerformance;

/**
 * Replay load BROKER TOPIC FILE COMPRESSION: produces each line of the file.
 * Replay read BROKER TOPIC RECORDS CLIENTS ROUNDS: runs Kafka's own consumer benchmark in one JVM, so that the later
 * rounds are warm.
 */
public class Replay {
  public static void main(String[] arguments) throws Exception {
    if (arguments[0].equals("load")) {
      Map<String, Object> settings = Map.of("bootstrap.servers", arguments[1], "compression.type", arguments[4],
          "batch.size", 900_000, "linger.ms", 100);
      try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
        Files.lines(Path.of(arguments[3])).forEach(line -> producer.send(new ProducerRecord<>(arguments[2], line)));
      }
      return;
    }
    for (int round = 0; round < Integer.parseInt(arguments[5]); round++) {
      List<Thread> clients = new ArrayList<>();
      for (int client = 0; client < Integer.parseInt(arguments[4]); client++) {
        String[] words = {"--bootstrap-server", arguments[1], "--topic", arguments[2], "--messages", arguments[3],
            "--group", "bench-" + System.nanoTime(), "--fetch-size", "4194304", "--hide-header", "--timeout", "60000"};
        clients.add(new Thread(() -> ConsumerPerformance.main(words)));
      }
      clients.forEach(Thread::start);
      for (Thread client : clients) client.join();
    }
  }
}
