global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: tolmach
    static_configs:
      - targets: ["tolmach:9090"]
