"""The engine on Kafka: Faust runs the group, and each partition checkpoints by transaction."""
