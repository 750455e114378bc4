"""Reading from and writing to Apache Kafka."""
