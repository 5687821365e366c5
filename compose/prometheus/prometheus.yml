# For a Prometheus on the network of compose.yaml.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: netmesh
    static_configs:
      - {targets: ["relay:9464"], labels: {role: relay}}
      - {targets: ["operator:9464"], labels: {role: operator}}
      - {targets: ["provider:9464", "consumer:9464"], labels: {role: device}}
