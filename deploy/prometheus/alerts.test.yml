# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="bidcast", instance="a"}', values: 1x120 }
      - { series: 'bidcast_requests_total{route="/v1/predict", status="200"}', values: 0+1000x120 }
      - { series: 'bidcast_requests_total{route="/v1/predict", status="422"}', values: 0+10x120 }
      - { series: 'bidcast_requests_total{route="/v1/predict", status="500"}', values: 0x120 }
      - { series: 'bidcast_shed_requests_total{reason="overload"}', values: 0+5x120 }
      - { series: 'bidcast_request_duration_seconds_bucket{le="0.01"}', values: 0+999x120 }
      - { series: 'bidcast_request_duration_seconds_bucket{le="+Inf"}', values: 0+1000x120 }
      - { series: bidcast_worker_restarts_total, values: 0x110 1x10 }
      - { series: bidcast_last_reload_successful, values: 1x120 }
      - { series: bidcast_model_trained_timestamp_seconds, values: 0x120 }
      - { series: bidcast_batch_size_sum, values: 0+1000x120 }
      - { series: 'bidcast_feature_unseen_total{feature="creative"}', values: 0+3000x120 }
      - { series: 'bidcast_feature_missing_total{feature="creative"}', values: 0x120 }
      # Clicks 10% off, and installs 50% off but too few to tell.
      - { series: 'bidcast_outcomes_predicted_total{event="click"}', values: 0+100x120 }
      - { series: 'bidcast_outcomes_actual_total{event="click"}', values: 0+110x120 }
      - { series: 'bidcast_outcomes_predicted_total{event="install"}', values: 0+0.2x120 }
      - { series: 'bidcast_outcomes_actual_total{event="install"}', values: 0+0.1x120 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 2h, exp_samples: [] }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="bidcast", instance="a"}', values: 0x120 }
      - { series: 'bidcast_requests_total{route="/v1/predict", status="200"}', values: 0+1000x120 }
      - { series: 'bidcast_requests_total{route="/v1/predict", status="422"}', values: 0+100x120 }
      - { series: 'bidcast_requests_total{route="/v1/predict", status="500"}', values: 0+1x120 }
      - { series: 'bidcast_shed_requests_total{reason="overload"}', values: 0+50x120 }
      - { series: 'bidcast_request_duration_seconds_bucket{le="0.02"}', values: 0+950x120 }
      - { series: 'bidcast_request_duration_seconds_bucket{le="0.05"}', values: 0+1000x120 }
      - { series: 'bidcast_request_duration_seconds_bucket{le="+Inf"}', values: 0+1000x120 }
      - { series: bidcast_worker_restarts_total, values: 0+1x120 }
      - { series: bidcast_last_reload_successful, values: 0x120 }
      - { series: bidcast_model_trained_timestamp_seconds, values: -300000x120 }
      - { series: bidcast_batch_size_sum, values: 0+1000x120 }
      - { series: 'bidcast_feature_unseen_total{feature="domain"}', values: 0+10x120 }
      - { series: 'bidcast_feature_missing_total{feature="domain"}', values: 0x90 1000+1000x29 }
      - { series: 'bidcast_outcomes_predicted_total{event="click"}', values: 0+100x120 }
      - { series: 'bidcast_outcomes_actual_total{event="click"}', values: 0+60x120 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - { labels: '{alertname="BidcastDown"}', value: 1 }
          - { labels: '{alertname="BidcastFaults"}', value: 1 }
          - { labels: '{alertname="BidcastShedding"}', value: 1 }
          - { labels: '{alertname="BidcastSlow"}', value: 1 }
          - { labels: '{alertname="BidcastBadRequests"}', value: 1 }
          - { labels: '{alertname="BidcastWorkersDying"}', value: 1 }
          - { labels: '{alertname="BidcastReloadFailed"}', value: 1 }
          - { labels: '{alertname="BidcastModelStale"}', value: 1 }
          - { labels: '{alertname="BidcastUnseenValues"}', value: 1 }
          - { labels: '{alertname="BidcastMiscalibrated"}', value: 1 }
