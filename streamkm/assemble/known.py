"""What the common collectors mean by their metric names, where the format does not say.

Patterns are matched against the name with its dots made underscores.
"""


def _each(prefix: str, fields: str) -> list[str]:
    return [prefix + field for field in fields.split()]


COUNTERS = [
    "*_total",
    "*_counter",
    # Telegraf
    *_each("net_", "bytes_sent bytes_recv packets_sent packets_recv err_in err_out drop_in drop_out"),
    *_each("net_", "ip_* icmp_* icmpmsg_* tcp_* udp_* udplite_*"),
    *_each("diskio_", "reads writes read_bytes write_bytes read_time write_time io_time weighted_io_time"),
    *_each("diskio_", "merged_reads merged_writes"),
    *_each("kernel_", "context_switches interrupts processes_forked disk_pages_* ksm_full_scans"),
    *_each("kernel_vmstat_", "pg* pswp* numa_* compact_* thp_* oom_kill"),
    *_each("cpu_time_", "user system idle nice iowait irq softirq steal guest guest_nice active"),
    *_each("swap_", "in out"),
    *_each("nstat_", "Ip* Icmp* Tcp* Udp*"),
    *_each(
        "procstat_", "cpu_time_* *_context_switches *_faults read_bytes write_bytes read_count write_count"
    ),
    *_each("nginx_", "accepts handled requests"),
    *_each("redis_", "total_commands_processed total_connections_received total_net_* used_cpu_*"),
    *_each("redis_", "keyspace_hits keyspace_misses evicted_keys expired_keys rejected_connections"),
    *_each("redis_", "sync_full sync_partial_* master_repl_offset cmdstat_calls cmdstat_usec"),
    *_each("postgresql_", "xact_* blks_* tup_* deadlocks conflicts temp_files temp_bytes"),
    *_each("docker_container_", "net_rx_* net_tx_* cpu_usage_in_* cpu_usage_system cpu_throttling_*"),
    *_each("docker_container_", "blkio_io_service* mem_*pgfault mem_*pgmajfault mem_*pgpgin mem_*pgpgout"),
    *_each("kubernetes_", "*_rx_bytes *_tx_bytes *_rx_errors *_tx_errors *_core_nanoseconds *_page_faults"),
    *_each("*_memstats_", "total_alloc* mallocs frees lookups num_gc pause_total_ns"),
    # node_exporter
    *_each("node_", "netstat_* vmstat_pg* vmstat_pswp* vmstat_oom_kill"),
    # Metricbeat
    *_each("system_network_", "in_* out_*"),
    *_each("system_diskio_", "read_bytes read_count read_time write_bytes write_count write_time io_time"),
    *_each("system_memory_", "page_stats_pg* *swap_in_* *swap_out_* swap_readahead_*"),
    *_each("system_", "cpu_*_ticks core_*_ticks process_cpu_*_ticks process_cpu_total_value"),
]

GAUGES = [
    # Capacities and head counts that look like the counters above
    *_each("*", "mem_total memory_total swap_total disk_total inodes_total processes_total"),
    *_each("", "mem_*_total *_filesystem_total *_process_summary_total *_MemTotal *_connections_tcp_total"),
    *_each("net_", "ip_forwarding ip_defaultttl tcp_currestab tcp_maxconn tcp_rto*"),
    *_each("node_netstat_", "Ip_Forwarding Tcp_CurrEstab"),
]

HISTOGRAMS = _each("*_", "seconds milliseconds microseconds ms bytes duration latency size")
"""Untyped histograms and summaries: these names followed by `_sum` and `_count`."""

NOISE = [
    # Clocks
    *_each("*", "uptime uptime_* boot_time* start_time* timestamp timestamp_* last_gc last_gc_time*"),
    *_each("*", "_seconds_created _bytes_created _created_at _started_at _finished_at"),
    *_each("redis_", "lru_clock rdb_last_save_time*"),
    *_each("node_", "time_seconds time_zone_* timex_* textfile_mtime_seconds"),
    # Identifiers, and the collector's own bookkeeping
    *_each("*_", "info pid ppid pgid"),
    *_each("", "scrape_* node_scrape_collector_duration_seconds promhttp_* event_duration metricset_period"),
]
