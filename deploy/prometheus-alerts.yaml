# They assume a scrape job named `postroom`. Each node reports the whole installation, hence the `without`.
groups:
  - name: postroom
    rules:
      - alert: PostroomDown
        expr: up{job="postroom"} == 0 or absent(up{job="postroom"})
        for: 3m
        annotations:
          summary: Postroom does not answer, or cannot reach its database.
      - alert: PostroomSourceStopped
        expr: max without (instance) (postroom_source_healthy) == 0
        for: 10m
        annotations:
          summary: The source {{ $labels.source }} has stopped; `postroom status` says why.
      - alert: PostroomBacklog
        expr: max without (instance) (postroom_messages{state="queued"}) > 100
        for: 15m
        annotations:
          summary: Messages come faster than they are handled.
      - alert: PostroomActionsWaiting
        expr: max without (instance) (postroom_actions{state="ready"}) > 0
        for: 30m
        annotations:
          summary: A mailbox or a channel has not taken its actions for half an hour.
      - alert: PostroomNeedsAPerson
        expr: max without (instance) (postroom_actions{state=~"failed|unknown"} or postroom_messages{state="quarantined"}) > 0
        for: 5m
        annotations:
          summary: Something is {{ $labels.state }}; `postroom status` says what to do.
