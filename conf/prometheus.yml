# prometheus --config.file=conf/prometheus.yml --web.listen-address=127.0.0.1:9091
# Prometheus's own default port is 9090 too, hence the second option.
scrape_configs:
  - job_name: tolmach
    scrape_interval: 5s
    static_configs:
      - targets: ["127.0.0.1:9090"]
