# Metricbeat's kafka output, with the system module. The defaults find host.name and @timestamp.
input:
  topics: [metricbeat]
  format: json
  mapping:
    partial: true  # an event holds one metricset, so events are joined
    # Events hold numbers that are not telemetry, such as event.duration, so name the parts to watch.
    # Events of other metricsets add nothing.
    metrics:
      - system.cpu
      - system.load
      - system.memory
      - system.network
      - system.diskio.read
      - system.diskio.write
      - system.diskio.io
      - system.filesystem.used
    # These tell one interface or disk from another.
    tags: [system.network.name, system.diskio.name, system.filesystem.mount_point]
    counters: [system.network, system.diskio.read, system.diskio.write, system.diskio.io.time]
