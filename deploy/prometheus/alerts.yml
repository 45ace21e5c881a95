groups:
  - name: bidcast
    rules:
      - alert: BidcastDown
        expr: up{job="bidcast"} < 1
        for: 1m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} cannot be scraped." }

      - alert: BidcastFaults
        expr: sum(increase(bidcast_requests_total{status="500"}[5m])) > 0
        labels: { severity: page }
        annotations: { summary: Requests are failing with status 500. The log has the place. }

      - alert: BidcastShedding
        expr: >-
          sum(rate(bidcast_shed_requests_total[5m]))
          / sum(rate(bidcast_requests_total{route=~"/v1/(predict|openrtb)"}[5m])) > 0.01
        for: 2m
        labels: { severity: page }
        annotations: { summary: Over 1% of requests are dropped unscored. Add capacity. }

      - alert: BidcastSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(bidcast_request_duration_seconds_bucket[5m]))) > 0.02
        for: 5m
        labels: { severity: page }
        annotations: { summary: The 99th percentile of latency is over 20 ms. }

      - alert: BidcastBadRequests
        expr: >-
          sum(rate(bidcast_requests_total{route=~"/v1/(predict|openrtb)", status=~"4.."}[5m]))
          / sum(rate(bidcast_requests_total{route=~"/v1/(predict|openrtb)"}[5m])) > 0.05
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: Over 5% of requests are refused as invalid or unauthorised. }

      - alert: BidcastWorkersDying
        expr: increase(bidcast_worker_restarts_total[15m]) > 2
        labels: { severity: ticket }
        annotations: { summary: "Workers of {{ $labels.instance }} keep being replaced." }

      - alert: BidcastReloadFailed
        expr: bidcast_last_reload_successful < 1
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} refused its bundle file. It will not survive a restart." }

      - alert: BidcastModelStale
        expr: (time() - min(bidcast_model_trained_timestamp_seconds)) / 86400 > 3
        labels: { severity: ticket }
        annotations: { summary: The model is over three days old. }

      - alert: BidcastUnseenValues
        # Ad features count for each candidate, so the rate is compared with the last day's and not with a fixed share.
        expr: >-
          (sum by (feature) (rate(bidcast_feature_unseen_total[15m]) + rate(bidcast_feature_missing_total[15m]))
            / scalar(sum(rate(bidcast_batch_size_sum[15m]))))
          / (0.1 + sum by (feature) (rate(bidcast_feature_unseen_total[1d]) + rate(bidcast_feature_missing_total[1d]))
            / scalar(sum(rate(bidcast_batch_size_sum[1d])))) > 2
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.feature }} is unseen or missing far more often than over the last day." }

      - alert: BidcastMiscalibrated
        # The gap, over what is allowed: a fifth of the prediction, and four standard deviations of chance.
        expr: >-
          abs(sum by (event) (increase(bidcast_outcomes_actual_total[1h]) - increase(bidcast_outcomes_predicted_total[1h])))
          / (0.2 * sum by (event) (increase(bidcast_outcomes_predicted_total[1h]))
            + 4 * sqrt(1 + sum by (event) (increase(bidcast_outcomes_predicted_total[1h])))) > 1
        for: 30m
        labels: { severity: ticket }
        annotations: { summary: "The {{ $labels.event }} rate is over 20% away from what was predicted." }
