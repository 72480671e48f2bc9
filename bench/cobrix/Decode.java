import java.io.BufferedInputStream;
import java.io.FileInputStream;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import za.co.absa.cobrix.cobol.parser.Copybook;
import za.co.absa.cobrix.cobol.parser.CopybookParser;
import za.co.absa.cobrix.cobol.parser.ast.Group;
import za.co.absa.cobrix.cobol.parser.ast.Primitive;
import za.co.absa.cobrix.cobol.parser.ast.Statement;
import za.co.absa.cobrix.cobol.parser.policies.CommentPolicy;

/** Decodes every item of a file of fixed records, and builds no row. Prints the records and the seconds once warm. */
public class Decode {
  static long values;

  static void collect(Group group, List<Primitive> items) {
    for (Statement child : scala.collection.JavaConverters.seqAsJavaList(group.children())) {
      if (child instanceof Group inner) collect(inner, items);
      else if (!child.isFiller()) items.add((Primitive) child);
    }
  }

  static long decode(String file, int size, Primitive[] items, long most) throws Exception {
    long records = 0;
    byte[] record = new byte[size];
    try (InputStream in = new BufferedInputStream(new FileInputStream(file), 1 << 18)) {
      for (; records < most && in.readNBytes(record, 0, size) == size; records++) {
        for (Primitive item : items) values += item.decodeTypeValue(item.binaryProperties().offset(), record) == null ? 0 : 1;
      }
    }
    return records;
  }

  public static void main(String[] words) throws Exception {
    Copybook layout = CopybookParser.parseSimple(Files.readString(Path.of(words[0])), false, false, new CommentPolicy(true, 6, 72), false);
    List<Primitive> found = new ArrayList<>();
    collect(layout.ast(), found);
    Primitive[] items = found.toArray(new Primitive[0]);
    for (int round = 0; round < 3; round++) decode(words[1], layout.getRecordSize(), items, 200_000);
    values = 0;
    long began = System.nanoTime();
    long records = decode(words[1], layout.getRecordSize(), items, Long.MAX_VALUE);
    if (values != records * items.length) throw new IllegalStateException("some values did not decode");
    System.out.println(records + " " + (System.nanoTime() - began) / 1e9);
  }
}
