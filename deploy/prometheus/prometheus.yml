global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # One target for each service: whichever worker answers gives the totals of all.
  - job_name: bidcast
    static_configs:
      - targets: ["bidcast:8000"]
