# `docker compose up` trains the demo model, serves it on :8000, and shows it in Prometheus (:9090) and Grafana (:3000).
name: bidcast

services:
  train:
    build: { context: ., target: train }
    entrypoint: [sh, -ec]
    command:
      - |
        if [ -e model.bidcast ]; then exit 0; fi
        bidcast simulate --rows 30000 --seed 0 --out demo
        bidcast train demo/train.parquet --spec demo/spec.toml --out model.bidcast
    volumes: ["models:/models"]

  bidcast:
    build: { context: ., target: serve }
    depends_on:
      train: { condition: service_completed_successfully }
    environment: [BIDCAST_TOKEN, BIDCAST_WORKERS, BIDCAST_RATE] # passed on only where they are set
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["models:/models:ro"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.0.2
    depends_on: [prometheus]
    environment:
      # Anyone on this machine may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/bidcast.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped

volumes:
  models:
  prometheus:
