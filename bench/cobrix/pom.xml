<!-- Cobrix's parser, for benchmarks only. It needs another Scala than Kafka does. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dbenterprise</groupId>
  <artifactId>cobrix</artifactId>
  <version>0</version>
  <dependencies>
    <dependency><groupId>za.co.absa.cobrix</groupId><artifactId>cobol-parser_2.12</artifactId><version>2.6.9</version></dependency>
  </dependencies>
</project>
