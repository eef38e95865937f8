# With a head from cluster/head.py: cp ~/.ray/auth_token cluster/ray-token
#   prometheus --config.file cluster/prometheus.yaml --web.listen-address 127.0.0.1:9090
global:
  scrape_interval: 5s
scrape_configs:
  - job_name: ray
    authorization: &token
      type: Bearer
      credentials_file: ray-token
    http_sd_configs:  # The head lists every node's metrics port.
      - url: http://127.0.0.1:8265/api/prometheus/sd
        refresh_interval: 5s
        authorization: *token
