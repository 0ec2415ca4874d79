"""The Kafka edge: the only importer of the client library."""
