# The image of the operator and of every worker.
image:
  # Host and path that you pushed the image to, without a trailing slash.
  registry: ''
  repository: doris-streaming-operator
  # By default, the chart's appVersion.
  tag: ''
  # Such as sha256:…. Replaces the tag.
  digest: ''
  pullPolicy: IfNotPresent

# Such as [{name: pull}]. Workers use the same names, in the namespace of their job.
imagePullSecrets: []

crds:
  # Installs and upgrades the CRD with the chart. Uninstalling never deletes it.
  install: true

# The namespaces whose jobs this release runs. Empty means all of them.
watchNamespaces: []

jobs:
  # Unfinished jobs beyond this many wait.
  max: 1024
  # Loads that one worker runs at a time.
  maxConcurrentLoads: 10
  # Task records kept for each job.
  taskRecords: 100
  # The budget of status writes that all workers share.
  statusWritesPerSecond: 100
  # Workers that an upgrade restarts at a time.
  maxRollingWorkers: 5
  # Seconds between measurements of the WAL that a stopped job retains.
  measureInterval: 300

# Defaults for each job's spec.worker, with the same fields.
worker:
  resources:
    requests:
      cpu: 100m
      memory: 192Mi
    limits:
      memory: 1Gi

# The rest is about the operator's own pods.

# One replica leads and reconciles. Every replica accepts checkpoints.
replicas: 2
logLevel: info
resources:
  requests:
    cpu: 50m
    memory: 192Mi
  limits:
    memory: 512Mi
nodeSelector: {}
tolerations: []
# By default, replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []
priorityClassName: ''
podLabels: {}
podAnnotations: {}

podDisruptionBudget:
  enabled: true

networkPolicy:
  # Lets only workers reach the operator's checkpoint port.
  enabled: false
  # NetworkPolicy peers that may scrape the operator's metrics. Empty means any.
  metricsFrom: []

# See docs/monitoring.md. The first two need the Prometheus Operator's CRDs.
monitoring:
  podMonitor:
    enabled: false
    # Those that your Prometheus selects PodMonitors by.
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    # Those that your Prometheus selects rules by.
    labels: {}
    # Added to each alert, for routing.
    alertLabels: {}
    # Such as [StreamingJobErrorRows].
    disabledAlerts: []
    # Where your team reads docs/runbook.md.
    runbookUrl: docs/runbook.md
    thresholds:
      lagSeconds: 300
      checkpointAgeSeconds: 900
      retainedLogBytes: 10737418240
      restartsPerHour: 3
  dashboard:
    enabled: false
    # Those that Grafana's sidecar finds dashboards by.
    labels:
      grafana_dashboard: '1'
    annotations: {}

serviceAccount:
  create: true
  # By default, the name of the Deployment.
  name: ''
  annotations: {}

rbac:
  create: true
  # Adds StreamingJobs to the built-in roles view, edit and admin.
  aggregateRoles: true

# By default, objects are named after the release and the chart.
fullnameOverride: ''
