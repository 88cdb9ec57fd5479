# For a daemon with `api: {listen: 192.0.2.1:7480}`.
# Copy api-read.token and api.crt from its stateDir to this file's folder.
global:
  scrape_interval: 30s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: drover
    # On a loopback address drover has no TLS by default: use http, and leave out tls_config.
    scheme: https
    tls_config:
      ca_file: api.crt
    authorization:
      credentials_file: api-read.token
    static_configs:
      - targets: ["192.0.2.1:7480"]
