global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: margrave
    authorization:
      credentials_file: /secrets/metrics/token
    static_configs:
      - targets: ["margrave:9464"]
    # The replicas of the "scale" profile, if it is up.
    dns_sd_configs:
      - names: [replica]
        type: A
        port: 9464
