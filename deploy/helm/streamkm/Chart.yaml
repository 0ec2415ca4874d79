apiVersion: v2
name: streamkm
description: Anomaly detection for metric streams on Kafka, with online k-means
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
